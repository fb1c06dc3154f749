"""The deterministic path from each row of a recording."""

from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_scalar

from skhocc._runs import Table
from skhocc._runs.clock import steps_agree
from skhocc._runs.outliers import Outliers
from skhocc._runs.read import per_row
from skhocc._simulation.integrator import Divergence, check_output_size, generator
from skhocc._simulation.runnable import Runnable, diverged, read_runnable


def forecast(drift: Any, table: Table, steps: int, substeps: Any, time: Any, trajectory: Any) -> pd.DataFrame:
    """`DriftEstimator.forecast`."""
    model = read_runnable(drift, "drift")
    steps = int(check_scalar(steps, "steps", Integral, min_val=1))
    check_output_size(len(table.values), steps + 1, len(model.columns) + len(model.delays))
    origins = _origins(table, time, trajectory)
    if not drift.model_.step.is_inertial:  # its origins are estimated states
        table = _without_glitches(drift, table, time, trajectory)
    known = np.flatnonzero(~np.isnan(table.values).any(axis=1))
    ahead, inputs, slopes = np.full(len(known), steps), None, None
    if (model.inputs or model.delays) and len(known):
        known, ahead, inputs, slopes = _later_inputs(
            drift.model_.recording.read(table, None, time, trajectory).complete(), model, steps
        )

    result, rows = np.full((len(origins), steps, len(model.nodes)), np.nan), table.values[known].astype(float)
    if inputs is not None:
        rows = np.hstack([rows, inputs[:, 0, len(model.inputs) :]])
    if len(known):
        dynamics, substeps = model.dynamics(None, rows), model.substeps(substeps, model.dt, rows)
    for length in np.unique(ahead[ahead > 0]):
        group = np.flatnonzero(ahead == length)
        driving, turning = (None if each is None else each[group, : length + 1] for each in (inputs, slopes))
        try:
            paths = dynamics.run(
                rows[group][:, model.nodes],
                length,
                model.dt,
                substeps,
                generator(0),
                inputs=driving,
                slopes=turning,
            )
        except Divergence as error:
            where = f"at lead {error.step} from time {origins[known[group[error.path]]]}"
            raise diverged(model, error, where) from None
        result[known[group], :length] = paths[:, 1:]
    return pd.DataFrame(
        result.reshape(-1, len(model.nodes)), _by_lead(origins, steps), model.node_names, copy=False
    )


def _without_glitches(drift: Any, table: Table, time: Any, trajectory: Any) -> Table:
    """Origins need not be a series; but where they are, a spike or a code among them is no state."""
    with suppress(ValueError):
        listed = Outliers.of(drift.model_.read(table, None, time, trajectory)).table
        if len(listed := listed[~listed["reason"].isin(["stuck", "clipped"])]):
            values = table.values.astype(float)
            values[listed["row"], pd.Index(table.names).get_indexer(listed["column"])] = np.nan
            return replace(table, values=values)
    return table


def _later_inputs(runs: Any, model: Runnable, steps: int) -> tuple[np.ndarray, ...]:
    """The rows of X that have a past, how many steps can be taken from each, and `Runnable.driving`."""
    if runs.count(0, 1) and (runs.steps is not None or not steps_agree(runs.dt, model.dt)):
        raise ValueError(
            f"Inputs and delays are read from the rows of X, so it must be evenly sampled at the model's "
            f"step, {model.dt:.6g}. For other inputs, use simulate."
        )
    rows = np.flatnonzero(runs.has_margins(np.arange(len(runs.values)), model.delays.longest, 0))
    last = runs.stops[np.searchsorted(runs.starts, rows, side="right") - 1] - 1
    goes_on = runs.has_margins(np.arange(len(runs.values)), 0, 1)
    inputs, slopes = model.driving(
        runs.values, rows[:, None] + np.arange(steps + 1), last[:, None, None], goes_on
    )
    positions = rows if runs.rows is None else runs.rows[rows]
    return (
        positions,
        np.minimum(last - rows if model.inputs else np.full(len(rows), steps), steps),
        inputs,
        slopes,
    )


def _origins(table: Table, time: Any, trajectory: Any) -> pd.Index:
    """Each row's time, after whatever names its trajectory."""
    indexes = [
        pd.RangeIndex(length) if index is None else index
        for index, length in zip(table.indexes, table.lengths, strict=True)
    ]
    index = indexes[0].append(indexes[1:]) if table.is_list else indexes[0]
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    if time is not None:
        levels[-1] = per_row(time, "time", table)
    if trajectory is not None:
        levels.insert(0, per_row(trajectory, "trajectory", table).rename("trajectory"))
    if table.is_list:
        levels.insert(0, pd.Index(np.repeat(np.arange(len(indexes)), table.lengths), name="member"))
    levels[-1] = levels[-1].rename("origin")
    return pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]


def _by_lead(origins: pd.Index, steps: int) -> pd.MultiIndex:
    outer = origins if isinstance(origins, pd.MultiIndex) else pd.MultiIndex.from_arrays([origins])
    codes = [*(np.repeat(each, steps) for each in outer.codes), np.tile(np.arange(steps), len(outer))]
    return pd.MultiIndex([*outer.levels, range(1, steps + 1)], codes, names=[*outer.names, "lead"])

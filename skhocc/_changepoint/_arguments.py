"""Checks of the estimator's arguments and of the problem's size, and their form as arrays."""

from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_scalar

from skhocc._changepoint._steps import Steps, explained_rows
from skhocc._runs import Runs, check_nodes, column_positions
from skhocc._runs.checks import too_few_rows
from skhocc._runs.repeats import find_codes

MAX_NODES = 1_000
MAX_PARENTS = 10
MAX_TIMES = 5_000
MAX_CELLS = 50_000_000  # time points times nodes squared: the running sums take 16 bytes for each


def check_parameters(parameters: dict[str, Any]) -> None:
    """Raise unless the estimator's scalar parameters have their types and ranges."""
    check_scalar(parameters["lag"], "lag", Integral, min_val=0, max_val=1)
    check_scalar(parameters["own_past"], "own_past", (bool, np.bool_))
    check_scalar(parameters["max_parents"], "max_parents", Integral, min_val=1, max_val=MAX_PARENTS)
    for name in ("max_regimes", "min_regime_length", "n_chains"):
        check_scalar(parameters[name], name, Integral, min_val=1)
    for name in ("n_clusters", "max_iter"):
        if parameters[name] is not None:
            check_scalar(parameters[name], name, Integral, min_val=1)
    if (tol := parameters["tol"]) is not None and not (isinstance(tol, Real) and float(tol) > 0):
        raise ValueError(f"tol must be a positive number or None; got {tol!r}.")


def check_size(runs: Runs) -> None:
    """Refuse a problem that would take hours or gigabytes."""
    n_nodes, n_times = runs.values.shape[1], runs.stamps.nunique()
    if n_nodes > MAX_NODES or n_times > MAX_TIMES or n_times * n_nodes**2 > MAX_CELLS:
        raise ValueError(
            f"X has {n_nodes:,} nodes and {n_times:,} time points. ChangePointNetworkEstimator is for short "
            f"series: at most {MAX_NODES:,} nodes, {MAX_TIMES:,} time points, and {MAX_CELLS:,} for time "
            "points times nodes squared. Keep fewer columns or rows; rows are time points and columns nodes."
        )


def check_data(runs: Runs, has_past: bool) -> None:
    """Raise unless there are steps to explain, and each column can be a node."""
    if (usable := len(explained_rows(runs, has_past))) < 2:
        raise ValueError(too_few_rows(runs, usable))
    constant = ~(np.fmax.reduce(runs.values) > np.fmin.reduce(runs.values))
    if constant.any():
        name = runs.names[np.argmax(constant)]
        raise ValueError(f"Column {name!r} is empty or constant, so it has no dynamics. Drop it.")
    for name, column in zip(runs.names, runs.values.T, strict=True):
        if len(codes := column[find_codes(column)]):
            raise ValueError(
                f"Column {name!r} holds {codes[0]:g}, far from the others: a code for missing data. "
                f"Read the file with na_values=[{codes[0]:g}], or replace such values with NaN."
            )
    check_nodes(runs, range(len(runs.names)))


def allowed_edges(regulators: Any, names: list[str]) -> np.ndarray:
    """The mask `[target, source]` of the edges that may exist."""
    allowed = ~np.eye(len(names), dtype=bool)
    if regulators is None:
        return allowed
    if isinstance(regulators, pd.DataFrame):
        mask = np.zeros_like(allowed)
        targets, sources = (column_positions(axis, names, "regulators") for axis in regulators.axes)
        mask[np.ix_(targets, sources)] = _as_mask(regulators, (len(targets), len(sources)))
        return allowed & mask
    if np.ndim(regulators) == 2 and str(regulators[0]) not in names:
        return allowed & _as_mask(regulators, allowed.shape)
    return allowed & np.isin(np.arange(len(names)), column_positions(regulators, names, "regulators"))


def _as_mask(regulators: Any, shape: tuple[int, ...]) -> np.ndarray:
    mask = np.asarray(regulators)
    if mask.shape != shape or not np.isin(mask, [0, 1]).all():
        raise ValueError(
            f"A matrix of regulators must be boolean, indexed [target, source], with shape {shape}; "
            f"got shape {mask.shape} and dtype {mask.dtype}."
        )
    return mask.astype(bool)


def known_bounds(change_points: Any, steps: Steps) -> np.ndarray:
    """The bounds, in positions, of the regimes that start at these rows."""
    n_rows = len(steps.time_of_row)
    if np.ndim(change_points) != 1 or not all(
        isinstance(row, Integral) and not isinstance(row, bool) and 0 < int(row) < n_rows
        for row in change_points
    ):
        raise ValueError(
            f"change_points must be a list of row positions from 1 to {n_rows - 1}, each the first row of a "
            f"regime; got {change_points!r}. For a time stamp, use df.index.get_loc."
        )
    times = np.sort(steps.time_of_row[np.asarray(change_points, dtype=int)])
    bounds = np.array([0, *steps.time_of_position.searchsorted(times), steps.n_positions])
    if np.any(np.diff(bounds) == 0):
        raise ValueError(
            f"change_points={change_points!r} leaves a regime without a usable row. The first row of a run "
            "only serves as the past of the second, and replicates share their change points."
        )
    return bounds

"""Fitted models, run forward."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_scalar

from skhocc._runs import read_runs, read_table
from skhocc._runs.clock import Span, in_unit, steps_agree
from skhocc._runs.table import as_pandas, listing, name_of, with_index
from skhocc._simulation.integrator import Divergence, check_output_size, generator
from skhocc._simulation.runnable import Runnable, check_pair, diverged, read_runnable
from skhocc._simulation.times import time_index
from skhocc._warnings import warn


def simulate(
    drift: Any,
    noise: Any = None,
    *,
    x0: Any,
    n_steps: int,
    dt: Span | None = None,
    substeps: int | str = "auto",
    inputs: Any = None,
    n_paths: int | None = None,
    random_state: Any = None,
) -> pd.DataFrame:
    """Integrate a fitted drift, with or without a fitted noise.

    Increments have covariance ``Q dt``, and the calculus is Ito's. The noise is white, and no measurement
    noise is added. Phases come out unwrapped. A map is iterated.

    Parameters
    ----------
    drift : fitted drift estimator
        It may be inside a ``FrozenEstimator`` or a fitted search, or end a fitted Pipeline of its terms.
    noise : fitted NoiseStructureEstimator, optional
        Likewise. Without it, the dynamics are deterministic.
    x0 : Series, dict, DataFrame or array of shape (n_nodes,) or (n_paths, n_nodes)
        The start, or one for each path. A row of the fitted frame will do, and its label starts the clock.
        With inertia it holds the velocities, too, as a row of ``states(X)`` does, and so does the result.
        With ``delays``, several rows are the history up to the start, and a single one has always held.
    n_steps : int
        The number of steps after the start.
    dt : float or timedelta, optional
        The time between rows, in the model's unit. By default, that of the data; for a map, a multiple.
    substeps : int or "auto", default="auto"
        Integration steps to a row. "auto" takes enough to follow the drift's fastest motion.
    inputs : DataFrame, Series, dict or array of shape (n_steps + 1, n_inputs), optional
        The model's input columns at each row, the start included. A single number holds an input fixed.
    n_paths : int, optional
        The size of an ensemble from one start.
    random_state : int, RandomState or Generator, optional

    Returns
    -------
    DataFrame of shape (n_steps + 1, n_nodes)
        Indexed by time, and beginning with ``x0``. An ensemble is indexed by path and time.

    Warns
    -----
    IdentificationWarning
        If a path reaches a state at which ``Q`` is negative. It then has no noise there.

    Raises
    ------
    ValueError
        If a path diverges; the message has the time and the node.

    Examples
    --------
    >>> from skhocc import HOCCRegressor, simulate
    >>> from skhocc.basis import PolynomialBasis
    >>> from skhocc.datasets import make_double_well
    >>> drift = HOCCRegressor(PolynomialBasis(order=3)).fit(make_double_well(random_state=0).X)
    >>> simulate(drift, x0={"x": -2}, n_steps=2, dt=5).round(1)["x"].to_dict()
    {0.0: -2.0, 5.0: -1.0, 10.0: -1.0}
    """
    model = read_runnable(drift, "drift")
    noise_model = None if noise is None else read_runnable(noise, "noise")
    check_pair(model, noise_model)
    n_steps = int(check_scalar(n_steps, "n_steps", Integral, min_val=0))
    dt = in_unit(dt, model.unit, "dt")
    if dt is not None and not 0 < check_scalar(dt, "dt", Real) < np.inf:
        raise ValueError(f"dt must be a positive number; got {dt!r}.")
    dt = float(dt or model.dt)
    x0 = _as_rows(x0)
    starts, label = _starts(x0, model)
    is_ensemble = n_paths is not None or len(starts) > 1
    n_paths = len(starts) if n_paths is None else int(check_scalar(n_paths, "n_paths", Integral, min_val=1))
    if len(starts) not in (1, n_paths):
        raise ValueError(f"x0 holds {len(starts)} starts, but n_paths={n_paths}. Give one, or one for each.")
    check_output_size(n_paths, n_steps + 1, len(model.columns) + len(model.delays))
    driving, times = _inputs(inputs, model, n_steps), time_index(label, n_steps, dt, model.unit)

    driving, slopes = _with_history(x0, driving, model)
    rows = np.empty((len(starts), len(model.nodes) + driving.shape[1]))
    rows[:, model.nodes], rows[:, np.setdiff1d(range(rows.shape[1]), model.nodes)] = starts, driving[0]
    clipped = np.zeros(len(model.nodes), bool)
    try:
        paths = model.dynamics(noise_model, rows).run(
            np.broadcast_to(starts, (n_paths, len(model.nodes))),
            n_steps,
            dt,
            model.substeps(substeps, dt, rows),
            generator(random_state),
            inputs=driving[None],
            slopes=slopes[None],
            clipped=clipped,
        )
    except Divergence as error:
        where = f"at time {times[error.step]} (step {error.step})" + f" of path {error.path}" * is_ensemble
        raise diverged(model, error, where) from None
    if clipped.any():
        names = listing(np.array(model.node_names)[clipped].tolist())
        warn(
            f"The simulation reached states at which the fitted Q of {names} is negative, and had no noise "
            "there. Fit the noise with link='log', which is positive at any state."
        )
    if is_ensemble:
        codes = np.repeat(np.arange(n_paths), len(times)), np.tile(np.arange(len(times)), n_paths)
        times = pd.MultiIndex([range(n_paths), times], codes, names=["path", times.name or "time"])
    return pd.DataFrame(paths.reshape(-1, len(model.nodes)), times, model.node_names, copy=False)


def _as_rows(x0: Any) -> pd.DataFrame | np.ndarray:
    if (converted := as_pandas(x0)) is not x0:
        table, index = with_index(x0)
        x0 = converted if converted.ndim == 1 else table if index is None else table.set_axis(index)
    if isinstance(x0, Mapping):
        x0 = pd.Series(x0)
    if isinstance(x0, pd.Series):
        label = x0.name[-1] if isinstance(x0.name, tuple) else x0.name
        return x0.to_frame().T.infer_objects().set_axis(pd.Index([label], dtype=object))
    return x0 if isinstance(x0, pd.DataFrame) else np.atleast_2d(x0)


def _starts(x0: pd.DataFrame | np.ndarray, model: Runnable) -> tuple[np.ndarray, Any]:
    """The nodes at each start, and the label of a single start."""
    x0 = getattr(x0, "iloc", x0)[-1:] if model.delays else x0
    label = x0.index[0] if isinstance(x0, pd.DataFrame) and len(x0) == 1 else None
    return _columns(x0, "x0", model, model.nodes), label[-1] if isinstance(label, tuple) else label


def _with_history(
    x0: pd.DataFrame | np.ndarray, inputs: np.ndarray, model: Runnable
) -> tuple[np.ndarray, np.ndarray]:
    """`Runnable.driving` for each row. An input that `x0` lacks has always had its first value."""
    if not (model.inputs or model.delays):
        return inputs, inputs
    longest = model.delays.longest
    if len(x0) > 1 and longest:
        _check_history(x0, model)
    x0, values = (
        getattr(x0, "iloc", x0)[-longest - 1 :],
        np.zeros((longest + len(inputs), len(model.columns))),
    )
    values[: longest + 1, model.inputs] = inputs[0]
    known = [*range(len(model.columns))] if x0.shape[1] >= len(model.columns) else model.nodes
    if longest:
        values[: longest + 1, known] = _columns(x0, "x0", model, known)
    values[longest:, model.inputs] = inputs
    return model.driving(
        values, longest + np.arange(len(inputs)), len(values), np.arange(len(values))[::-1] > 0
    )


def _check_history(x0: pd.DataFrame | np.ndarray, model: Runnable) -> None:
    runs, needed = read_runs(x0), model.delays.longest + 1
    is_paced = runs.unit != model.unit or steps_agree(runs.dt, model.dt)
    if len(runs.seams) or runs.steps is not None or not is_paced or runs.stops[-1] - runs.starts[-1] < needed:
        raise ValueError(
            f"With delays, x0 is the history of one trajectory up to the start. That takes {needed} rows, "
            f"{model.dt:.6g} apart and without a gap. A single row stands for a constant history."
        )


def _inputs(inputs: Any, model: Runnable, n_steps: int) -> np.ndarray:
    names = [model.columns[column] for column in model.inputs]
    if inputs is None and names:
        raise ValueError(f"The model is driven by {listing(names)}, so inputs= must give their values.")
    if inputs is None:
        return np.empty((n_steps + 1, 0))
    if not names:
        raise ValueError("inputs was given, but the model has none: every column is a node.")
    inputs = as_pandas(inputs)
    if isinstance(inputs, Mapping):
        arrays = np.broadcast_arrays(*map(np.atleast_1d, inputs.values()))
        inputs = pd.DataFrame(dict(zip(inputs, arrays, strict=True)))
    elif isinstance(inputs, pd.Series) and set(names) <= set(inputs.index):
        inputs = inputs.to_frame().T.infer_objects()
    elif not isinstance(inputs, pd.DataFrame) and np.ndim(inputs) < 2:
        inputs = np.reshape(np.asarray(inputs), (-1, 1) if len(names) == 1 else (1, -1))
    values = _columns(inputs, "inputs", model, model.inputs)
    if len(values) not in (1, n_steps + 1):
        raise ValueError(
            f"inputs has {len(values)} rows, but {n_steps} steps need {n_steps + 1}: one for the start, and "
            "one after each step."
        )
    return np.broadcast_to(values, (n_steps + 1, len(names)))


def _columns(given: Any, parameter: str, model: Runnable, wanted: list[int]) -> np.ndarray:
    """The `wanted` columns, by name where both sides have names, from just those or from whole rows."""
    names = [model.columns[column] for column in wanted]
    if isinstance(given, pd.DataFrame):
        given = given.set_axis([name_of(label, model.columns) or label for label in given.columns], axis=1)
    if isinstance(given, pd.DataFrame) and set(names) <= set(given.columns):
        given = given[names]
    elif (
        isinstance(given, pd.DataFrame) and model.labels is not None and given.columns.dtype.kind not in "iu"
    ):
        hint = " The model's states(X) has the velocities." * bool(
            parameter == "x0" and model.step and model.step.is_inertial
        )
        raise ValueError(f"{parameter} lacks {listing([name for name in names if name not in given])}.{hint}")
    values = read_table(given, parameter).values.astype(float)
    if values.shape[1] not in (len(wanted), len(model.columns)):
        raise ValueError(f"{parameter} needs a value for each of {listing(names)}; got {values.shape[1]}.")
    values = values if values.shape[1] == len(wanted) else values[:, wanted]
    if np.isnan(values).any():
        raise ValueError(f"{parameter} holds NaN in {names[np.isnan(values).any(axis=0).argmax()]!r}.")
    return values

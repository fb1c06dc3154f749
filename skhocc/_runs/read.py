"""From what a user passes to `fit`, to runs."""

from collections.abc import Sized
from typing import Any

import numpy as np
import pandas as pd

from skhocc._runs.clock import TIME_NAME, Pace, Span, given_step, read_clock
from skhocc._runs.runs import Runs
from skhocc._runs.table import Table, as_pandas, read_table


def read_runs(
    X: Any,
    y: Table | None = None,
    *,
    dt: Span | None = None,
    time: Any = None,
    trajectory: Any = None,
    pace: Pace | None = None,
) -> Runs:
    """Cut `X` into runs at jumps and restarts of time, and between trajectories. NaN stays inside them.

    `y` holds a velocity for each row. With `pace`, `X` is a later piece of a recording that was sampled so.
    """
    table = read_table(X)
    check_lengths(table, y)
    stamps, keys = read_timing(table, y, time, trajectory)
    labels, is_counted = trajectory_codes(keys), stamps is None
    stamps = _counted(len(table.values), labels) if stamps is None else stamps
    rows = _row_order(stamps, labels)
    values, targets = table.values, None if y is None else y.values
    if rows is not None:
        _check_unstamped(table, stamps)
        values, stamps = values[rows], stamps[rows]
        targets = None if targets is None else targets[rows]
        labels = None if labels is None else labels[rows]
    seams = np.empty(0, np.intp) if labels is None else np.flatnonzero(np.diff(labels)) + 1
    clock = read_clock(stamps, seams, pace)

    bounds = np.unique(np.append([0, len(values)], clock.breaks))
    runs = Runs(
        table,
        values,
        targets,
        bounds[:-1],
        bounds[1:],
        bounds[1:],
        clock.dt,
        clock.unit,
        clock.steps,
        stamps,
        rows,
        seams,
        clock.breaks,
        clock.pace,
        is_counted,
    )
    return runs if dt is None else runs.with_step(*given_step(dt, clock))


def check_lengths(table: Table, y: Table | None) -> None:
    if y is not None and y.lengths != table.lengths:
        raise ValueError(
            f"X has {sum(table.lengths)} rows and y has {sum(y.lengths)}. They must match row for row, "
            "as velocities(X) does."
        )


def read_timing(
    table: Table, y: Table | None, time: Any, trajectory: Any
) -> tuple[pd.Index | None, list[pd.Index]]:
    """Each row's time, or None if rows are merely counted, and the keys that name its trajectory."""
    others = [None] * len(table.lengths) if y is None else y.indexes
    indexes = [_index(*each) for each in zip(table.indexes, others, table.lengths, strict=True)]
    index = indexes[0].append(indexes[1:]) if table.is_list else indexes[0]
    keys = [pd.Index(np.repeat(np.arange(len(indexes)), table.lengths))] if table.is_list else []
    if isinstance(index, pd.MultiIndex):
        _check_levels(index)
        levels = zip(index.codes[:-1], index.levels[:-1], strict=True)
        keys += [pd.Index(pd.Categorical.from_codes(codes, level)) for codes, level in levels]
        index = index.get_level_values(-1)
    if trajectory is not None:
        keys.append(per_row(trajectory, "trajectory", table))
    if time is not None:
        return per_row(time, "time", table), keys
    is_bare = all(each is None for each in [*table.indexes, *others])
    # Row numbers are no clock for trajectories that take turns.
    is_numbered = trajectory is not None and isinstance(index, pd.RangeIndex) and index.name is None
    return None if is_bare or is_numbered else index, keys


def trajectory_codes(keys: list[pd.Index]) -> np.ndarray | None:
    """One number for each combination of keys, in order of appearance."""
    labels = None
    for key in keys:
        codes = pd.factorize(key, use_na_sentinel=False)[0]
        labels = codes if labels is None else pd.factorize(labels * (int(codes.max()) + 1) + codes)[0]
    return labels


def _check_levels(index: pd.MultiIndex) -> None:
    def is_time(level: pd.Index) -> bool:
        return level.dtype.kind in "mM" or bool(TIME_NAME.fullmatch(str(level.name)))

    *others, last = index.levels
    is_subdivision = str(last.name).lower().rstrip("s") in (
        "quarter",
        "month",
        "week",
        "day",
        "hour",
        "minute",
        "second",
    )
    for level in others:
        if is_time(level) and not (is_time(last) or is_subdivision) and len(level) > len(last):
            raise ValueError(
                f"The last level of a MultiIndex is read as time, but here that is {last.name!r}, while "
                f"{level.name!r} looks like the time. Put it last, with df.swaplevel() or "
                "df.reorder_levels()."
            )


def _counted(n_rows: int, labels: np.ndarray | None) -> pd.Index:
    if labels is None:
        return pd.RangeIndex(n_rows)
    return pd.Index(pd.Series(labels).groupby(labels).cumcount().to_numpy())


def _index(own: pd.Index | None, of_y: pd.Index | None, n_rows: int) -> pd.Index:
    """The index of X, or that of y where a Pipeline step has dropped it."""
    counter = pd.RangeIndex(n_rows)
    if of_y is None or of_y is own:
        return counter if own is None else own
    if own is None or (own.name is None and own.equals(counter)):
        return of_y
    if not (own.equals(of_y) or of_y.equals(counter)):
        raise ValueError("X and y have different indexes. Build y from the same rows, with velocities(X).")
    return own


def per_row(argument: Any, name: str, table: Table) -> pd.Index:
    if table.is_list and isinstance(argument, list | tuple) and np.ndim(argument[0]) > 0:
        first, *others = map(_entries, argument)
        argument = pd.Index(first).append([pd.Index(part) for part in others])
    argument = _entries(argument)
    if np.ndim(argument) != 1 or len(argument) != len(table.values):
        raise ValueError(
            f"{name}= needs one entry for each of the {len(table.values)} rows of X. To use a frame's "
            "column, move it to the index with set_index; a sampling step is given as dt."
        )
    return pd.Index(argument)


def _entries(argument: Any) -> Any:
    """From any container, and from a table of one column."""
    argument = as_pandas(argument)
    argument = argument if isinstance(argument, Sized) else np.asarray(argument)
    if np.shape(argument)[1:] != (1,):
        return argument
    return argument.iloc[:, 0] if isinstance(argument, pd.DataFrame) else np.asarray(argument)[:, 0]


def _row_order(stamps: pd.Index, labels: np.ndarray | None) -> np.ndarray | None:
    """The rows that have a time, trajectory by trajectory; None if that is all of them, as they stand."""
    interleaved = labels is not None and np.any(np.diff(labels) < 0)
    if not (interleaved or stamps.hasnans):
        return None
    rows = np.flatnonzero(stamps.notna())
    return rows if labels is None else rows[np.argsort(labels[rows], kind="stable")]


def _check_unstamped(table: Table, stamps: pd.Index) -> None:
    """Empty rows have no time and are passed over; data without a time is a parsing accident."""
    unstamped = np.flatnonzero(stamps.isna())
    filled = unstamped[~np.isnan(table.values[unstamped]).all(axis=1)]
    if len(filled):
        raise ValueError(
            f"Time is missing in {len(filled)} rows that hold data, first at row {filled[0]}. Check how the "
            "index was parsed, or drop those rows: df[df.index.notna()]."
        )

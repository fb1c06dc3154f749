"""Columns that cannot be nodes, and would give a wrong model without a word."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from skhocc._runs.clock import TIME_NAME
from skhocc._runs.order import Seams
from skhocc._runs.runs import PROBE_ROWS, Runs
from skhocc._runs.table import row_slices

FEWEST_EVENTS = 8
WRAP_ROWS = 1 << 15


def check_nodes(runs: Runs, nodes: Sequence[int], *, may_be_linear: bool = False) -> None:
    """Raise if a node is constant, duplicated, a clock, a counter or a label.

    `may_be_linear` is for unwrapped phases, which grow like a clock.
    """
    check_margins(runs, 0, 1)
    rows = runs.spread_rows(PROBE_ROWS, after=1)
    here, following = runs.values[rows].astype(float), runs.values[rows + 1].astype(float)
    if runs.table.labels is not None:
        _check_header(runs.table.labels, runs.values[runs.starts[0]], here, following)
        steps = None if runs.steps is None else runs.steps[rows]
        for node in nodes:
            _check_bookkeeping(runs, node, following[:, node] - here[:, node], steps, may_be_linear)
    seen: dict[bytes, int] = {}
    for node in nodes:
        name, column = runs.names[node], here[:, node]
        if np.isnan(runs.table.extremes[0, node]):
            raise ValueError(_too_many_holes(runs))
        if np.all(np.isnan(column) | (column == column[0])) and _same(runs.values[:, node], column[0]):
            raise ValueError(f"Column {name!r} is constant, so it has no dynamics. Drop it.")
        twin = seen.setdefault(column.tobytes(), node)
        if twin != node and _same(runs.values[:, node], runs.values[:, twin]):
            raise ValueError(f"Column {name!r} duplicates column {runs.names[twin]!r}. Drop one of them.")


def check_margins(runs: Runs, before: int, after: int) -> None:
    """Raise unless two rows have so many earlier and later ones in their run."""
    if (usable := runs.count(before, after)) < 2:
        reason = f"{before} earlier and {after} later samples" if before else "a next sample"
        raise ValueError(too_few_rows(runs, usable, reason))


def too_few_rows(runs: Runs, usable: int, reason: str = "a next sample") -> str:
    if runs.delays:
        return (
            f"Only {usable} of the rows (n_samples={len(runs.values)}) are far enough into their run for "
            f"a delay of {runs.delays.longest}, and have {reason}. At least 2 are needed."
        )
    if len(runs.starts) == 0 or (runs.cells is not None and runs.count(0, 1) < 2):
        return _too_many_holes(runs)
    return (
        f"Only {usable} of the rows (n_samples={len(runs.table.values)}) have {reason} in the same run, and "
        f"at least 2 are needed. The longest run has {np.max(runs.stops - runs.starts)} rows; NaN and jumps "
        "in time end a run."
    )


def _too_many_holes(runs: Runs) -> str:
    share, bad = np.isnan(runs.table.values).mean(axis=0), np.isnan(runs.observed).mean(axis=0)
    name = runs.names[worst := int(np.argmax(share if share.max() == 1 else bad))]
    if share[worst] == 1:
        return f"Column {name!r} is empty (all NaN). Drop it: df.dropna(axis=1, how='all')."
    marked = " or set aside (outliers=None keeps those)" * bool(bad[worst] > share[worst])
    return (
        f"Too few steps are left: column {name!r} is missing{marked} in {bad[worst]:.0%} of the rows "
        f"(n_samples={len(runs.values)}), and the state moves too much across its gaps for them to be "
        "bridged. Drop that column, or keep only the rows that have it."
    )


def _same(column: np.ndarray, other: np.ndarray | float) -> bool:
    """Whether two columns agree wherever the first is present."""
    others = np.broadcast_to(other, column.shape)
    return all(
        np.all((column[rows] == others[rows]) | np.isnan(column[rows]))
        for rows in row_slices(column[:, None])
    )


def _check_header(labels: pd.Index, first: np.ndarray, sample: np.ndarray, following: np.ndarray) -> None:
    """Names may also be depths: in order, rounder than the data, and not a step from its start."""
    if not all(isinstance(each, str) and re.fullmatch(r"-?\d+\.\d+([eE][-+]?\d+)?", each) for each in labels):
        return
    numbers, digits = np.array(labels, dtype=float), max(len(each.partition(".")[2]) for each in labels)
    is_ordered = len({*np.sign(np.diff(numbers))}) < 2
    is_rounder = digits < 5 and np.nanmax(np.abs(sample - sample.round(digits))) > 0.05 * 10.0**-digits
    is_near = np.all(np.abs(numbers - np.nanmean(sample, axis=0)) < 10 * np.nanstd(sample, axis=0))
    step = 2 * np.nanmax(np.abs(following - sample), axis=0)
    leads_in = np.all(np.abs(numbers - first) <= np.minimum(step, np.nanstd(sample, axis=0) / 4)) and np.all(
        step < 2 * np.nanstd(sample, axis=0)
    )
    if is_near and (leads_in or not (is_ordered and is_rounder)):
        raise ValueError(
            f"The column names, such as {labels[0]!r}, look like the first row of data. "
            "Read the file with header=None, or rename the columns."
        )


def _check_bookkeeping(
    runs: Runs, node: int, change: np.ndarray, steps: np.ndarray | None, may_be_linear: bool
) -> None:
    name, change = runs.names[node], change if steps is None else np.stack([change, change / steps])
    if re.fullmatch(r"Unnamed: \d+", name):
        raise ValueError(
            f"Column {name!r} had no header in the file: it is probably a saved index or row counter. "
            "Read the file with index_col=0, or drop the column."
        )
    named_as_time = TIME_NAME.fullmatch(name) and _never_turns(np.atleast_2d(change)[0])
    if named_as_time or (not may_be_linear and any(ticks(each) for each in np.atleast_2d(change))):
        raise ValueError(
            f"Column {name!r} advances like a clock or a row counter, so it is not a node. Make it the "
            f"index (df.set_index({name!r})), drop it, or name it in inputs= if it drives a drift. If it "
            "is a node after all, pass an array, which is taken as it is."
        )
    if np.mean(change == 0) > 0.6 and _is_label(runs, node):
        raise ValueError(
            f"Column {name!r} stays fixed and then moves on for good, like a label or a coarse clock. If it "
            f"names trajectories, put it first in a MultiIndex (df.set_index([{name!r}, <time>])); "
            "otherwise drop it. If it is a node after all, pass an array, which is taken as it is."
        )


def ticks(change: np.ndarray) -> bool:
    """Whether nearly all changes are one and the same, but for rounding."""
    step = np.partition(change, len(change) // 2)[len(change) // 2]
    if step == 0 or len(change) < 5:
        return False
    if np.mean(np.abs(change - step) <= 1e-6 * abs(step)) > 0.8:
        return True
    is_bounded = len(change) >= 20 and np.all(np.abs(change - step) <= 0.51 * abs(step))
    return bool(is_bounded and len(np.unique(np.round(change / step, 4))) <= 3)


def _never_turns(change: np.ndarray) -> bool:
    """Whether a column keeps one direction, but for restarts."""
    step = np.median(change)
    forward = change * step > 0
    return bool(forward.mean() > 0.7 and np.all(forward | (change == 0) | (np.abs(change) > 2.5 * abs(step))))


def _is_label(runs: Runs, node: int) -> bool:
    """A running count of events never returns either, but it moves at random, and within unbroken runs."""
    rows = np.flatnonzero(~np.isnan(runs.values[:, node]))
    column = runs.values[rows, node]
    moves = np.flatnonzero(np.diff(column))
    levels, waits = column[np.append(moves, -1)], np.diff(moves)
    if not 1 < len(levels) == len(np.unique(levels)) <= len(column) / 8 or np.any(levels != np.round(levels)):
        return False
    if len(moves) < FEWEST_EVENTS or len({*np.sign(np.diff(levels))}) > 1 or waits.std() < 0.6 * waits.mean():
        return True
    ends = rows[moves][runs.has_margins(rows[moves], 0, 1)]
    others = replace(runs, values=np.delete(runs.values, node, axis=1)).cut_after(ends)
    seams = Seams.of(others) if others.values.size else None
    return len(ends) < len(moves) / 2 or (seams is not None and seams.bound is not None)


def wrapped_columns(runs: Runs, columns: Iterable[int]) -> list[int]:
    """Those that fill a circle of 2 pi, and jump across it among small steps."""
    spans = np.ptp(runs.table.extremes, axis=0)
    found = [each for each in columns if 0.9 * math.tau < spans[each] < 1.001 * math.tau]
    rows = runs.spread_rows(WRAP_ROWS if found else 0, after=1)[:, None]
    steps = np.nan_to_num(np.abs(runs.values[rows + 1, found].astype(float) - runs.values[rows, found]))
    return [
        each
        for each, own in zip(found, steps.T, strict=True)
        if np.any(own > 1.5 * math.pi) and np.quantile(own, 0.6) < 1
    ]

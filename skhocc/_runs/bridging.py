"""Straight lines across short gaps, so that a missing cell costs that cell and not its row.

A bridge's error is noise that nothing from before its start can know, and so correlators are taken there.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from skhocc._runs.cells import Cells, Mark, spare
from skhocc._runs.runs import Runs

LONGEST_SPAN = 128
FAITHFUL = 0.6  # the autocorrelation across a bridge, at which its error is some 3% of the drift
MOST_READINGS = 1 << 15  # that a column's autocorrelation is taken from
FREQUENT = 0.02  # the share of rows beyond which empty ones may be holes, and not breaks
RARE = 0.01  # the share of steps that may lie on a longer bridge than the usual


def are_holes(runs: Runs, marks: np.ndarray | None, are_empty: Callable[[slice], np.ndarray]) -> bool:
    """Whether empty rows are frequent, and the path plainly goes on across them."""
    rows = slice(0, 4 * MOST_READINGS)
    is_empty, across, apart = are_empty(rows), [], []
    if np.count_nonzero(is_empty[1:] & ~is_empty[:-1]) < max(FREQUENT * len(is_empty), 5):
        return False
    for column in range(len(runs.names)):
        values = runs.values[rows, column].astype(float)
        seen = np.flatnonzero(~np.isnan(values) & (marks is None or marks[rows, column] == Mark.GOOD))
        if len(steps := np.diff(values[seen])[np.diff(np.cumsum(is_empty)[seen]) > 0]):
            across.append(np.median(np.abs(steps)))
            apart.append(np.median(np.abs(values[seen] - np.random.default_rng(0).permutation(values[seen]))))
    return bool(np.mean(np.less(across, 0.6 * np.array(apart))) > 0.5)


def faithful_spans(runs: Runs, marks: np.ndarray, columns: Sequence[int], are_angles: bool) -> list[int]:
    """Each from the section in which that column has the most good cells."""
    sections, spans = [rows for _, rows in runs.sections(0)], []
    for column in columns:
        rows = sections[np.argmin([np.count_nonzero(marks[each, column]) for each in sections])]
        values = np.where(marks[rows, column], np.nan, runs.values[rows, column].astype(float))
        spans.append(faithful_span(np.cos(values) if are_angles else values))
    return spans


def faithful_span(values: np.ndarray) -> int:
    """The longest bridge that a column allows, measurement noise aside. It may hold NaN."""
    rows = np.flatnonzero(~np.isnan(values))[:MOST_READINGS]
    if len(rows) < 16:
        return 1
    seen, distances = values[rows], 2 ** np.arange(min(len(rows) // 4, 2 * LONGEST_SPAN).bit_length())
    kept = np.array([seen.var() - np.mean((seen[each:] - seen[:-each]) ** 2) / 2 for each in distances])
    if not kept[0] > 0.3 * seen.var():
        return 1
    at = int(np.argmax(np.append(kept, 0) < FAITHFUL * kept[0]))
    around = slice(at - 1, at + 1)
    crossing = np.interp(-FAITHFUL * kept[0], -kept[around], distances[around]) - 1
    return int(np.clip(crossing * np.mean(np.minimum(np.diff(rows), LONGEST_SPAN)), 1, LONGEST_SPAN))


def bridged(runs: Runs, marks: np.ndarray, limits: np.ndarray) -> Runs:
    """With bad cells on bridges of up to each column's limit, and NaN elsewhere. The runs are not yet cut."""
    shape = runs.values.shape
    values, ages, spans = spare(shape, runs.values.dtype), spare(shape, np.uint8), spare(shape, np.uint8)
    oldest, counts = spare(shape[:1], np.uint8), np.zeros((shape[1], LONGEST_SPAN + 1), np.intp)
    for own, rows in runs.sections(LONGEST_SPAN):
        values[rows][own], spans[rows][own] = runs.values[rows][own], 1
        numbers = runs.numbers(rows)
        times = (
            np.arange(len(numbers)) if runs.steps is None else np.cumsum(runs.steps[rows]) - runs.steps[rows]
        )
        for column in np.flatnonzero(marks[rows].any(axis=0)).tolist():
            parts = _bridge(runs.values[rows, column], marks[rows, column], numbers, times, limits[column])
            for whole, part in zip((values, ages, spans), parts, strict=True):
                whole[rows][own, column] = part[own]
            counts[column] += np.bincount(parts[2][own], minlength=LONGEST_SPAN + 1)
        oldest[rows][own] = ages[rows][own].max(axis=1)
    longer = np.cumsum(counts[:, ::-1], axis=1)[:, ::-1]
    longest = np.maximum(np.count_nonzero(longer, axis=1) - 1, 1)
    usual = max(int(np.count_nonzero(longer > RARE * len(values), axis=1).max()) - 1, 1)
    return replace(runs, values=values, cells=Cells(marks, ages, spans, oldest, longest, usual))


def _bridge(
    values: np.ndarray, marks: np.ndarray, numbers: np.ndarray, times: np.ndarray, limit: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A column's values, ages and spans."""
    values, rows = values.astype(float), np.arange(len(values))
    is_good = (marks == Mark.GOOD) | (marks == Mark.CENSORED)
    values[~is_good] = np.nan
    if np.any(marks == Mark.CENSORED):
        values[is_good] = _uncensored(values[is_good], marks[is_good] == Mark.CENSORED)
    starts = np.maximum.accumulate(rows * is_good)
    ends = np.minimum.accumulate(np.where(is_good, rows, rows[-1])[::-1])[::-1]
    ends = np.append(ends[1:], ends[-1])
    is_bridge = (
        is_good[starts] & is_good[ends] & (ends - starts <= limit) & (numbers[starts] == numbers[ends])
    )
    if (is_filled := is_bridge & ~is_good).any():
        values[is_filled] = np.interp(times[is_filled], times[is_good], values[is_good])
    return values, (rows - starts) * is_bridge, np.maximum((ends - starts) * is_bridge, 1)


def _uncensored(values: np.ndarray, is_censored: np.ndarray) -> np.ndarray:
    """With the mean depth beyond the limit of a random walk that has stayed there for so many steps."""
    result, rows = values.copy(), np.arange(len(values))
    for limit in np.unique(values[is_censored]):
        is_at, sign = is_censored & (values == limit), np.sign(values.mean() - limit)
        height = sign * (values - limit)
        steps = np.diff(height)[~is_censored[:-1] & (height[:-1] <= np.median(height[~is_censored]))]
        size = np.sqrt(np.sum(np.maximum(steps, 0) ** 2) / max(len(steps) / 2, 1))
        stay = (rows - np.maximum.accumulate(np.where(is_at, -1, rows)))[is_at]
        result[is_at] -= sign * size * np.sqrt(np.pi / 2 * (stay - 0.75))
    return result

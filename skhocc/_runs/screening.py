"""Which cells are no measurements of the state."""

from collections.abc import Sequence

import numpy as np

from skhocc._runs.cells import Mark, spare
from skhocc._runs.repeats import FEWEST_MOVES, RARE_TIES, clipping_mark, find_codes, find_repeats, is_code
from skhocc._runs.runs import PROBE_ROWS, Runs
from skhocc._runs.spikes import LONGEST_BURST, NEIGHBOURS, find_excursions, has_clear_leap, leap_factor
from skhocc._runs.table import down_columns, row_slices

CONTEXT = 2 * (LONGEST_BURST + NEIGHBOURS)  # the rows on each side that a verdict rests on
GLANCE_CELLS = 1 << 16
PASSES = 3  # spikes that crowd together hide each other
RESPONSE = 5  # standard errors
SHIFTS, MOST_COMPARED = 32, 128


def continuous_columns(runs: Runs) -> tuple[int, ...]:
    """Those whose steps have many sizes."""
    rows = runs.spread_rows(PROBE_ROWS // 4, after=1)
    sizes = np.sort(np.abs(runs.values[rows + 1].astype(float) - runs.values[rows]), axis=0)
    return tuple(np.flatnonzero(np.sum(sizes[1:] > 1.01 * sizes[:-1], axis=0) > FEWEST_MOVES).tolist())


def screen_codes(runs: Runs, columns: Sequence[int]) -> np.ndarray | None:
    """A `Mark` for each cell, or None if none holds a code for missing data. The runs may hold NaN."""
    marks, has_code = None, is_code(runs.table.extremes)
    for column in (each for each in columns if has_code[:, each].any()):
        for own, rows in runs.sections(CONTEXT):
            if (found := find_codes(runs.values[rows, column].astype(float))[own]).any():
                marks = spare(runs.values.shape, np.uint8) if marks is None else marks
                marks[rows][own, column] = found * Mark.CODE
    return marks


def screen(
    runs: Runs,
    marks: np.ndarray | None,
    nodes: Sequence[int],
    inputs: Sequence[int] = (),
    continuous: Sequence[int] = (),
) -> np.ndarray | None:
    """The `marks`, with those of other dirt. An input may rest and saturate, so only its spikes count."""
    columns, n_cells = np.array([*nodes, *inputs]), max(runs.values.size, 2)
    joined, used = runs.across_short_gaps(), slice(columns.max() + 1)
    for own, rows in runs.sections(CONTEXT):
        values, numbers = runs.values[rows, used], joined.numbers(rows)
        if marks is not None and (is_coded := marks[rows, used] == Mark.CODE).any():
            values = np.where(is_coded, np.nan, values)
        for column in columns[_are_suspect(values, numbers, n_cells)[columns]].tolist():
            found = _screen_column(values, column, nodes, numbers, n_cells, column in continuous)[own]
            if found.any():
                marks = spare(runs.values.shape, np.uint8) if marks is None else marks
                marks[rows][own, column] |= found
    return marks


def _are_suspect(values: np.ndarray, numbers: np.ndarray, n_cells: int) -> np.ndarray:
    """The columns with a clear leap, ties or NaN. This is all that a clean recording costs."""
    seams, n_steps = np.flatnonzero(numbers[1:] != numbers[:-1]), len(values) - 1
    if n_steps - len(seams) < 2 * NEIGHBOURS:
        return np.zeros(values.shape[1], bool)
    rows = np.arange(0, n_steps, n_steps // PROBE_ROWS + 1)
    probe = np.abs(values[rows + 1] - values[rows])
    typical = np.sort(probe, axis=0)[len(rows) // 2]
    largest, ties, is_stuck = np.zeros((3, values.shape[1]))
    for part in row_slices(values[1:], GLANCE_CELLS):
        steps = values[1:][part] - values[:-1][part]
        np.abs(steps, out=steps)
        steps[seams[slice(*seams.searchsorted([part.start, part.stop]))] - part.start] = typical
        largest = np.maximum(largest, down_columns(np.maximum, steps))
        if not steps.min() > 0:
            found = np.flatnonzero(steps == 0)
            ties += np.bincount(found % len(ties), minlength=len(ties))
            if len(found) > 2:
                is_stuck[
                    found[np.isin(found + len(ties), found) & np.isin(found - len(ties), found)] % len(ties)
                ] = 1
    factor = leap_factor(n_steps, n_cells)
    are_suspect = np.isnan(largest) | (ties > RARE_TIES * n_steps) | (is_stuck > 0)
    for column in np.flatnonzero(~are_suspect & (largest > factor * typical)).tolist():
        sizes = np.abs(np.diff(values[:, column]))
        sizes[seams] = typical[column]
        are_suspect[column] = has_clear_leap(sizes, typical[column], factor)
    return are_suspect


def _screen_column(
    table: np.ndarray,
    column: int,
    nodes: Sequence[int],
    numbers: np.ndarray,
    n_cells: int,
    is_continuous: bool,
) -> np.ndarray:
    values, is_node = table[:, column].astype(float), column in nodes
    marks, rows = np.zeros(len(values), np.uint8), np.flatnonzero(~np.isnan(values))
    if len(rows) <= 2 * NEIGHBOURS:
        return marks
    others = [each for each in nodes if each != column]
    for _ in range(PASSES):
        # A node's reading counts once, however long it is repeated.
        new = rows[
            np.append(True, (np.diff(values[rows]) != 0) | (np.diff(numbers[rows]) != 0) | (not is_node))
        ]
        starts, lengths = find_excursions(values[new], numbers[new], n_cells)
        firsts, stops = new[starts], np.append(new, len(values))[starts + lengths]
        if len(starts) == 0 or (others and _are_felt(table, column, others, firsts, stops)):
            break
        for first, stop in zip(firsts.tolist(), stops.tolist(), strict=True):
            marks[first:stop] = Mark.SPIKE if np.isnan(values[first + 1 : stop]).all() else Mark.BURST
        rows = rows[marks[rows] == Mark.GOOD]
    if is_node:
        is_clipped, is_stuck = find_repeats(values[rows], numbers[rows], is_continuous)
        marks[rows[is_stuck]] = Mark.STUCK
        if is_clipped.any():
            marks[rows[is_clipped]] = clipping_mark(np.where(marks, np.nan, values)[rows], is_clipped)
    return marks * ~np.isnan(values)


def _are_felt(
    table: np.ndarray, column: int, others: list[int], firsts: np.ndarray, stops: np.ndarray
) -> bool:
    """Whether another node's change across a column's excursions follows their signs, so they are real."""
    befores, afters = np.maximum(firsts - 1, 0), np.minimum(stops, len(table) - 1)
    signs = np.sign(np.nan_to_num(table[firsts, column] - table[befores, column]))
    # The same spans at other times show what chance does.
    shifts = len(table) * np.arange(SHIFTS + 1)[:, None] * 0.6180339887498949 % (len(table) - 1)
    starts = (befores[:MOST_COMPARED] + shifts.astype(np.intp)) % (len(table) - 1)
    ends = np.minimum(starts + (afters - befores)[:MOST_COMPARED], len(table) - 1)
    changes = np.nan_to_num(table[ends[..., None], others] - table[starts[..., None], others].astype(float))
    changes -= np.median(changes[1:], axis=0)
    scale = np.quantile(np.abs(changes[1:]), 0.8, axis=(0, 1))
    effects = np.clip(changes, -3 * scale, 3 * scale)
    chance = np.sqrt(np.sum(effects[1:] ** 2, axis=(0, 1)) / SHIFTS)
    return bool(np.any(np.abs(signs[:MOST_COMPARED] @ effects[0]) > RESPONSE * chance))

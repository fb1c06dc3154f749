"""From runs that may hold NaN and dirt, to runs that can be summed."""

from dataclasses import dataclass, replace

import numpy as np

from skhocc._runs.alignment import source_columns
from skhocc._runs.bridging import LONGEST_SPAN, PROBE_ROWS, bridged, faithful_span
from skhocc._runs.cells import Mark, spare
from skhocc._runs.runs import Runs
from skhocc._runs.screening import screen
from skhocc._runs.table import row_slices


@dataclass(frozen=True)
class Cleaning:
    """What is done to every piece of a recording, and to new rows."""

    screens: bool = True
    inputs: tuple[int, ...] = ()
    holds_states: bool = True  # False where X holds terms
    are_angles: bool = False
    bridges: bool = True
    is_forced: bool = False  # gaps are bridged even where the state moves too much across them

    def __call__(self, runs: Runs) -> Runs:
        sources = None if runs.targets is None else source_columns(runs)
        runs = runs.between_empty_rows(np.logical_or if sources is None else np.logical_and)
        marks = self._marks(runs, sources) if len(runs.starts) else None
        if marks is None:
            return runs.complete()
        can_bridge = self.bridges and (runs.targets is None or sources is not None)
        limits = np.minimum(self._limits(runs, marks, sources), LONGEST_SPAN if can_bridge else 1)
        runs = bridged(runs, marks, limits)
        runs = (runs if sources is None else _with_velocities(runs, sources)).complete()
        return runs.without(lambda rows: np.any(marks[rows] == Mark.CENSORED, axis=1), is_passable=True)

    def _marks(self, runs: Runs, sources: tuple[int, ...] | None) -> np.ndarray | None:
        marks, columns = None, range(len(runs.names))
        if self.screens and self.holds_states:
            marks = screen(runs, [each for each in columns if each not in self.inputs], self.inputs)
        elif self.screens:
            marks = _screen_terms(runs, sources)
        if runs.table.has_nan and any(_has_holes(runs.values[rows]) for rows in row_slices(runs.values)):
            marks = spare(runs.values.shape, np.uint8) if marks is None else marks
            for rows in row_slices(marks):
                marks[rows][np.isnan(runs.values[rows])] = Mark.MISSING
        return marks

    def _limits(self, runs: Runs, marks: np.ndarray, sources: tuple[int, ...] | None) -> np.ndarray:
        """Each column's longest bridge. Terms take that of their states."""
        limits, rows = (
            np.full(len(runs.names), LONGEST_SPAN),
            slice(runs.starts[0], runs.starts[0] + 4 * PROBE_ROWS),
        )
        for column in (
            () if self.is_forced else sources if sources and not self.holds_states else range(len(limits))
        ):
            values = np.where(marks[rows, column], np.nan, runs.values[rows, column].astype(float))
            limits[column] = faithful_span(np.cos(values) if self.are_angles else values)
        return limits


def _has_holes(values: np.ndarray) -> bool:
    is_missing = np.isnan(values)
    return bool(np.count_nonzero(is_missing) > np.count_nonzero(is_missing.all(axis=1)) * values.shape[1])


def _screen_terms(runs: Runs, sources: tuple[int, ...] | None) -> np.ndarray | None:
    """Where a state is bad, any other term may be. States that are no columns show in the sums of y."""
    if sources is None:
        sums = runs.as_states()
        found = screen(sums, range(len(sums.names)))
    else:
        found = screen(runs, sources)
    if found is None:
        return None
    marks = spare(runs.values.shape, np.uint8)
    for rows in row_slices(marks):
        is_bad = (found[rows] > Mark.GOOD) & (found[rows] < Mark.CENSORED)
        if sources is None:
            marks[rows] = np.max(found[rows] * is_bad, axis=1, keepdims=True)
        else:
            marks[rows] = is_bad.any(axis=1, keepdims=True) * Mark.MISSING
            marks[rows, sources] = found[rows, sources]
    return marks


def _with_velocities(runs: Runs, sources: tuple[int, ...]) -> Runs:
    """With y taken anew wherever a cell of its column was changed."""
    assert runs.targets is not None
    assert runs.cells is not None
    marks, targets = runs.cells.marks[:, sources], runs.targets.astype(float)
    changes = np.diff(runs.values[:, sources].astype(float), axis=0, append=np.nan)
    changes /= 1.0 if runs.steps is None else runs.steps[:, None]
    is_changed = (marks > 0) | (np.roll(marks, -1, axis=0) > 0)
    changes[runs.stops - 1] = np.nan
    is_kept = ~is_changed & np.isfinite(changes + targets)
    with np.errstate(invalid="ignore"):
        factors = np.sum(changes * targets, axis=0, where=is_kept) / np.sum(changes**2, axis=0, where=is_kept)
    targets[is_changed] = (factors * changes)[is_changed]
    return replace(runs, targets=targets, cells=replace(runs.cells, sources=sources))

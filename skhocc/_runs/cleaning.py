"""From runs that may hold NaN and dirt, to runs that can be summed."""

from dataclasses import dataclass, replace

import numpy as np

from skhocc._runs.alignment import source_columns
from skhocc._runs.bridging import LONGEST_SPAN, PROBE_ROWS, bridged, faithful_span
from skhocc._runs.cells import Mark, spare
from skhocc._runs.runs import Runs
from skhocc._runs.screening import screen, screen_codes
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
        sources, factors = (None if runs.targets is None else source_columns(runs)) or (None, np.empty(0))
        runs, marks = self._marked(
            runs.between_empty_rows(np.logical_or if sources is None else np.logical_and), sources
        )
        if marks is None or len(runs.starts) == 0:
            return runs.complete()
        can_bridge = self.bridges and (runs.targets is None or sources is not None)
        runs = bridged(
            runs, marks, self._limits(runs, marks, sources) if can_bridge else np.ones(len(runs.names))
        )
        runs = (runs if sources is None else _with_velocities(runs, sources, factors)).complete()
        return runs.without(lambda rows: np.any(marks[rows] == Mark.CENSORED, axis=1), is_passable=True)

    def _marked(self, runs: Runs, sources: tuple[int, ...] | None) -> tuple[Runs, np.ndarray | None]:
        """No marks means that all cells are good, but for empty rows. A row of codes is as empty as NaN."""
        marks, columns = None, range(len(runs.names))
        if self.screens and (self.holds_states or sources) and len(runs.starts):
            states = columns if self.holds_states or sources is None else sources
            if (marks := screen_codes(runs, states)) is not None:
                coded = marks
                runs = runs.without(
                    lambda rows: np.all((coded[rows] | np.isnan(runs.values[rows]))[:, states], axis=1)
                )
            marks = screen(runs, marks, [each for each in states if each not in self.inputs], self.inputs)
        if self.screens and not self.holds_states and len(runs.starts):
            marks = _with_terms(runs, marks, sources)
        if runs.table.has_nan and (
            marks is not None or any(_has_holes(runs.values[rows]) for rows in row_slices(runs.values))
        ):
            marks = spare(runs.values.shape, np.uint8) if marks is None else marks
            for rows in row_slices(marks):
                marks[rows][np.isnan(runs.values[rows])] = Mark.MISSING
        return runs, marks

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


def _with_terms(runs: Runs, marks: np.ndarray | None, sources: tuple[int, ...] | None) -> np.ndarray | None:
    """Where a state is bad, any other term may be. States that are no columns show in the sums of y."""
    if sources is None:
        sums = runs.as_states()
        marks = screen(sums, None, range(len(sums.names)))
    if marks is None:
        return None
    result = spare(runs.values.shape, np.uint8)
    for rows in row_slices(result):
        worst = np.max(marks[rows] * (marks[rows] < Mark.CENSORED), axis=1, keepdims=True)
        result[rows] = np.minimum(worst, Mark.MISSING)
        result[rows, sources or 0] = worst[:, 0] if sources is None else marks[rows, sources]
    return result


def _with_velocities(runs: Runs, sources: tuple[int, ...], factors: np.ndarray) -> Runs:
    """With y taken anew wherever a cell of its column was changed."""
    assert runs.targets is not None
    assert runs.cells is not None
    is_marked = runs.cells.marks[:, sources] > 0
    changes = factors * np.diff(runs.values[:, sources].astype(float), axis=0, append=np.nan)
    changes /= 1.0 if runs.steps is None else runs.steps[:, None]
    changes[runs.stops - 1] = np.nan
    targets = np.where(is_marked | np.roll(is_marked, -1, axis=0), changes, runs.targets)
    return replace(runs, targets=targets, cells=replace(runs.cells, sources=sources))

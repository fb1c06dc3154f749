"""From runs that may hold NaN and dirt, to runs that can be summed."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from skhocc._runs.alignment import source_columns
from skhocc._runs.bridging import LONGEST_SPAN, are_holes, bridged, faithful_spans
from skhocc._runs.cells import Mark, spare
from skhocc._runs.delays import Delays, delayed
from skhocc._runs.outliers import check_outliers, listed_marks
from skhocc._runs.runs import Runs
from skhocc._runs.screening import continuous_columns, screen, screen_codes
from skhocc._runs.table import nan_rows, row_slices
from skhocc._runs.velocities import with_velocities


@dataclass(frozen=True, eq=False)
class Cleaning:
    """What is done to every piece of a recording, and to new rows."""

    outliers: str | pd.DataFrame | None = "auto"
    inputs: tuple[int, ...] = ()
    holds_states: bool = True  # False where X holds terms
    are_angles: bool = False
    is_plain: bool = False  # nothing is bridged, and only codes are looked for
    is_forced: bool = False  # gaps are bridged even where the state moves too much across them
    continuous: tuple[int, ...] = ()  # the columns that are stuck if they rest throughout a piece
    positions: tuple[int, ...] = ()
    delays: Delays = field(default_factory=Delays)

    @classmethod
    def of(cls, runs: Runs, outliers: Any, **settings: Any) -> "Cleaning":
        check_outliers(outliers)
        return cls(outliers, continuous=continuous_columns(runs), **settings)

    def __call__(self, runs: Runs) -> Runs:
        return delayed(with_velocities(self._mended(runs), self.positions), self.delays)

    def _mended(self, runs: Runs) -> Runs:
        sources, factors = (None if runs.targets is None else source_columns(runs)) or (None, np.empty(0))
        can_bridge = not self.is_plain and (runs.targets is None or sources is not None)
        states = range(len(runs.names)) if self.holds_states else sources or ()
        runs = runs.between_missing_targets(np.logical_or if sources is None else np.logical_and)
        marks = listed_marks(runs, self.outliers) if isinstance(self.outliers, pd.DataFrame) else None
        if isinstance(self.outliers, str):
            marks = screen_codes(runs, states)
        runs = self._between_empty_rows(runs, marks, list(states or range(len(runs.names))))
        if len(runs.starts) == 0:
            return runs
        screens = isinstance(self.outliers, str) and not self.is_plain
        if screens and states:
            nodes = [each for each in states if each not in self.inputs]
            marks = screen(runs, marks, nodes, self.inputs, self.continuous)
        elif screens:  # states that are no columns show in the sums of y
            sums = runs.as_states()
            marks = screen(sums, None, range(len(sums.names)))
        if marks is not None and not self.holds_states:
            marks = _with_terms(marks, sources, runs.values.shape)
        if (marks := _with_missing(runs, marks)) is None:
            return runs.complete()
        limits = np.full(len(runs.names), LONGEST_SPAN if can_bridge else 1)
        if can_bridge and not self.is_forced:  # terms take the limits of their states
            limits[list(states)] = faithful_spans(runs, marks, states, self.are_angles)
        runs = bridged(runs, marks, limits)
        runs = (runs if sources is None else _with_targets(runs, sources, factors)).complete()
        return runs.without(lambda rows: np.any(marks[rows] == Mark.CENSORED, axis=1), is_passable=True)

    def _between_empty_rows(self, runs: Runs, marks: np.ndarray | None, states: list[int]) -> Runs:
        """A row of codes is as empty as one of NaN."""
        if marks is None and not runs.table.has_nan:
            return runs

        def are_empty(rows: slice) -> np.ndarray:
            values = runs.values[rows]
            values = values if marks is None else np.where(marks[rows] == Mark.CODE, np.nan, values)
            return nan_rows(values, lambda is_nan, axis: is_nan[:, states].all(axis))

        may_bridge = not self.is_plain and runs.targets is None
        return runs if may_bridge and are_holes(runs, marks, are_empty) else runs.without(are_empty)


def _with_missing(runs: Runs, marks: np.ndarray | None) -> np.ndarray | None:
    """None if every cell in the runs is good."""
    slices = row_slices(runs.values) if runs.table.has_nan else []
    n_incomplete = sum(np.count_nonzero(nan_rows(runs.values[rows])) for rows in slices)
    if slices and (marks is not None or n_incomplete > len(runs.values) - np.sum(runs.stops - runs.starts)):
        marks = spare(runs.values.shape, np.uint8) if marks is None else marks
        for rows in slices:
            marks[rows][np.isnan(runs.values[rows])] = Mark.MISSING
    return marks


def _with_terms(marks: np.ndarray, sources: tuple[int, ...] | None, shape: tuple[int, ...]) -> np.ndarray:
    """Where a state is bad, any other term may be. Without `sources`, the first term stands for the row."""
    result = spare(shape, np.uint8)
    for rows in row_slices(result):
        worst = np.max(marks[rows] * (marks[rows] < Mark.CENSORED), axis=1)
        result[rows] = np.minimum(worst, Mark.MISSING)[:, None]
        result[rows, sources or 0] = worst if sources is None else marks[rows, sources]
    return result


def _with_targets(runs: Runs, sources: tuple[int, ...], factors: np.ndarray) -> Runs:
    """With y taken anew wherever a cell of its column was changed."""
    assert runs.targets is not None
    assert runs.cells is not None
    is_marked = runs.cells.marks[:, sources] > 0
    changes = factors * np.diff(runs.values[:, sources].astype(float), axis=0, append=np.nan)
    changes /= 1.0 if runs.steps is None else runs.steps[:, None]
    changes[runs.stops - 1] = np.nan
    targets = np.where(is_marked | np.roll(is_marked, -1, axis=0), changes, runs.targets)
    return replace(runs, targets=targets, cells=replace(runs.cells, sources=sources))

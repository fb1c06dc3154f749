"""Pieces of a recording, as an equation reads them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from skhocc._runs.runs import Runs


@dataclass(frozen=True)
class Window:
    """Equally long pieces of a recording in float64, each with a margin of rows on both sides.

    Arrays are `(columns, pieces, before + length + after)`. They are finite everywhere, and rows whose
    margins leave their run have a weight of zero, so whatever is computed on them drops out.
    """

    values: np.ndarray
    targets: np.ndarray | None
    steps: np.ndarray | None  # (pieces, width), where sampling is uneven
    weights: np.ndarray | None  # (pieces, length); None if all are one
    before: int
    length: int
    runs: "Runs"
    firsts: np.ndarray  # the row at which each piece's margin starts

    def at(self, array: np.ndarray, offset: int = 0) -> np.ndarray:
        """The entries of `array` that lie `offset` rows after each row."""
        return array[..., self.before + offset : self.before + offset + self.length]

    @property
    def rows(self) -> np.ndarray:
        """`(pieces, width)`, kept within the recording."""
        return np.clip(self.firsts[:, None] + np.arange(self.values.shape[-1]), 0, len(self.runs.values) - 1)

    def weighing(self, weights: np.ndarray | None, lag: int) -> np.ndarray | None:
        """These `weights` times any of the user's, which may follow the state and so must lag, too."""
        if self.runs.importance is None:
            return weights
        return self.runs.importance[self.earlier_rows(lag)] * (1 if weights is None else weights)

    @cached_property
    def previous(self) -> np.ndarray:
        """The values of the row before each."""
        return self.runs.finite(pieces_of(self.runs.values, self.firsts - 1, self.values.shape[-1]))

    def earlier(
        self,
        lag: int,
        function: Callable[[np.ndarray], np.ndarray],
        known: np.ndarray | None = None,
    ) -> np.ndarray:
        """A `function` of the states `lag` rows before each row, which may be `known` on the window.

        They know nothing later: the lag counts from the start of any bridge, and a cell on one has the value
        before it.
        """
        runs, cells = self.runs, self.runs.cells
        if cells is None or not runs.has_bridges:
            return self.at(function(self.values) if known is None else known, -lag)
        seen = (rows := self.earlier_rows(lag)) - cells.ages.T[:, rows]
        return function(runs.finite(runs.values.T[np.arange(len(seen))[:, None, None], seen].astype(float)))

    def earlier_rows(self, lag: int) -> np.ndarray:
        rows, cells = self.at(self.rows), self.runs.cells
        return np.maximum(rows - lag - (0 if cells is None else cells.oldest[rows]), 0)

    def bridges(self, nodes: tuple[int, ...] | None) -> tuple[np.ndarray, np.ndarray] | None:
        """The ages and spans of the steps of these columns, or of y's; None where all steps are single."""
        cells = self.runs.cells
        if cells is None or not self.runs.has_bridges or (columns := cells.sources or nodes) is None:
            return None
        at = np.array(columns)[:, None, None], self.rows
        return cells.ages.T[at].astype(np.intp), cells.spans.T[at].astype(np.intp)

    def stretches(self, rows: np.ndarray, length: int) -> np.ndarray:
        """A number for each of these `rows`, which changes with the episode, and about every `length`."""
        width, runs = rows.shape[1], self.runs.episodes
        parts = np.arange(width) * max(1, round(width / length)) // width
        return (
            parts + width * runs.limits[np.maximum(np.searchsorted(runs.starts, rows, side="right") - 1, 0)]
        )


def pieces_of(array: np.ndarray, starts: np.ndarray, width: int) -> np.ndarray:
    if width < 256:
        rows = np.clip(starts[:, None] + np.arange(width), 0, len(array) - 1)
        return np.ascontiguousarray(array[rows].transpose(2, 0, 1), dtype=float)
    pieces = np.empty((array.shape[1], len(starts), width))
    for piece, start in enumerate(starts.tolist()):
        inside = start >= 0 and start + width <= len(array)
        rows = slice(start, start + width) if inside else np.clip(start + np.arange(width), 0, len(array) - 1)
        pieces[:, piece] = array[rows].T
    return pieces

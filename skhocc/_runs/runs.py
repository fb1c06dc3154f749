"""Unbroken stretches of rows, and windows on them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from skhocc._runs.clock import Pace
from skhocc._runs.table import Table

PROBE_ROWS = 512  # for a check of the input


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

    def at(self, array: np.ndarray, offset: int = 0) -> np.ndarray:
        """The entries of `array` that lie `offset` rows after each row."""
        return array[..., self.before + offset : self.before + offset + self.length]


@dataclass(frozen=True)
class Runs:
    """Validated rows in time order. Run `r` is `values[starts[r]:stops[r]]`; nothing crosses its ends."""

    table: Table
    values: np.ndarray
    targets: np.ndarray | None  # a given y, row for row
    starts: np.ndarray
    stops: np.ndarray
    dt: float
    unit: str
    steps: np.ndarray | None  # from each row to the next, where sampling is uneven
    stamps: pd.Index  # each row's time, as the user gave it
    rows: np.ndarray | None  # each row's position in the table, where they differ
    seams: np.ndarray  # the rows at which a later trajectory starts
    breaks: np.ndarray  # those, and the others whose time does not follow from the row before
    pace: Pace  # in the unit of the stamps
    is_counted: bool  # the rows came with neither times nor an index
    _spans: dict[tuple[int, int], tuple[np.ndarray, np.ndarray]] = field(default_factory=dict, init=False)

    @property
    def names(self) -> list[str]:
        return self.table.names

    def with_step(self, dt: float, unit: str) -> "Runs":
        """The same rows, with time in the `unit` in which one step is `dt`."""
        return replace(
            self, dt=dt, unit=unit, steps=None if self.steps is None else self.steps * (dt / self.dt)
        )

    def cut_after(self, rows: np.ndarray) -> "Runs":
        """With a run ending at each of these rows."""
        cuts = rows[self.has_margins(rows, 0, 1)] + 1
        starts, stops, breaks = (np.union1d(each, cuts) for each in (self.starts, self.stops, self.breaks))
        return replace(self, starts=starts, stops=stops, breaks=breaks)

    def spans(self, before: int, after: int) -> tuple[np.ndarray, np.ndarray]:
        """For each run, the first row that has these margins inside it, and one past the last."""
        if (before, after) not in self._spans:
            first, stop = self.starts + before, self.stops - after
            if self.targets is not None and after == 0:
                stop = stop - np.isnan(self.targets[self.stops - 1]).any(axis=1)
            self._spans[before, after] = first, np.maximum(first, stop)
        return self._spans[before, after]

    def has_margins(self, rows: np.ndarray, before: int, after: int, length: int = 1) -> np.ndarray:
        """Whether the `length` rows from each of `rows` have these margins inside one run."""
        first, stop = self.spans(before, after)
        run = np.searchsorted(self.starts, rows, side="right") - 1 if len(first) > 1 else 0
        return (rows >= first[run]) & (rows + length <= stop[run])

    def count(self, before: int, after: int) -> int:
        """The number of rows that have these margins."""
        first, stop = self.spans(before, after)
        return int(np.sum(stop - first))

    def spread_rows(self, most: int, before: int = 0, after: int = 0) -> np.ndarray:
        """Up to `most` rows with these margins, from all over the recording."""
        first, stop = self.spans(before, after)
        ends = np.cumsum(stop - first)
        total = int(ends[-1])
        ranks = np.arange(min(most, total))
        if total > most > 0:
            # An irrational offset within each stride keeps a periodic signal from being aliased.
            ranks = ((ranks + ranks**2 * 0.6180339887498949 % 1) * (total / most)).astype(np.intp)
        run = np.searchsorted(ends, ranks, side="right")
        return stop[run] - (ends[run] - ranks)

    def window(self, starts: np.ndarray, length: int, before: int, after: int) -> Window:
        """Pieces of `length` rows from each of `starts`, which may reach past the recording."""
        usable = None
        if not self.has_margins(starts, before, after, length).all():
            usable = self.has_margins(starts[:, None] + np.arange(length), before, after)
        values = _pieces(self.values, starts - before, before + length + after)
        targets = steps = None
        if usable is not None and self.table.has_nan:
            values = np.where(np.isnan(values), self._filler, values)
        if self.targets is not None:
            targets = _pieces(self.targets, starts - before, before + length + after)
            targets = np.where(np.isnan(targets), 0.0, targets)
        if self.steps is not None:
            steps = _pieces(self.steps[:, None], starts - before, before + length + after)[0]
        return Window(values, targets, steps, usable, before, length)

    def velocities(self) -> np.ndarray:
        """The forward difference at each row (or the given y), NaN where its run has no next sample."""
        if self.targets is not None:
            rates = self.targets.astype(float)
        else:
            rates = np.empty_like(self.values, dtype=float)
            np.subtract(self.values[1:], self.values[:-1], out=rates[:-1], dtype=float)
            rates[-1] = np.nan
            rates /= self.dt if self.steps is None else self.steps[:, None]
        rates[~self.has_margins(np.arange(len(rates)), 0, 1)] = np.nan
        return rates

    def like(self, values: np.ndarray, columns: Any) -> Any:
        """Results for each row, in the caller's order and container."""
        if self.rows is not None:
            restored = np.full((len(self.table.values), *values.shape[1:]), np.nan)
            restored[self.rows] = values
            values = restored
        return self.table.like(values, columns)

    @cached_property
    def _filler(self) -> np.ndarray:
        """A real row to stand in for missing cells: any basis can be evaluated on it."""
        return self.values[self.starts[0], :, None, None].astype(float)


def _pieces(array: np.ndarray, starts: np.ndarray, width: int) -> np.ndarray:
    if width < 256:
        rows = np.clip(starts[:, None] + np.arange(width), 0, len(array) - 1)
        return np.ascontiguousarray(array[rows].transpose(2, 0, 1), dtype=float)
    pieces = np.empty((array.shape[1], len(starts), width))
    for piece, start in enumerate(starts.tolist()):
        inside = start >= 0 and start + width <= len(array)
        rows = slice(start, start + width) if inside else np.clip(start + np.arange(width), 0, len(array) - 1)
        pieces[:, piece] = array[rows].T
    return pieces

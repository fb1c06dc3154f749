"""Unbroken stretches of rows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from skhocc._runs.cells import Cells
from skhocc._runs.clock import Pace, steps_between
from skhocc._runs.cycles import Cycles
from skhocc._runs.delays import Delays
from skhocc._runs.table import Table, nan_rows, row_slices
from skhocc._runs.window import Window, pieces_of

PROBE_ROWS = 512  # for a check of the input
SECTION_ROWS = 1 << 17
SHORT_GAP = 8  # steps


@dataclass(frozen=True)
class Runs:
    """Validated rows in time order. Run `r` is `values[starts[r]:stops[r]]`.

    A row's margins must start in a run, and end by its limit. That is its stop, unless censored rows follow.
    """

    table: Table
    values: np.ndarray
    targets: np.ndarray | None  # a given y, row for row
    starts: np.ndarray
    stops: np.ndarray
    limits: np.ndarray
    dt: float
    unit: str
    steps: np.ndarray | None  # from each row to the next, where sampling is uneven
    stamps: pd.Index  # each row's time, as the user gave it
    rows: np.ndarray | None  # each row's position in the table, where they differ
    seams: np.ndarray  # the rows at which a later trajectory starts
    breaks: np.ndarray  # those, and the others whose time does not follow from the row before
    pace: Pace  # in the unit of the stamps
    is_counted: bool  # the rows came with neither times nor an index
    cells: Cells | None = None  # where any were missing or marked
    cycles: Cycles | None = None
    importance: np.ndarray | None = None  # the user's weight of each row, with a mean of one
    positions: tuple[int, ...] = ()  # the columns whose velocities follow the table's own
    delays: Delays = field(default_factory=Delays)
    _spans: dict[tuple[int, int], tuple[np.ndarray, np.ndarray]] = field(default_factory=dict, init=False)

    @cached_property
    def names(self) -> list[str]:
        return self.delays.names([*self.table.names, *(f"{self.table.names[at]}'" for at in self.positions)])

    @property
    def n_present(self) -> int:
        """The columns before any delayed ones."""
        return len(self.table.names) + len(self.positions)

    @property
    def velocity_columns(self) -> tuple[int, ...]:
        return tuple(range(len(self.table.names), self.n_present))

    @property
    def origins(self) -> np.ndarray:
        return self.delays.origins(self.n_present)

    def with_copies(self, columns: Iterable[int]) -> tuple[int, ...]:
        """These measured columns, and their delayed copies."""
        return tuple(np.flatnonzero(np.isin(self.origins, list(columns))).tolist())

    @cached_property
    def has_bridges(self) -> bool:
        return self.cells is not None and bool(self.cells.longest.max() > 1)

    @cached_property
    def is_censored(self) -> bool:
        return not np.array_equal(self.stops, self.limits)

    @property
    def reach(self) -> "Runs":
        """With each run going on to its limit."""
        if not self.is_censored:
            return self
        limits, firsts = np.unique(self.limits, return_index=True)
        return replace(self, starts=self.starts[firsts], stops=limits, limits=limits)

    @cached_property
    def episodes(self) -> "Runs":
        """The stretches that may each have a level of their own. Among numbered rows, any gap parts two."""
        return self.reach if self.pace.unit == "sample" else self.reach.across_short_gaps()

    def across_short_gaps(self) -> "Runs":
        """With the runs joined where the clock says that only a few rows are lacking."""
        if len(self.starts) < 2 or self.is_counted:
            return self
        gaps = (self.times(self.starts[1:]) - self.times(self.stops[:-1] - 1)) / self.dt
        n_seams = np.searchsorted(self.seams, self.starts, side="right")
        is_break = (gaps <= 0) | (gaps > SHORT_GAP) | (np.diff(n_seams) > 0)
        stops = self.stops[np.append(is_break, True)]
        return replace(self, starts=self.starts[np.append(True, is_break)], stops=stops, limits=stops)

    @property
    def clean_table(self) -> Table:
        """For a transformer to be fitted on."""
        if self.delays or self.positions:
            return replace(self.table, values=self.values, labels=pd.Index(self.names, dtype=object))
        return self.table if self.values is self.table.values else replace(self.table, values=self.values)

    @property
    def present_table(self) -> Table:
        """The same, without any delayed columns."""
        runs = (
            replace(self, values=self.values[:, : self.n_present], delays=Delays()) if self.delays else self
        )
        return runs.clean_table

    @property
    def observed(self) -> np.ndarray:
        """A copy of the values, with NaN for every cell that was not measured."""
        values = self.values.astype(float)
        return values if self.cells is None else np.where(self.cells.marks, np.nan, values)

    def times(self, rows: np.ndarray) -> np.ndarray:
        """In the unit of `dt`, from the first row."""
        nominal = rows * self.dt if self.steps is None else self._elapsed[rows]
        return nominal + self._jumps[np.searchsorted(self.breaks, rows, side="right")]

    @cached_property
    def _elapsed(self) -> np.ndarray:
        assert self.steps is not None
        return np.cumsum(self.steps) - self.steps

    @cached_property
    def _jumps(self) -> np.ndarray:
        """The time that the breaks so far have added to their steps."""
        sides = self.stamps[np.stack([self.breaks - 1, self.breaks], axis=1).ravel()]
        steps = steps_between(sides, self.pace.unit)[::2] if len(sides) else np.empty(0)
        return np.append(0, np.cumsum((steps / self.pace.dt - 1) * self.dt))

    def sections(self, context: int) -> Iterator[tuple[slice, slice]]:
        """For a scan in bounded memory: each section's place among some rows, and those, with `context`."""
        n_rows = len(self.values)
        length = -(-n_rows // -(-n_rows // SECTION_ROWS))
        for start in range(0, n_rows, length):
            first = max(start - context, 0)
            yield (
                slice(start - first, start - first + length),
                slice(first, min(start + length + context, n_rows)),
            )

    def numbers(self, rows: slice) -> np.ndarray:
        """For each of these rows, one that rises wherever a run starts or stops."""
        edges = [
            each[slice(*each.searchsorted([rows.start, rows.stop]))] for each in (self.starts, self.stops)
        ]
        lengths = np.diff(np.unique(np.concatenate([[rows.start, rows.stop], *edges])))
        return np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)

    def without(self, are_bad: Callable[[slice], np.ndarray], is_passable: bool = False) -> "Runs":
        """Less some rows. If they are passable, the margins of a row before them may still reach in."""
        edges, was_bad = [], False
        for rows in row_slices(self.values):
            is_bad = are_bad(rows)
            edges.append(rows.start + np.flatnonzero(np.diff(is_bad, prepend=was_bad)))
            was_bad = is_bad[-1]
        changes = np.concatenate(edges)
        if len(changes) == 0 or len(self.starts) == 0:
            return self
        bounds = np.unique(np.concatenate([self.starts, self.stops, changes]))
        run = np.searchsorted(self.starts, bounds[:-1], side="right") - 1
        n_changes = np.searchsorted(changes, bounds[:-1], side="right")
        is_kept = (run >= 0) & (bounds[:-1] < self.stops[run]) & (n_changes % 2 == 0)
        limits = np.minimum(
            self.limits[run], np.append(changes, len(self.values))[-1 if is_passable else n_changes]
        )
        return replace(self, starts=bounds[:-1][is_kept], stops=bounds[1:][is_kept], limits=limits[is_kept])

    def between_missing_targets(self, ends: np.ufunc = np.logical_or) -> "Runs":
        """A NaN in y says that the run has no next sample; or only a row of them, if `ends` is `and`."""
        if self.targets is None or not np.isnan(self.targets.min()):
            return self
        rows = np.flatnonzero(np.isnan(self.targets @ np.zeros(self.targets.shape[1], self.targets.dtype)))
        return self._cut_at(rows[ends.reduce(np.isnan(self.targets[rows]), axis=1)] + 1)

    def between_empty_rows(self) -> "Runs":
        return self.without(lambda rows: nan_rows(self.values[rows], np.all)) if self.table.has_nan else self

    def complete(self) -> "Runs":
        """Cut at every NaN."""
        runs = self.between_missing_targets()
        if self.cells is None and not self.table.has_nan:
            return runs
        return runs.without(lambda rows: nan_rows(self.values[rows]))

    def with_bridges(self, longest: int | None) -> "Runs":
        """Less the rows on longer ones."""
        if longest is None or (cells := self.cells) is None:
            return self
        runs = self.without(partial(cells.are_beyond, longest))
        kept = replace(cells, longest=np.minimum(cells.longest, longest), usual=min(cells.usual, longest))
        return replace(runs, cells=kept)

    def as_states(self) -> "Runs":
        """The running sum of the given y: the states, up to an offset in each run."""
        increments = np.nan_to_num(self.velocities()) * (
            self.dt if self.steps is None else self.steps[:, None]
        )
        states = np.cumsum(increments, axis=0) - increments
        states -= states[self.starts[np.searchsorted(self.starts, np.arange(len(states)), side="right") - 1]]
        cells = None if self.cells is None or self.cells.sources is None else self.cells.of_sources()
        table = replace(self.table, values=states, labels=None)
        return replace(
            self, table=table, values=states, targets=None, cells=cells, cycles=None, delays=Delays()
        )

    def with_step(self, dt: float, unit: str) -> "Runs":
        """The same rows, with time in the `unit` in which one step is `dt`."""
        return replace(
            self, dt=dt, unit=unit, steps=None if self.steps is None else self.steps * (dt / self.dt)
        )

    def cut_after(self, rows: np.ndarray) -> "Runs":
        """With a run ending at each of these rows."""
        cuts = rows[self.has_margins(rows, 0, 1)] + 1
        return replace(self._cut_at(cuts), breaks=np.union1d(self.breaks, cuts))

    def _cut_at(self, cuts: np.ndarray) -> "Runs":
        run = np.searchsorted(self.starts, cuts, side="right") - 1
        inner = cuts[(run >= 0) & (cuts > self.starts[run]) & (cuts < self.stops[run])]
        starts, stops = np.union1d(self.starts, inner), np.union1d(self.stops, inner)
        limits = self.limits[np.searchsorted(self.starts, starts, side="right") - 1]
        later = np.append(cuts, len(self.values))[np.searchsorted(cuts, starts, side="right")]
        return replace(self, starts=starts, stops=stops, limits=np.minimum(limits, later))

    def spans(self, before: int, after: int) -> tuple[np.ndarray, np.ndarray]:
        """For each run, the first row that has these margins inside it, and one past the last."""
        if (spans := self._spans.get((before, after))) is None:
            if len(self._spans) * len(self.starts) > SECTION_ROWS:
                self._spans.clear()
            first, stop = self.starts + before, np.minimum(self.stops + before, self.limits - after)
            if self.targets is not None and after == 0:
                stop = np.minimum(stop, self.limits - np.isnan(self.targets[self.limits - 1]).any(axis=1))
            spans = self._spans[before, after] = first, np.maximum(first, stop)
        return spans

    def has_margins(self, rows: np.ndarray, before: int, after: int, length: int = 1) -> np.ndarray:
        """Whether the `length` rows from each of `rows` have these margins inside one run."""
        first, stop = self.spans(before, after)
        run = np.searchsorted(first, rows, side="right") - 1 if len(first) > 1 else 0
        return (rows >= first[run]) & (rows + length <= stop[run])

    def count(self, before: int, after: int) -> int:
        """The number of rows that have these margins."""
        first, stop = self.spans(before, after)
        return int(np.sum(stop - first))

    def spread_rows(self, most: int, before: int = 0, after: int = 0) -> np.ndarray:
        """Up to `most` rows with these margins, from all over the recording."""
        first, stop = self.spans(before, after)
        ends = np.cumsum(stop - first)
        total = int(np.sum(stop - first))
        ranks = np.arange(min(most, total))
        if total > most > 0:
            # An irrational offset within each stride keeps a periodic signal from being aliased.
            ranks = ((ranks + ranks**2 * 0.6180339887498949 % 1) * (total / most)).astype(np.intp)
        run = np.searchsorted(ends, ranks, side="right")
        return stop[run] - (ends[run] - ranks)

    def window(self, starts: np.ndarray, length: int, before: int, after: int) -> Window:
        """Pieces of `length` rows from each of `starts`, which may reach past the recording."""
        usable = None
        slack = int(self.cells.longest.max()) - 1 if self.cells is not None else 0
        if not self.has_margins(starts - slack, before, after, length + slack).all():
            rows = starts[:, None] + np.arange(length)
            usable = self.has_margins(rows, before, after)
            if self.cells is not None and slack:
                usable &= self.has_margins(rows - self.cells.oldest[rows * usable], before, after)
        values = pieces_of(self.values, starts - before, before + length + after)
        targets = steps = None
        if usable is not None and (
            self.cells is not None or self.table.has_nan or self.delays or self.positions
        ):
            values = self.finite(values)
        if self.targets is not None:
            targets = pieces_of(self.targets, starts - before, before + length + after)
            targets = np.where(np.isnan(targets), 0.0, targets)
        if self.steps is not None:
            steps = pieces_of(self.steps[:, None], starts - before, before + length + after)[0]
            if self.positions:  # a velocity belongs to the middle of the step before its row
                steps = (steps + pieces_of(self.steps[:, None], starts - before - 1, steps.shape[1])[0]) / 2
        return Window(values, targets, steps, usable, before, length, self, starts - before)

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
        return self.table.like(self.in_order(values), columns)

    def in_order(self, values: np.ndarray) -> np.ndarray:
        """Results for each row, in the table's order."""
        if self.rows is None:
            return values
        restored = np.full((len(self.table.values), *values.shape[1:]), np.nan)
        restored[self.rows] = values
        return restored

    def finite(self, pieces: np.ndarray) -> np.ndarray:
        """With a real row standing in for NaN: any basis can be evaluated on it."""
        return np.where(np.isnan(pieces), self.values[self.starts[0], : len(pieces), None, None], pieces)

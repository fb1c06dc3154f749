"""A piece of a recording, which can be joined to the end of the piece before."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from skhocc._runs.clock import Pace
from skhocc._runs.read import check_lengths, read_runs, read_timing, trajectory_codes
from skhocc._runs.runs import Runs
from skhocc._runs.table import Table

CONTEXT = 64  # earlier rows that a piece is cleaned with, besides those that its windows reach back to


@dataclass(frozen=True)
class Rows:
    table: Table
    y: Table | None
    stamps: pd.Index | None  # None where rows are merely counted
    keys: list[pd.Index]  # which together name each row's trajectory

    @classmethod
    def of(cls, table: Table, y: Table | None = None, time: Any = None, trajectory: Any = None) -> "Rows":
        check_lengths(table, y)
        return cls(table, y, *read_timing(table, y, time, trajectory))

    def __len__(self) -> int:
        return len(self.table.values)

    @property
    def arguments(self) -> tuple[Table, Table | None, pd.Index | None, np.ndarray | None]:
        """X, y, time and trajectory for a fit."""
        y = None if self.y is None else _bare(self.y)
        return _bare(self.table), y, self.stamps, trajectory_codes(self.keys)

    def runs(self, pace: Pace, dt: float, unit: str) -> Runs:
        """Read as part of a recording of this pace, whose step is `dt` in the model's `unit`."""
        X, y, time, trajectory = self.arguments
        return read_runs(X, y, time=time, trajectory=trajectory, pace=pace).with_step(dt, unit)

    def then(self, later: "Rows") -> "Rows":
        if len(self) == 0:
            return later
        if self.form != later.form:
            raise ValueError(
                "Every piece of a recording must come in the same form: with or without y, times, and names "
                "of trajectories."
            )
        keys = later.keys
        if later.table.is_list:  # its members are new trajectories
            keys = [keys[0] + self.keys[0].max() + 1, *keys[1:]]
        return Rows(
            _stacked(self.table, later.table),
            None if self.y is None or later.y is None else _stacked(self.y, later.y),
            None if self.stamps is None else self.stamps.append(later.stamps),
            [first.append(second) for first, second in zip(self.keys, keys, strict=True)],
        )

    def tail(self, count: int) -> "Rows":
        """A copy of the last `count` rows of each trajectory."""
        if not self.keys and (self.stamps is None or not self.stamps.hasnans):
            return self.copy(count)
        rows = np.arange(len(self)) if self.stamps is None else np.flatnonzero(self.stamps.notna())
        codes = trajectory_codes(self.keys)
        groups = np.zeros(len(rows), np.intp) if codes is None else codes[rows]
        return self.take(pd.Series(rows).groupby(groups).tail(count * (not self.table.is_list)).to_numpy())

    def copy(self, most: int) -> "Rows":
        """Of the last rows."""
        return self.take(np.arange(max(len(self) - most, 0), len(self)))

    def take(self, rows: np.ndarray) -> "Rows":
        return Rows(
            _with_values(self.table, self.table.values[rows]),
            None if self.y is None else _with_values(self.y, self.y.values[rows]),
            None if self.stamps is None else self.stamps[rows],
            [key[rows] for key in self.keys],
        )

    @property
    def form(self) -> tuple:
        width = None if self.y is None else self.y.values.shape[1]
        return width, self.stamps is None, len(self.keys), self.table.is_list


def fresh(runs: Runs, n_earlier: int, margin: int) -> Runs:
    """Of a piece whose table starts with earlier rows, the windows that end after those."""
    is_earlier = (np.arange(len(runs.values)) if runs.rows is None else runs.rows) < n_earlier
    n_fresh = np.append(0, np.cumsum(np.append(~is_earlier, np.zeros(margin, bool))))
    is_summed = n_fresh[margin + 1 :] == n_fresh[: len(is_earlier)]
    return runs.without(is_summed.__getitem__)


def _with_values(table: Table, values: np.ndarray) -> Table:
    return replace(table, values=values, indexes=[None], lengths=[len(values)])


def _stacked(first: Table, second: Table) -> Table:
    return _with_values(second, np.concatenate([first.values, second.values]))


def _bare(table: Table) -> Table:
    return replace(table, indexes=[None], lengths=[len(table.values)], is_list=False)

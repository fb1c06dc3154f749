"""Where a fit's rows are: in memory, or in the partitions of a Dask collection."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd

from skhocc._runs.clock import Pace
from skhocc._runs.pieces import Rows
from skhocc._runs.runs import Runs
from skhocc._runs.table import is_lazy, read_table

PILOT_PLACES = 8
PILOT_CELLS = 1 << 22
FEWEST_PILOT_ROWS = 1 << 15


@dataclass(frozen=True)
class Source:
    """The arguments of `fit`. A fit is planned on the `pilot`, and then summed over all rows."""

    X: Any
    y: Any = None
    time: Any = None
    trajectory: Any = None

    @property
    def is_lazy(self) -> bool:
        return is_lazy(self.X)

    @cached_property
    def pilot(self) -> tuple[Any, Any, Any, Any]:
        """The arguments themselves; or, of a Dask collection, stretches from all over it."""
        if not self.is_lazy:
            return self.X, self.y, self.time, self.trajectory
        if any(each is not None for each in (self.y, self.time, self.trajectory)):
            raise ValueError(
                "With Dask, use the nested form and pass X alone. Time is a frame's index, or dt; separate "
                "trajectories by a restart of time or a row of NaN."
            )
        return _stretches(self._partitions, self.X.shape[-1] if self.X.ndim > 1 else 1), None, None, None

    def summed(self, pilot: Runs, margin: int, summing: Callable[[Runs, int], Any]) -> Any:
        """Join by their `then` the results of `summing(runs, rows elsewhere)` on each Dask partition.

        A window that spans partitions is counted in the one where it ends, which gets `margin` earlier rows.
        """
        from dask import delayed

        job = delayed(_Job(summing, pilot.pace, pilot.dt, pilot.unit), traverse=False)
        sums, tail = [], None
        for partition in self._partitions:
            sums.append(delayed(_Job.run)(job, tail, partition, len(self._partitions)))
            tail = delayed(_last_rows)(tail, delayed(_ending)(partition, margin), margin)
        while len(sums) > 1:
            sums = [delayed(_joined)(*sums[start : start + 4]) for start in range(0, len(sums), 4)]
        return sums[0].compute()

    @cached_property
    def _partitions(self) -> list[Any]:
        X = self.X.rechunk({1: -1}) if hasattr(self.X, "rechunk") and self.X.ndim == 2 else self.X
        return list(X.to_delayed().flat) if hasattr(X, "rechunk") else X.to_delayed()


@dataclass(frozen=True)
class _Job:
    summing: Callable[[Runs, int], Any]
    pace: Pace
    dt: float
    unit: str

    def run(self, tail: Rows | None, partition: Any, n_partitions: int) -> Any:
        if len(partition) == 0:
            return None
        rows = Rows.of(read_table(partition))
        runs = (rows if tail is None else tail.then(rows)).runs(self.pace, self.dt, self.unit)
        return self.summing(runs, len(rows) * (n_partitions - 1)) if len(runs.starts) else None


def _ending(partition: Any, count: int) -> Rows | None:
    return Rows.of(read_table(partition)).tail(count) if len(partition) else None


def _last_rows(earlier: Rows | None, later: Rows | None, count: int) -> Rows | None:
    if earlier is None or later is None:
        return later if earlier is None else earlier
    return earlier.then(later).tail(count)


def _joined(*sums: Any) -> Any:
    present = [each for each in sums if each is not None]
    return reduce(lambda first, second: first.then(second), present) if present else None


def _stretches(partitions: list[Any], n_columns: int) -> list[Any]:
    """The start of a few groups of neighbouring partitions; the groups grow until they hold enough rows."""
    from dask import compute, delayed

    places = np.array_split(np.arange(len(partitions)), min(PILOT_PLACES, len(partitions)))
    most, size = int(np.clip(PILOT_CELLS // n_columns, FEWEST_PILOT_ROWS, 1 << 19)) // len(places), 1
    while True:
        (stretches,) = compute(
            [delayed(_head)([partitions[each] for each in place[:size]], most) for place in places]
        )
        if size >= len(places[0]) or sum(map(len, stretches)) >= FEWEST_PILOT_ROWS:
            return [stretch for stretch in stretches if len(stretch)]
        size *= 8


def _head(parts: list[Any], n_rows: int) -> Any:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate([part[:n_rows] for part in parts])[:n_rows]
    return pd.concat([part.iloc[:n_rows] for part in parts]).iloc[:n_rows]

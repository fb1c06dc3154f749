"""Where a fit's rows are: in memory, or in the partitions of a Dask collection."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

from skhocc._runs.clock import Pace
from skhocc._runs.outliers import Outliers
from skhocc._runs.partitions import Partitions
from skhocc._runs.pieces import CONTEXT, Rows, fresh
from skhocc._runs.runs import Runs
from skhocc._runs.table import is_lazy, read_table


@dataclass(frozen=True)
class Source:
    """The arguments of `fit`. A fit is planned on the `pilot`, and then summed over all rows."""

    X: Any
    y: Any = None
    time: Any = None
    trajectory: Any = None
    sample_weight: Any = None

    @classmethod
    def of(cls, X: Any, *others: Any) -> "Source":
        """An inner fit may be given its owner's source as X, and then shares the pilot."""
        return X if isinstance(X, cls) else cls(X, *others)

    @property
    def is_lazy(self) -> bool:
        return is_lazy(self.X)

    @cached_property
    def pilot(self) -> tuple[Any, Any, Any, Any]:
        """The arguments themselves; or, of a Dask collection, stretches from all over it."""
        if not self.is_lazy:
            return self.X, self.y, self.time, self.trajectory
        if any(each is not None for each in (self.y, self.time, self.trajectory, self.sample_weight)):
            raise ValueError(
                "With Dask, use the nested form and pass X alone, without sample_weight. Time is a frame's "
                "index, or dt; separate trajectories by a restart of time or a row of NaN."
            )
        return self._partitions.stretches, None, None, None

    def summed(
        self, pilot: Runs, margin: int, prepare: Callable[[Runs], Runs], summing: Callable[[Runs, int], Any]
    ) -> tuple[Any, Outliers]:
        """Join by their `then` the results of `summing(runs, rows elsewhere)` on each prepared partition.

        A window that spans partitions is counted in the one where it ends, which gets `margin` earlier rows.
        """
        from dask import delayed

        job = delayed(_Job(prepare, summing, margin, pilot.pace, pilot.dt, pilot.unit), traverse=False)
        sums, tail, count = [], None, margin + CONTEXT + pilot.delays.longest
        for partition in self._partitions.delayed:
            sums.append(delayed(_Job.run)(job, tail, partition, len(self._partitions.delayed)))
            tail = delayed(_last_rows)(tail, delayed(_ending)(partition, count), count)
        while len(sums) > 1:
            sums = [delayed(_joined)(*sums[start : start + 4]) for start in range(0, len(sums), 4)]
        return sums[0].compute()

    @cached_property
    def _partitions(self) -> Partitions:
        return Partitions(self.X)


@dataclass(frozen=True)
class _Job:
    prepare: Callable[[Runs], Runs]
    summing: Callable[[Runs, int], Any]
    margin: int
    pace: Pace
    dt: float
    unit: str

    def run(self, tail: Rows | None, partition: Any, n_partitions: int) -> tuple[Any, Outliers | None]:
        if len(partition) == 0:
            return None, None
        rows = Rows.of(read_table(partition))
        whole = self.prepare((rows if tail is None else tail.then(rows)).runs(self.pace, self.dt, self.unit))
        runs = fresh(whole, n_earlier := len(whole.table.values) - len(rows), self.margin)
        sums = self.summing(runs, len(rows) * (n_partitions - 1)) if len(runs.starts) else None
        return sums, Outliers.of(whole, n_earlier)


def _ending(partition: Any, count: int) -> Rows | None:
    return Rows.of(read_table(partition)).tail(count) if len(partition) else None


def _last_rows(earlier: Rows | None, later: Rows | None, count: int) -> Rows | None:
    if earlier is None or later is None:
        return later if earlier is None else earlier
    return earlier.then(later).tail(count)


def _joined(*results: tuple) -> tuple:
    kinds = ([each for each in kind if each is not None] for kind in zip(*results, strict=True))
    return tuple(reduce(lambda first, second: first.then(second), kind) if kind else None for kind in kinds)

"""The partitions of a Dask collection, and pilot rows from all over it."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from skhocc._runs.table import read_table

PLACES = 8
PIECES = 4  # of a partition that is too long to take whole
PILOT_CELLS = 1 << 22
FEWEST_ROWS, MOST_ROWS = 1 << 15, 1 << 19


class Partitions:
    """`delayed` holds them in order. Those that the pilot has computed stay in memory, up to a limit."""

    def __init__(self, X: Any) -> None:
        X = X.rechunk({1: -1}) if hasattr(X, "rechunk") and X.ndim == 2 else X
        self.delayed = list(X.to_delayed().flat) if hasattr(X, "rechunk") else X.to_delayed()
        self.n_columns = X.shape[-1] if X.ndim > 1 else 1

    @cached_property
    def stretches(self) -> list[Any]:
        """From a few places, at each of which partitions are read until enough rows are complete."""
        from dask import compute, delayed, persist

        places = np.array_split(np.arange(len(self.delayed)), min(PLACES, len(self.delayed)))
        most = int(np.clip(PILOT_CELLS // self.n_columns, FEWEST_ROWS, MOST_ROWS)) // len(places)
        found: dict[int, tuple[list[Any], bool]] = {}
        done, size, n_complete, room = 0, 1, 0, 4 * PILOT_CELLS // self.n_columns
        while done < len(places[0]) and n_complete < FEWEST_ROWS:
            batch = [int(each) for place in places for each in place[done : done + size]]
            computed = persist(*(self.delayed[each] for each in batch))
            samples = compute(*(delayed(_sampled)(each, most) for each in computed))
            for at, partition, (pieces, n_rows, n_good) in zip(batch, computed, samples, strict=True):
                found[at], n_complete = (pieces, sum(map(len, pieces)) == n_rows), n_complete + n_good
                if n_rows <= room:
                    self.delayed[at], room = partition, room - n_rows
            longest = max(n_rows for _, n_rows, _ in samples)
            done, size = done + size, int(np.clip(most // max(longest, 1), 1, 8 * size))
        return _joined(found)


def _sampled(partition: Any, most: int) -> tuple[list[Any], int, int]:
    """Up to `most` rows in pieces that start at complete ones; the number of all rows, and of those."""
    if len(partition) == 0:
        return [], 0, 0
    rows = getattr(partition, "iloc", partition)
    complete = np.flatnonzero(~np.isnan(read_table(partition).values).any(axis=1))
    if len(complete) == 0:
        return [rows[:PIECES].copy()], len(partition), 0  # enough to tell which column is empty
    if len(partition) <= most:
        return [partition], len(partition), len(complete)
    starts = np.unique(complete[np.arange(PIECES) * len(complete) // PIECES])
    stops = np.minimum(starts + most // PIECES, np.append(starts[1:], len(partition)))
    pieces = [rows[start:stop].copy() for start, stop in zip(starts, stops, strict=True)]
    return pieces, len(partition), int(np.sum(complete.searchsorted(stops) - complete.searchsorted(starts)))


def _joined(found: dict[int, tuple[list[Any], bool]]) -> list[Any]:
    """Neighbouring partitions that were taken whole make one stretch."""
    groups: list[list[Any]] = []
    for at, (pieces, is_whole) in sorted(found.items()):
        if is_whole and at - 1 in found and found[at - 1][1]:
            groups[-1] += pieces
        else:
            groups += [[piece] for piece in pieces] or [[]]
    return [
        np.concatenate(group) if isinstance(group[0], np.ndarray) else pd.concat(group)
        for group in groups
        if group
    ]

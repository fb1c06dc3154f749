"""Stretches of a recording whose sums count as independent draws."""

from dataclasses import dataclass

import numpy as np

from skhocc._runs import Runs

MOST_BLOCKS = 128
FEWEST_BLOCKS = 10
MEMORIES_PER_BLOCK = 6
# With it, the 2 * MOST_BLOCKS edges together keep the measurement noise of one row.
LONGEST_TAPER = 2 * MOST_BLOCKS


@dataclass(frozen=True)
class Blocks:
    """Block `b` is the `length` rows from `starts[b]`; neighbours fade into each other over `taper` rows.

    The measurement noise of a row at an edge enters the sums on both sides with opposite signs. It cancels
    in the total, but sharp blocks would count it as scatter. A taper of `t` rows leaves `1 / t` of that
    variance, and the total as it was.
    """

    starts: np.ndarray
    length: int
    taper: int = 0

    @classmethod
    def covering(
        cls, runs: Runs, most: int = MOST_BLOCKS, memory: int = 0, is_tapered: bool = False, shortest: int = 0
    ) -> "Blocks":
        """All rows of the runs, in no more than about `most` blocks that outlast `memory` rows."""
        n_rows = int(np.sum(runs.reach.stops - runs.reach.starts))
        most = min(most, max(1, n_rows // max(shortest, 1)))
        length = -(-n_rows // min(most, wanted_blocks(n_rows, memory, is_tapered)))
        return cls.of_length(runs, length, taper_for(length) * is_tapered)

    @classmethod
    def of_length(cls, runs: Runs, length: int, taper: int = 0) -> "Blocks":
        starts = np.arange(runs.starts[0] - taper // 2, runs.limits[-1] + taper // 2, length)
        return cls(
            starts[cls(starts - taper // 2, length + taper).counts(runs.reach, 0, 0) > 0], length, taper
        )

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def n_rows(self) -> int:
        return len(self) * self.length

    @property
    def overlap(self) -> float:
        return self.taper / self.length

    def weights(self, positions: np.ndarray) -> np.ndarray:
        """Of the rows at these distances from a tapered block's start."""
        return np.minimum(np.minimum(positions + 0.5, self.length - 0.5 - positions) / self.taper + 0.5, 1)

    def thinned(self, n_rows: int) -> "Blocks":
        """The start of each block, about `n_rows` in all."""
        length = -(-n_rows // len(self))
        return (
            self
            if 2 * length > self.length
            else Blocks(self.starts, length, min(self.taper, taper_for(length)))
        )

    def counts(self, runs: Runs, before: int, after: int) -> np.ndarray:
        """How many rows of each block have these margins."""
        first, stop = runs.spans(before, after)
        if len(first) == 1:
            return np.maximum(np.minimum(self.starts + self.length, stop) - np.maximum(self.starts, first), 0)
        passed = np.append(0, np.cumsum(stop - first))
        ends = np.stack([self.starts, self.starts + self.length])
        run = np.maximum(np.searchsorted(first, ends, side="right") - 1, 0)
        below = passed[run] + np.clip(ends - first[run], 0, (stop - first)[run])
        return below[1] - below[0]


def wanted_blocks(n_rows: int, memory: int = 0, is_tapered: bool = False) -> int:
    """Blocks grow in both number and length as the root of the rows.

    The edges of `B` tapered ones keep `2 B^2 / n` rows' measurement noise, which falls with the rows if
    their number grows as the cube root. They also reach twice as far as their length.
    """
    root, shortest = np.sqrt(n_rows), MEMORIES_PER_BLOCK * memory // (1 + is_tapered)
    wanted = min(MOST_BLOCKS, int(2 * (np.cbrt(n_rows) if is_tapered else root)), n_rows // max(shortest, 1))
    return max(wanted, min(FEWEST_BLOCKS, int(2 * root)))


def taper_for(length: int) -> int:
    return min(length, LONGEST_TAPER) // 2 * 2


def affordable_blocks(n_coefficients: int, cells: int) -> int:
    """How many blocks' influence on the coefficients fits in `cells` numbers."""
    return int(np.clip(cells // n_coefficients, FEWEST_BLOCKS, MOST_BLOCKS))

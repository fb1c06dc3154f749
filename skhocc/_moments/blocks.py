"""Stretches of a recording whose sums count as independent draws."""

from dataclasses import dataclass

import numpy as np

from skhocc._runs import Runs

MOST_BLOCKS = 128
FEWEST_BLOCKS = 10


@dataclass(frozen=True)
class Blocks:
    """Block `b` is the `length` rows from `starts[b]`."""

    starts: np.ndarray
    length: int

    @classmethod
    def covering(cls, runs: Runs, most: int = MOST_BLOCKS) -> "Blocks":
        """All rows of the runs, in no more than about `most` blocks."""
        n_rows = int(np.sum(runs.stops - runs.starts))
        return cls.of_length(runs, -(-n_rows // min(most, wanted_blocks(n_rows))))

    @classmethod
    def of_length(cls, runs: Runs, length: int) -> "Blocks":
        grid = cls(np.arange(runs.starts[0], runs.stops[-1], length), length)
        return cls(grid.starts[grid.counts(runs, 0, 0) > 0], length)

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def n_rows(self) -> int:
        return len(self) * self.length

    def thinned(self, n_rows: int) -> "Blocks":
        """The start of each block, about `n_rows` in all: a pilot sample from all over the recording."""
        length = -(-n_rows // len(self))
        return self if 2 * length > self.length else Blocks(self.starts, length)

    def counts(self, runs: Runs, before: int, after: int) -> np.ndarray:
        """How many rows of each block have these margins."""
        first, stop = runs.spans(before, after)
        if len(first) == 1:
            return np.maximum(np.minimum(self.starts + self.length, stop) - np.maximum(self.starts, first), 0)
        passed = np.append(0, np.cumsum(stop - first))
        ends = np.stack([self.starts, self.starts + self.length])
        run = np.maximum(np.searchsorted(runs.starts, ends, side="right") - 1, 0)
        below = passed[run] + np.clip(ends - first[run], 0, (stop - first)[run])
        return below[1] - below[0]

    def outlasting(self, memory: int) -> int:
        """How many neighbours to join so that a block is much longer than `memory` rows, if enough remain."""
        return max(1, min(-(-6 * memory // self.length), len(self) // FEWEST_BLOCKS))


def wanted_blocks(n_rows: int) -> int:
    """Blocks grow in both number and length as the root of the rows."""
    return min(MOST_BLOCKS, int(2 * np.sqrt(n_rows)))


def affordable_blocks(n_coefficients: int, cells: int) -> int:
    """How many blocks' influence on the coefficients fits in `cells` numbers."""
    return int(np.clip(cells // n_coefficients, FEWEST_BLOCKS, MOST_BLOCKS))


def joined(per_block: np.ndarray, size: int) -> np.ndarray:
    """Sums over each `size` neighbouring blocks."""
    return per_block if size == 1 else np.add.reduceat(per_block, np.arange(0, len(per_block), size))

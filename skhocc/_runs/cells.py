"""What is known of each cell of a recording whose gaps were bridged."""

from dataclasses import dataclass
from enum import IntEnum
from tempfile import TemporaryFile

import numpy as np
from numpy.typing import DTypeLike

MOST_HELD_BYTES = 1 << 25


class Mark(IntEnum):
    GOOD = 0
    MISSING = 1
    CODE = 2
    SPIKE = 3
    BURST = 4
    STUCK = 5
    CLIPPED = 6
    GIVEN = 7
    # Clipped, where noise decides which cells are. Leaving those out would select the noise.
    CENSORED = 8


@dataclass(frozen=True)
class Cells:
    """Arrays are `(n_rows, n_columns)`. A bridge is the straight line from one good cell to the next."""

    marks: np.ndarray
    ages: np.ndarray  # the rows since the start of a cell's bridge; zero for a good cell
    spans: np.ndarray  # the steps of the bridge that the step from a cell is part of; one between good cells
    oldest: np.ndarray  # each row's greatest age
    longest: np.ndarray  # each column's longest span
    usual: int  # the span that few steps exceed in any column
    sources: tuple[int, ...] | None = None  # the columns whose velocities a given y holds

    def are_beyond(self, longest: int, rows: slice) -> np.ndarray:
        """Which of these rows lie on a longer bridge."""
        return np.any((self.spans[rows] > longest) & (self.ages[rows] > 0), axis=1)

    def of_sources(self) -> "Cells":
        marks, ages, spans = (each[:, self.sources] for each in (self.marks, self.ages, self.spans))
        return Cells(marks, ages, spans, self.oldest, np.full(marks.shape[1], self.longest.max()), self.usual)


def spare(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Zeros, column by column. Many lie in a temporary file, so that memory does not grow with the rows."""
    if np.prod(shape) * np.dtype(dtype).itemsize <= MOST_HELD_BYTES:
        return np.zeros(shape, dtype, order="F")
    with TemporaryFile() as file:
        return np.asarray(np.memmap(file, np.dtype(dtype), "w+", shape=shape, order="F"))

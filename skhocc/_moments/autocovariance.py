"""Products of a series with its own past, summed over bands of distance."""

from itertools import pairwise
from typing import Protocol

import numpy as np

from skhocc._moments.blocks import Blocks
from skhocc._moments.sweep import Reader, visit
from skhocc._runs import Runs, Window


class Series(Reader, Protocol):
    """Some numbers for each row."""

    def __len__(self) -> int: ...

    def weighted(self, window: Window) -> np.ndarray:
        """`(len(self), pieces, length)`; zero at the rows that have no weight."""


def band_ends(distance: int) -> np.ndarray:
    """The last distance in each band: 0 to 4 on their own, then bands that double until past `distance`."""
    return np.append(np.arange(5), 2 ** np.arange(3, max(distance - 1, 1).bit_length() + 1))


def sum_lagged_products(
    runs: Runs, series: Series, blocks: Blocks, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each block's sums, `(n_blocks, n_bands, len(series))`, and the rows in each, `(n_blocks, n_bands)`."""
    overlap, products = int(ends[-1]), np.zeros((len(blocks), len(ends), len(series)))

    def add(chunk: slice, window: Window) -> None:
        values = series.weighted(window)
        now, moving_sums, width = values[..., overlap:], values, 1
        age = None if window.weights is None else _rows_since_break(window.weights)[:, overlap:]
        for band, (near, far) in enumerate(pairwise([-1, *ends.tolist()])):
            while width < far - near:
                moving_sums, width = moving_sums[..., :-width] + moving_sums[..., width:], 2 * width
            earlier = moving_sums[..., overlap - far :][..., : now.shape[-1]]
            products[chunk, band] += np.vecdot(now if age is None else now * (age > far), earlier).T

    visit(runs, series, blocks, add, overlap)
    return products, np.transpose([blocks.counts(runs, far, series.after) for far in ends.tolist()])


def _rows_since_break(weights: np.ndarray) -> np.ndarray:
    positions = np.arange(weights.shape[1])
    return positions - np.maximum.accumulate(np.where(weights == 0, positions, -1), axis=1)

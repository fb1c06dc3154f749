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

    def gaps(self, window: Window) -> np.ndarray | None:
        """Which of those entries count as one with the next."""


def band_ends(distance: int) -> np.ndarray:
    """The last distance in each band: 0 to 4 on their own, then bands that double until past `distance`."""
    return np.append(np.arange(5), 2 ** np.arange(3, max(distance - 1, 1).bit_length() + 1))


def sum_lagged_products(
    runs: Runs, series: Series, blocks: Blocks, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each block's sums, `(n_blocks, n_bands, len(series))`, and the rows in each, `(n_blocks, n_bands)`."""
    overlap, products = int(ends[-1]), np.zeros((len(blocks), len(ends), len(series)))

    found = np.zeros_like(products) if runs.has_bridges else None

    def add(chunk: slice, window: Window) -> None:
        values, weights = series.weighted(window), window.weights
        if found is not None:
            values, weights = _closed_up(values, weights, series.gaps(window))
        now, moving_sums, width = values[..., overlap:], values, 1
        age = None if weights is None else _rows_since_break(weights)[..., overlap:]
        for band, (near, far) in enumerate(pairwise([-1, *ends.tolist()])):
            while width < far - near:
                moving_sums, width = moving_sums[..., :-width] + moving_sums[..., width:], 2 * width
            earlier = moving_sums[..., overlap - far :][..., : now.shape[-1]]
            products[chunk, band] += np.vecdot(now if age is None else now * (age > far), earlier).T
            if found is not None and age is not None:
                found[chunk, band] += np.sum(age > far, axis=-1).T

    visit(runs, series, blocks, add, overlap)
    counts = np.transpose([blocks.counts(runs, far, series.after) for far in ends.tolist()])
    if found is not None:  # the same means and scatter, as if each series had all those rows
        means = products.sum(axis=0) / np.maximum(found.sum(axis=0), 1)
        scale = counts.sum(axis=0)[:, None] / np.maximum(found.sum(axis=0), 1)
        products = counts[..., None] * means + (products - found * means) * scale
    return products, counts


def _closed_up(
    values: np.ndarray, weights: np.ndarray | None, gaps: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each series on its own samples: the entries of a gap are summed, and the later ones move up."""
    is_used = np.broadcast_to(True if weights is None else weights > 0, values.shape)
    gaps = is_used & (False if gaps is None else gaps)
    order = np.argsort(gaps, axis=-1, kind="stable")
    sums, is_kept = (np.take_along_axis(each, order, -1) for each in (np.cumsum(values, -1), is_used & ~gaps))
    return np.diff(sums, prepend=0) * is_kept, is_kept


def _rows_since_break(weights: np.ndarray) -> np.ndarray:
    positions = np.arange(weights.shape[-1])
    return positions - np.maximum.accumulate(np.where(weights == 0, positions, -1), axis=-1)

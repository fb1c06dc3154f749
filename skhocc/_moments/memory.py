"""The autocovariance of a fit's residuals, which tells what kind of noise the data has."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from skhocc._moments.blocks import Blocks
from skhocc._moments.drift import DriftEquation
from skhocc._moments.equation import Sides, residuals, visit
from skhocc._runs import Runs


@dataclass(frozen=True)
class Memory:
    """Products of residuals, summed over bands of distance that double in width after the first four.

    Band `j` holds the distances from `edges[j] + 1` to `edges[j + 1]`; distance 1 is from one residual to the
    first that shares no step with it.
    """

    edges: np.ndarray
    squares: np.ndarray  # (n_equations,): the residuals' mean square
    products: np.ndarray  # (n_blocks, n_bands, n_equations)
    counts: np.ndarray  # (n_blocks, n_bands): the rows in each sum
    duration: float  # the time that one residual covers
    n_rows: int

    @cached_property
    def covariance(self) -> np.ndarray:
        """Each band's sum of autocovariances, `(n_bands, n_equations)`."""
        return self.products.sum(axis=0) / self._totals

    @cached_property
    def influence(self) -> np.ndarray:
        """Each block's influence on `covariance`."""
        return (self.products - self.counts[..., None] * self.covariance) / self._totals

    @property
    def correlation(self) -> np.ndarray:
        """Each band's mean autocorrelation."""
        return self.covariance / np.diff(self.edges)[:, None] / np.maximum(self.squares, np.finfo(float).tiny)

    def measurement_noise(self) -> np.ndarray:
        """The variance of white measurement noise in each node, or zero where it is not evident.

        It enters two successive differences with opposite signs, so it is what the covariance at distance 1
        lacks against the trend of the next two.
        """
        # Extrapolation is noisy, so it is used only where the covariance has a trend to follow.
        has_trend = self.covariance[1] > 3 * np.linalg.norm(self.influence[:, 1], axis=0)
        weights = np.where(has_trend, [[-1], [2], [-1]], [[-1], [0], [0]])
        deficit = np.sum(weights * self.covariance[:3], axis=0)
        error = np.linalg.norm(np.sum(weights * self.influence[:, :3], axis=1), axis=0)
        return np.where(deficit > 3 * error, np.minimum(deficit, self.squares / 2), 0.0) * self.duration**2

    @property
    def _totals(self) -> np.ndarray:
        return np.maximum(self.counts.sum(axis=0), 1)[:, None]


def residual_memory(
    runs: Runs, equation: DriftEquation, blocks: Blocks, coef: np.ndarray, reach: int
) -> Memory:
    """The memory of the residuals of `coef`, out to a distance of `reach` or a little more."""
    edges = [0, 1, 2, 3, 4]
    while edges[-1] < reach:
        edges.append(2 * edges[-1])
    overlap, working_coef = edges[-1] + equation.span - 1, equation.terms.to_working(coef)
    products = np.zeros((len(blocks), len(edges) - 1, len(coef)))
    squares = np.zeros((len(blocks), len(coef)))

    def add(chunk: slice, sides: Sides) -> None:
        rest = residuals(equation, sides, working_coef)
        now, window_sums, width = rest[..., overlap:], rest, 1
        squares[chunk] += np.vecdot(now, now).T
        age = None if sides.weights is None else _rows_since_break(sides.weights)[:, overlap:]
        for band, (near, far) in enumerate(pairwise(edges)):
            while width < far - near:
                window_sums, width = window_sums[..., :-width] + window_sums[..., width:], 2 * width
            earlier = window_sums[..., edges[-1] - far :][..., : now.shape[-1]]
            later = now if age is None else now * (age >= far + equation.span)
            products[chunk, band] += np.vecdot(later, earlier).T

    visit(runs, equation, blocks, add, overlap)
    counts = [
        blocks.counts(runs, equation.before + equation.span - 1 + far, equation.after) for far in edges[1:]
    ]
    n_rows = max(1, blocks.counts(runs, equation.before, equation.after).sum())
    return Memory(
        np.array(edges),
        squares.sum(axis=0) / n_rows,
        products,
        np.transpose(counts),
        equation.span * equation.dt,
        int(n_rows),
    )


def _rows_since_break(weights: np.ndarray) -> np.ndarray:
    positions = np.arange(weights.shape[1])
    return positions - np.maximum.accumulate(np.where(weights == 0, positions, -1), axis=1)

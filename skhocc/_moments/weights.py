"""Row weights that follow the noise: for each equation, a curve along one combination of its terms."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

GAIN = 1.25  # the least fall of the variance, in the typical equation, that is worth a matrix for each
MOST_TERMS = 4  # in one equation's index
HEAVIEST = 1e4  # a weight, over the lightest
EVEN = 3.3  # the kurtosis of residuals below which no weights would gain that much


@dataclass(frozen=True, eq=False)
class Weights:
    """They are taken at the correlators' row, where they cannot share a residual's noise."""

    coef: np.ndarray  # of each equation's index, by place
    knots: np.ndarray  # (n_equations, n_bins)
    values: np.ndarray  # at the knots; their mean over the rows is one
    gain: float  # of the typical equation's variance

    def __call__(self, index: np.ndarray) -> np.ndarray:
        return np.array([np.interp(*each) for each in zip(index, self.knots, self.values, strict=True)])

    def of_equation(self, equation: int, n_places: int) -> "Weights":
        return Weights(
            self.coef[[equation], :n_places], self.knots[[equation]], self.values[[equation]], self.gain
        )

    @classmethod
    def of(
        cls, terms: Callable[[int], np.ndarray], allowed: np.ndarray, residuals: np.ndarray
    ) -> "Weights | None":
        """From each equation's `terms`, `(n_places, n_rows)`; None if no noise follows those `allowed`."""
        n_bins = max(round(np.sqrt(residuals.shape[1]) / 3), 2)
        coef, knots = np.zeros(allowed.shape), np.tile(np.arange(n_bins, dtype=float), (len(allowed), 1))
        levels = np.ones_like(knots)
        for equation, sizes in enumerate(np.abs(residuals)):
            places = np.flatnonzero(allowed[equation])
            values = terms(equation)[places]
            coef[equation, places] = _index(values, sizes, n_bins)
            if coef[equation].any():
                knots[equation], levels[equation] = _binned(coef[equation, places] @ values, sizes, n_bins)
        weights = levels**-2.0
        gains = weights.mean(axis=1) * (1 / weights).mean(axis=1)
        weights /= weights.mean(axis=1, keepdims=True)
        return cls(coef, knots, weights, float(np.exp(np.log(gains).mean()))) if coef.any() else None


def may_be_uneven(residuals: np.ndarray) -> bool:
    """A glance that spares most recordings the rest."""
    squares = residuals**2
    return bool(np.mean(np.mean(squares**2, axis=1) / (squares.mean(axis=1) ** 2 + 1e-300)) > EVEN)


def _index(values: np.ndarray, sizes: np.ndarray, n_bins: int) -> np.ndarray:
    """A fit of the residuals' `sizes`, on as many terms as are worth their price in Laplace's likelihood."""
    centred = values - values.mean(axis=1, keepdims=True)
    norms = np.linalg.norm(centred, axis=1)
    norms[norms <= 1e-10 * np.linalg.norm(values, axis=1)] = np.inf
    coef, taken, rest = np.zeros(len(values)), list[int](), sizes - sizes.mean()
    if not (np.isfinite(norms).any() and sizes.any()):
        return coef
    unit, price = centred / norms[:, None], np.log(len(sizes)) + 2 * np.log(len(values))
    cost = 2 * len(sizes) * np.log(sizes.mean()) - n_bins * np.var(sizes / sizes.mean())
    for _ in range(MOST_TERMS):
        taken.append(int(np.argmax(np.abs(unit @ rest))))
        trial = np.linalg.lstsq(unit[taken].T, sizes)[0]
        rest = sizes - sizes.mean() - (index := trial @ unit[taken])
        knots, levels = _binned(index, sizes, n_bins)
        earlier, cost = cost, 2 * len(sizes) * np.log(levels).mean()
        if not earlier - cost > price * np.var(sizes / np.interp(index, knots, levels)):
            break
        coef[taken] = trial / norms[taken]
    return coef


def _binned(index: np.ndarray, sizes: np.ndarray, n_bins: int) -> tuple[np.ndarray, np.ndarray]:
    """The median index and the mean size in bins of equally many rows. Rows with one index share theirs."""
    ordered, kinds, counts = np.unique(index, return_inverse=True, return_counts=True)
    sizes, edges = (
        np.repeat(np.bincount(kinds, sizes) / counts, counts),
        np.arange(n_bins + 1) * len(index) // n_bins,
    )
    levels = np.add.reduceat(sizes, edges[:-1]) / np.diff(edges)
    knots = np.repeat(ordered, counts)[(edges[1:] + edges[:-1]) // 2]
    return knots, np.maximum(levels, levels.max() / np.sqrt(HEAVIEST))

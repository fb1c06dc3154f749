"""Row weights that follow the noise: for each equation, a curve along one combination of its terms."""

import math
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

    coef: np.ndarray | None  # of each equation's index, by place; None where that is its node's phase
    knots: np.ndarray  # (n_equations, n_bins)
    levels: np.ndarray  # the noise's size at the knots, scaled so that the weights have a mean of about one
    gain: float  # of the typical equation's variance

    def __call__(self, index: np.ndarray) -> np.ndarray:
        levels = np.array([np.interp(*each) for each in zip(index, self.knots, self.levels, strict=True)])
        return 1 / (levels * levels)

    @classmethod
    def of_terms(
        cls, terms: Callable[[int], np.ndarray], support: np.ndarray, residuals: np.ndarray
    ) -> "Weights":
        """From each equation's `terms`, `(n_places, n_rows)`."""
        coef, indices = np.zeros(support.shape), np.zeros(residuals.shape)
        for equation, (used, sizes) in enumerate(zip(support, np.abs(residuals), strict=True)):
            values = terms(equation)[used]
            coef[equation, used] = _index(values, sizes)
            indices[equation] = coef[equation, used] @ values
        return cls._along(coef, indices, residuals)

    @classmethod
    def of_phases(cls, phases: np.ndarray, residuals: np.ndarray) -> "Weights":
        phases = phases % math.tau
        follows = [
            _index(each[None], sizes).any() for each, sizes in zip(phases, np.abs(residuals), strict=True)
        ]
        return cls._along(None, phases * np.array(follows)[:, None], residuals)

    @classmethod
    def _along(cls, coef: np.ndarray | None, indices: np.ndarray, residuals: np.ndarray) -> "Weights":
        knots, levels = map(np.array, zip(*map(_binned, indices, np.abs(residuals)), strict=True))
        levels = np.where(levels > 0, levels, 1)
        scale = np.sqrt(np.mean(levels**-2.0, axis=1, keepdims=True))
        gain = float(np.exp(np.log(np.mean((levels * scale) ** 2, axis=1)).mean()))
        if coef is not None:  # the index is a fit of the noise's size, which goes on rising beyond the bins
            far = 1e6 * levels[:, -1:]
            knots, levels = (np.hstack([each, each[:, -1:] + far]) for each in (knots, levels))
        return cls(coef, knots, levels * scale, gain)


def may_be_uneven(residuals: np.ndarray) -> bool:
    """A glance that spares most recordings the rest."""
    squares = residuals**2
    return bool(np.mean(np.mean(squares**2, axis=1) / (squares.mean(axis=1) ** 2 + 1e-300)) > EVEN)


def _index(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """A fit of the residuals' `sizes`, on as many terms as are worth their price in Laplace's likelihood."""
    centred = values - values.mean(axis=1, keepdims=True)
    norms = np.linalg.norm(centred, axis=1)
    norms[norms <= 1e-10 * np.linalg.norm(values, axis=1)] = np.inf
    coef, taken, rest = np.zeros(len(values)), list[int](), sizes - sizes.mean()
    if not (np.isfinite(norms).any() and sizes.any()):
        return coef
    unit, price = centred / norms[:, None], np.log(len(sizes)) + 2 * np.log(len(values))
    cost = 2 * len(sizes) * np.log(sizes.mean()) - _n_bins(sizes) * np.var(sizes / sizes.mean())
    for _ in range(MOST_TERMS):
        taken.append(int(np.argmax(np.abs(unit @ rest))))
        trial = np.linalg.lstsq(unit[taken].T, sizes)[0]
        rest = sizes - sizes.mean() - (index := trial @ unit[taken])
        knots, levels = _binned(index, sizes)
        earlier, cost = cost, 2 * len(sizes) * np.log(levels).mean()
        if not earlier - cost > price * np.var(sizes / np.interp(index, knots, levels)):
            break
        coef[taken] = trial / norms[taken]
    return coef


def _binned(index: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The median index and the mean size in bins of equally many rows. Rows with one index share theirs."""
    n_bins = _n_bins(sizes)
    ordered, kinds, counts = np.unique(index, return_inverse=True, return_counts=True)
    sizes, edges = (
        np.repeat(np.bincount(kinds, sizes) / counts, counts),
        np.arange(n_bins + 1) * len(index) // n_bins,
    )
    levels = np.add.reduceat(sizes, edges[:-1]) / np.diff(edges)
    knots = np.repeat(ordered, counts)[(edges[1:] + edges[:-1]) // 2]
    return knots, np.maximum(levels, levels.max() / np.sqrt(HEAVIEST))


def _n_bins(sizes: np.ndarray) -> int:
    return max(round(math.sqrt(len(sizes)) / 3), 2)

"""Eq. 11 for many oscillators, without summing each one's matrix over all rows.

The matrices change slowly from row to row, so thinned rows give them nearly right. They steer an iteration on
the shared products, which reaches the solution of all rows, and they carry each block's sums to error bars.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from skhocc._inference import Fit, System
from skhocc._inference.fit import fit_residuals
from skhocc._model.equation import DriftEquation
from skhocc._model.phase.products import (
    ResidualEquation,
    by_place,
    sources_by_place,
    waves_of,
    weighted_residuals,
)
from skhocc._moments import Blocks, Bordered, Moments, sweep
from skhocc._runs import Runs

THINNED_ROWS = 1 << 13
ROWS_PER_TERM = 8
TOLERANCE = 1e-3  # of the last step, relative to the harmonics; about a tenth of that step remains
ROUNDING = 1e-7  # of the frequency
MOST_PASSES = 25
WORST_CONDITION = 1e4  # that single precision can bear


class NotConvergedError(Exception):
    """The terms are too nearly collinear for matrices from thinned rows, in single precision."""


@dataclass(frozen=True)
class Inverses(Bordered):
    """Each equation's whole matrix, kept only as its inverse in `corner`, and in single precision."""

    @classmethod
    def of(cls, inverses: np.ndarray) -> "Inverses":
        none = np.empty((len(inverses), 0, inverses.shape[1]))
        return cls(np.empty((0, 0)), none, none.mT, inverses)

    def of_equation(self, equation: int) -> np.ndarray:
        return np.linalg.inv(self.corner[equation].astype(float))

    def columns(self, equation: int, places: np.ndarray) -> np.ndarray:
        inverse = self.corner[equation]
        return linalg.solve(inverse, np.eye(len(inverse), dtype=inverse.dtype)[:, places]).astype(float)

    def __matmul__(self, vectors: np.ndarray) -> np.ndarray:
        product = np.empty(vectors.shape)
        for equation, inverse in enumerate(self.corner):
            product[..., equation, :] = np.linalg.solve(inverse.astype(float), vectors[..., equation, :].T).T
        return product

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        solution = np.empty(vectors.shape)
        for equation, inverse in enumerate(self.corner):
            solution[..., equation, :] = vectors[..., equation, :] @ inverse.astype(float).T
        return solution


@dataclass(frozen=True)
class Iterate:
    """A solution, with the matrices that led to it and each block's sum of correlator times residual."""

    coef: np.ndarray
    matrices: Inverses
    residuals: np.ndarray
    counts: np.ndarray
    overlap: float  # of the blocks

    def as_fit(self, equation: DriftEquation) -> Fit:
        total = Moments(self.matrices, self.matrices @ self.coef)
        return fit_residuals(
            System(equation.terms, total, np.ones(self.coef.shape, bool)),
            self.residuals,
            self.counts,
            overlap=self.overlap,
        )


def iterate(runs: Runs, equation: DriftEquation, blocks: Blocks) -> Iterate:
    """Anderson's method, for each equation: the next guess mixes the earlier ones to leave the least step."""
    coef = np.zeros(equation.terms.design.index.shape)
    coef[:, 0] = np.sum(runs.values[runs.stops - 1] - runs.values[runs.starts], axis=0) / (
        runs.count(0, 1) * runs.dt
    )
    matrices = _thinned_inverses(runs, ResidualEquation.of(equation, coef))
    guesses, steps = [], []
    for _ in range(MOST_PASSES):
        residuals = residual_sums(runs, ResidualEquation.of(equation, coef), blocks)
        step = matrices.solve(residuals.sum(axis=0))
        allowed = TOLERANCE * np.linalg.norm(coef[:, 1:], axis=1) + ROUNDING * np.abs(coef[:, 0])
        if np.all(np.linalg.norm(step, axis=1) <= allowed):
            return Iterate(
                coef + step,
                matrices,
                residuals,
                blocks.counts(runs, equation.before, equation.after),
                blocks.overlap,
            )
        guesses.append(coef + step)
        steps.append(step)
        changes = np.stack(steps, axis=-1) - step[..., None]
        shares = np.linalg.pinv(changes, 1e-10) @ step[..., None]
        coef = guesses[-1] - ((np.stack(guesses, axis=-1) - guesses[-1][..., None]) @ shares)[..., 0]
    raise NotConvergedError


def residual_sums(runs: Runs, residuals: ResidualEquation, blocks: Blocks) -> np.ndarray:
    """Each block's sum of correlator times residual, by place."""
    sums = np.zeros((len(blocks), *residuals.coupling.coef.shape))
    for chunk, window in sweep(runs, residuals, blocks):
        sides = residuals.sides(window)
        rest, waves = weighted_residuals(sides), sides.correlators
        left = waves[:, :-1].conj()
        left *= rest
        sums[chunk, :, 0] += rest.sum(axis=-1, dtype=float).T
        for piece, total in enumerate(sums[chunk]):
            total[:, 1:] += by_place(left[:, :, piece] @ waves[:, :, piece].mT)
    return sums


def _thinned_inverses(runs: Runs, equation: ResidualEquation) -> Inverses:
    (n_nodes, size), order = equation.coupling.coef.shape, equation.coupling.order
    rows = runs.spread_rows(max(THINNED_ROWS, ROWS_PER_TERM * size), equation.before, equation.after)
    # Smoothed rows lie further from their correlators, by half the smoothing.
    first, rows = rows - equation.before, rows + equation.smoothing // 2
    window = runs.window(rows, 1, 0, equation.step.span)
    # The rule's weight on each row of a span is its mean of a value that is 1 at that row alone.
    ones = np.broadcast_to(
        np.eye(equation.step.span + 1)[:, None], (equation.step.span + 1, *window.values.shape[1:])
    )
    weights = np.empty((*ones.shape[:2], 1))
    equation.step.mean(window, ones, np.asarray, weights)
    if window.steps is not None:
        weights *= window.steps[:, : equation.step.span].mean(axis=1, keepdims=True) / runs.dt
    weights = (weights * runs.count(equation.before, equation.after) / len(rows)).astype(np.float32)
    earlier, *later = (
        np.ascontiguousarray(waves_of(runs.values[each].T, order).T)
        for each in (first, *(rows + offset for offset in range(equation.step.span + 1)))
    )
    inverses, own = np.empty((n_nodes, size, size), np.float32), np.ones((n_nodes, len(rows)))
    if equation.weights:
        own = equation.weights(runs.values[first].T % math.tau)
    own = (own if runs.importance is None else own * runs.importance[first]).astype(np.float32)
    for target, sources in enumerate(sources_by_place(n_nodes)):
        terms = sum(_terms(waves, target, weight) for waves, weight in zip(later, weights, strict=True))
        matrix = _terms(earlier, target, own[target, :, None]).T @ terms
        inverses[target] = _inverse(matrix, sources, order)
    return Inverses.of(inverses)


def _terms(waves: np.ndarray, target: int, weight: np.ndarray) -> np.ndarray:
    """From `(n_rows, n_nodes + 1, order)` to the weighted cosine and sine of each angle with the target's."""
    flat = waves.reshape(len(waves), -1) * np.tile(weight * waves[:, target].conj(), waves.shape[1])
    return flat.view(np.float32)


def _inverse(matrix: np.ndarray, sources: np.ndarray, order: int) -> np.ndarray:
    """From the order of `_terms` to that of the places; the target's angle with itself gives the constant."""
    (target,) = np.setdiff1d(np.arange(len(sources)), sources)
    cells = np.arange(len(matrix)).reshape(-1, order, 2)
    places = np.append(cells[target, 0, 0], cells[sources, :, ::-1])
    signs = np.ones(len(places))
    signs[1 : 2 * order : 2] = -1
    matrix = matrix[np.ix_(places, places)] * np.outer(signs, signs)
    try:
        inverse = np.linalg.inv(matrix)
    except np.linalg.LinAlgError:
        raise NotConvergedError from None
    if np.abs(inverse).max() * matrix[0, 0] > WORST_CONDITION:
        raise NotConvergedError
    return inverse

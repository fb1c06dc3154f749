"""Which pairs need more than a function of their phase difference."""

from dataclasses import replace

import numpy as np

from skhocc._edges import discoveries
from skhocc._inference.estimate import degrees_of_freedom, ratio
from skhocc._model.equation import DriftEquation
from skhocc._model.phase.products import ResidualEquation, weighted_residuals
from skhocc._model.phase.significance import harmonic_weights
from skhocc._moments import Blocks, sweep
from skhocc._runs import Runs
from skhocc.basis._phase import harmonics

FALSE_DISCOVERIES = 0.005
SCREENED_CELLS = 1 << 26  # rows times pairs
FEWEST_ROWS = 1 << 14


def needs_pairwise(runs: Runs, equation: DriftEquation, coef: np.ndarray, blocks: Blocks) -> np.ndarray:
    """A symmetric mask of the pairs where the residuals of the difference fit follow an `m:n` angle.

    Each block gives a complex sum of residual times wave. Chance points those every way; a coupling
    lines them up.
    """
    residuals, n_nodes = ResidualEquation.of(equation, coef), len(coef)
    angles = np.array([(m, n) for m, n in harmonics(residuals.coupling.order, True) if m != n])
    blocks = blocks.thinned(max(SCREENED_CELLS // n_nodes**2, FEWEST_ROWS))
    counts = blocks.counts(runs, residuals.before, residuals.after)
    if np.count_nonzero(counts) < 3:
        return np.zeros((n_nodes, n_nodes), bool)
    total, squares = (
        np.zeros((len(angles), n_nodes, n_nodes), complex),
        np.zeros((len(angles), n_nodes, n_nodes)),
    )
    for block in range(len(blocks)):
        sums = _wave_sums(runs, residuals, replace(blocks, starts=blocks.starts[block : block + 1]), angles)
        total += sums
        squares += np.abs(sums) ** 2
    # For circular normal sums, their alignment has a beta distribution.
    dof = degrees_of_freedom(counts)
    alignment = np.minimum(ratio(np.abs(total) ** 2, squares) / (dof + 1), 1)
    p_value = np.min((1 - alignment) ** dof / harmonic_weights(angles)[:, None, None], axis=0, initial=1)
    # An oscillator that is a perfect clock leaves only rounding, which need not look like chance.
    is_clock = np.sqrt(squares.max(axis=(0, 2))) < 1e-6 * np.abs(coef[:, 0]) * blocks.length
    p_value[is_clock] = 1
    np.fill_diagonal(p_value, np.nan)
    found = discoveries(p_value, FALSE_DISCOVERIES)
    return found | found.T


def _wave_sums(runs: Runs, residuals: ResidualEquation, block: Blocks, angles: np.ndarray) -> np.ndarray:
    """Of the target's residual times `exp(i (m source - n target))`, `[angle, target, source]`."""
    n_nodes = runs.values.shape[1]
    sums = np.zeros((len(angles), n_nodes, n_nodes), complex)
    for _, window in sweep(runs, residuals, block):
        sides = residuals.sides(window)
        rest, waves = weighted_residuals(sides)[:, 0], sides.correlators[:, :-1, 0]
        for n in np.unique(angles[:, 1]):
            left = rest * (waves[n - 1].conj() if n > 0 else waves[-n - 1] if n < 0 else np.complex64(1))
            for angle in np.flatnonzero(angles[:, 1] == n):
                sums[angle] += left @ waves[angles[angle, 0] - 1].T
    return sums

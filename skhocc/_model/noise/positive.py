"""The best Q among those that are positive at the recorded states."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from skhocc._inference import Fit, Solution
from skhocc._inference.constrained import covariance_roots
from skhocc._inference.constraints import Constraints
from skhocc._runs import Runs
from skhocc._runs.table import row_slices

FLOOR = 0.25  # of its standard error: the least Q, so that no path is left without noise
MARGIN = 4  # standard deviations of measurement noise, by which the true states lie inside the measured ones


def recorded_states(runs: Runs, sample: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """The `sample`, and the rows at which a column is highest or lowest, less its measurement noise."""
    ends: list[np.ndarray] = []
    for rows in row_slices(runs.values):
        values = runs.values[rows]
        if runs.cells is not None or runs.table.has_nan or sample.shape[1] > len(runs.table.names):
            values = values[runs.has_margins(np.arange(rows.start, rows.start + len(values)), 0, 0)]
        ends = [np.vstack([*ends, values])] if len(values) else ends
        ends = [each[np.union1d(each.argmin(axis=0), each.argmax(axis=0))] for each in ends]
    states = np.vstack([sample, *ends])
    (low, high), middle = np.quantile(states, [0, 1], axis=0), np.median(sample, axis=0)
    return np.clip(
        states, np.minimum(low + MARGIN * deviations, middle), np.maximum(high - MARGIN * deviations, middle)
    )


def kept_positive(fit: Fit, values: np.ndarray, is_negative: np.ndarray) -> Solution:
    """For these equations, where the terms have these `values`. The intervals reach the plain fit, too."""
    solution, coef = fit.solution, fit.solution.coef.value.copy()
    for equation in np.flatnonzero(is_negative & ~solution.entangled.any(axis=1)).tolist():
        used, floors = solution.used[equation], FLOOR * solution.at(equation, values).stderr
        rows = sparse.csr_array(solution.terms.design.of_equation(equation, values)[used].T)
        constraints = Constraints(rows, floors, np.full(len(floors), np.inf))
        raised = constraints.nearest(coef[equation, used], covariance_roots(fit, equation)[0])
        if np.all(rows @ raised >= 0):  # without a constant, the terms may not allow it
            coef[equation, used] = raised
    alternatives = np.concatenate([solution.coef.alternatives, [solution.coef.value - coef]])
    return replace(solution, coef=replace(solution.coef, value=coef, alternatives=alternatives))

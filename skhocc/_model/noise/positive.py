"""The best Q among those that are positive at the recorded states."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from skhocc._inference import Fit, Solution
from skhocc._inference.constrained import covariance_roots
from skhocc._inference.constraints import Constraints
from skhocc._runs import Runs

ROWS, MOST_CELLS = (1 << 10, 1 << 15), 1 << 20
FLOOR = 0.25  # of its standard error: the least Q, so that no path is left without noise
MARGIN = 4  # standard deviations of measurement noise, by which the true states lie inside the measured ones


def recorded_states(runs: Runs, n_slots: int, deviations: np.ndarray) -> np.ndarray:
    """As many rows as terms of this size allow, drawn in by the columns' measurement noise."""
    states = runs.values[runs.spread_rows(int(np.clip(MOST_CELLS // n_slots, *ROWS)), after=1)].astype(float)
    if not deviations.any():
        return states
    low, middle, high = np.quantile(states, [0, 0.5, 1], axis=0)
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

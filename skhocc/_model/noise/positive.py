"""The best Q among those that are positive at the recorded states."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from skhocc._inference import Fit, Solution
from skhocc._inference.constrained import covariance_roots
from skhocc._inference.constraints import Constraints
from skhocc._model.function import Function
from skhocc._model.noise.model import NoiseModel
from skhocc._runs import Runs

ROWS, MOST_CELLS = (1 << 10, 1 << 15), 1 << 20
FLOOR = 0.25  # of its standard error: the least Q, so that no path is left without noise
MARGIN = 4  # standard deviations of measurement noise, by which the true states lie inside the measured ones
EVIDENT = 3  # standard errors
APART = 0.25  # of Q


def kept_positive(model: NoiseModel, fit: Fit, runs: Runs) -> NoiseModel:
    """With a warning where that takes Q far from the plain fit."""
    plan, recording, size = model.plan, model.recording, len(model.recording.nodes)
    states = _recorded_states(model, runs) if plan.has_terms else recording.sample[:1]
    values = model.function(states)[:, :size]
    if not np.any(values < 0):
        return model
    is_negative = np.pad(np.any(values < 0, axis=0), (0, len(plan.support) - size))
    solution = _raised(fit, model.function.design.program(states.T), is_negative)
    raised = Function(solution)(states)[:, :size]
    is_positive = np.all(raised >= 0, axis=0)
    is_negative[:size] &= is_positive

    errors = np.linalg.norm(fit.solution.field.stderr, axis=1)[:size]
    moves = np.mean(np.abs(raised - values), axis=0)
    is_moved = moves > np.maximum(EVIDENT * errors, APART * raised.mean(axis=0))
    is_unfit = is_moved | ~(is_positive | fit.solution.entangled[:size].any(axis=1))
    cause = (
        "These terms do not suit the noise: add others or a constant, or use link='log'."
        if plan.has_terms
        else "The drift does not account for the motion, or its errors drown the noise."
    )
    doubt = (
        f"No positive Q comes near the residuals of {recording.named(is_unfit)}, so the fitted one is far "
        f"off. {cause}"
    )
    recording = recording.noting("negative", doubt if is_unfit.any() else None)
    return replace(
        model, recording=recording, solution=solution, raised=is_negative if is_negative.any() else None
    )


def _recorded_states(model: NoiseModel, runs: Runs) -> np.ndarray:
    """As many rows as terms of this size allow, drawn in by the columns' measurement noise."""
    n_slots = model.function.design.program.n_slots + len(model.plan.support)
    states = runs.values[runs.spread_rows(int(np.clip(MOST_CELLS // n_slots, *ROWS)), after=1)].astype(float)
    margins = np.zeros(len(runs.names))
    if (nodes := model.recording.positions or model.recording.owners) is not None:
        margins[list(nodes)] = MARGIN * np.sqrt(model.plan.measurement_noise)
    if not margins.any():
        return states
    low, middle, high = np.quantile(states, [0, 0.5, 1], axis=0)
    return np.clip(states, np.minimum(low + margins, middle), np.maximum(high - margins, middle))


def _raised(fit: Fit, values: np.ndarray, is_negative: np.ndarray) -> Solution:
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

"""A noise whose logarithm is the sum of the terms."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from skhocc._inference import Fit
from skhocc._model.noise.equation import NoiseEquation
from skhocc._model.noise.plan import NoisePlan
from skhocc._runs.table import listing
from skhocc._terms.design import INTERCEPT

MOST_STEPS = 100
LONGEST = 1.0  # step of ln Q, as an rms
SETTLED = 0.02  # standard errors


def scored(plan: NoisePlan, fit_of: Callable[[NoiseEquation], Fit]) -> NoiseEquation:
    """The equation whose fit has settled, from a constant Q on."""
    equation, level = plan.equation, plan.window.total.value[:, 0]
    if np.any(is_still := ~(level > 0)):
        raise ValueError(
            f"No noise drives {listing(np.array(equation.elements.nodes)[is_still].tolist())}, so Q has no "
            "logarithm. Use link='identity'."
        )
    logs = np.log(level)[:, None] * (plan.support & (equation.terms.design.index == INTERCEPT))
    share, earlier = 1.0, np.zeros(plan.support.shape)
    for _ in range(MOST_STEPS):
        solution = fit_of(equation := replace(equation, logs=logs)).solution
        step = equation.terms.factor @ (solution.coef.value - logs)
        sizes = np.linalg.norm(step, axis=1)
        if np.all(sizes <= SETTLED * np.sqrt(solution.field.variance) + 1e-9):
            return equation
        has_overshot = np.vdot(step, earlier) < 0
        share, earlier = share / 2 if has_overshot else min(1.5 * share, 1), step
        logs = logs + share * (solution.coef.value - logs) / np.maximum(sizes / LONGEST, 1)[:, None]
    raise ValueError("The fit of ln Q does not settle. Use fewer terms, or link='identity'.")

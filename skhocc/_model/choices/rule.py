"""The trapezoid rule or Simpson's, and the error that either leaves."""

from dataclasses import dataclass, replace
from statistics import median

import numpy as np

from skhocc._inference import Estimate, Pilot, ratio, select
from skhocc._inference.fit import ROUNDING
from skhocc._inference.select import LENIENT, squared_bias
from skhocc._model.equation import DriftEquation
from skhocc._model.inertia import TWO_TRAPEZOIDS
from skhocc._model.step import Step

SIMPSON_REMAINDER = 0.25  # of the trapezoid's error; Simpson's share grows with the error itself
UNSEEN = 0.03  # of the sampling error
TWO_STEP_COST = 0.1  # the variance that a span of two steps adds, which two trapezoids do not show


@dataclass(frozen=True)
class Rule:
    step: Step
    error: float = np.nan  # of the trapezoid rule, relative to the drift; NaN where it was not measured
    errors: np.ndarray | None = None  # of that rule in each coefficient, where they show

    def alternatives(self, step: Step) -> list[np.ndarray]:
        """The changes that would rid the coefficients of the error of this step's rule."""
        if self.errors is None:
            return []
        remainder = max(SIMPSON_REMAINDER, 4 * min(self.error, 1)) * self.errors
        return [remainder, -remainder] if step.rule == "simpson" else [-self.errors]


def choose_rule(pilot: Pilot, equation: DriftEquation) -> Rule:
    """The better one at this equation's lag."""
    trapezoid, twice, simpson = (
        replace(equation, step=replace(equation.step, rule=rule))
        for rule in ("trapezoid", TWO_TRAPEZOIDS, "simpson")
    )
    euler = replace(trapezoid, step=Step())  # with inertia, its error shows only the damping
    if not equation.step.is_inertial and pilot.strength(euler) and pilot.strength(trapezoid):
        first, second = (pilot.fit(each).solution.field for each in (euler, trapezoid))
        if is_fine((first - second).value, second, pilot.share):
            return Rule(trapezoid.step, 0.0)
    if not pilot.strength(twice) or not pilot.strength(simpson):
        return Rule(trapezoid.step)
    rough, fine = pilot.fit(twice).solution, pilot.fit(simpson).solution
    bias = np.maximum(squared_bias(rough.field, fine.field, LENIENT, ROUNDING), 0)
    if not bias.any():
        return Rule(trapezoid.step, 0.0)
    path = [rough.field, fine.field][: 1 + pilot.is_strong(simpson)]
    best = select(path, pilot.share, is_expected=True, margin=TWO_STEP_COST, negligible=ROUNDING)
    real = np.sqrt(ratio(bias, (rough.field - fine.field).size))[:, None]
    error = median(np.sqrt(ratio(bias, fine.field.size)).tolist())
    return Rule((trapezoid, simpson)[best].step, error, real * (rough.coef.value - fine.coef.value))


def is_fine(euler_error: np.ndarray, field: Estimate, share: float) -> bool:
    """Whether the trapezoid's error cannot show: it is `(J dt)^2 / 12` of the drift, and Euler's `J dt / 2`.

    The trapezoid's `field` was fitted to this `share` of the rows.
    """
    error = ratio(np.vecdot(euler_error, euler_error), 3 * np.sqrt(field.size))
    return bool(np.all(error < UNSEEN * np.sqrt(share * field.variance)))

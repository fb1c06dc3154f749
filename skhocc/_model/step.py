"""How the change from one row to the next is formed from the drift."""

from dataclasses import dataclass

import numpy as np

from skhocc._model.inertia import NUMEROV, TWO_TRAPEZOIDS, OfStates, mean_force
from skhocc._runs import Window

DYNAMICS = ("flow", "map", "inertial")
RULES = ("euler", "trapezoid", "simpson")


@dataclass(frozen=True)
class Step:
    """A flow's change is the `rule`'s mean of the drift, times the time. A map's is Euler's, exactly."""

    rule: str = "euler"
    held: tuple[int, ...] = ()  # input columns that keep their value until the next row
    dynamics: str = "flow"

    @property
    def is_map(self) -> bool:
        return self.dynamics == "map"

    @property
    def is_inertial(self) -> bool:
        return self.dynamics == "inertial"

    @property
    def passes(self) -> int:
        """Of a moving average against measurement noise; which, with inertia, is differenced three times."""
        return 3 if self.is_inertial else 1

    @property
    def residual_rule(self) -> str:
        """With inertia, that of a single row's residual."""
        return NUMEROV if self.rule == "simpson" else "trapezoid"

    @property
    def span(self) -> int:
        """The steps that the rule covers."""
        return 2 if self.rule in ("simpson", TWO_TRAPEZOIDS) else 1

    def arriving(self, states: np.ndarray) -> np.ndarray:
        """The states as the step from the row before leaves them, with held inputs at their old values."""
        if not self.held:
            return states
        arriving, held = states.copy(), list(self.held)
        arriving[held, ..., 1:] = states[held, ..., :-1]
        return arriving

    def mean(self, window: Window, values: np.ndarray, function: OfStates, out: np.ndarray) -> None:
        """Write the rule's mean of a `function` over each row's span, given its `values` on the window."""
        if self.rule == "euler":
            out[...] = window.at(values)
            return
        if window.runs.positions:
            out[...] = mean_force(window, function, self.rule, self.held)
            return
        ends = function(self.arriving(window.values)) if self.held else values
        if self.rule == "trapezoid":
            np.add(window.at(values), window.at(ends, 1), out=out)
            out *= 0.5
            return
        # Very unequal steps make Simpson's weights large and of both signs; two trapezoids serve there.
        ratio = 1.0 if window.steps is None else window.at(window.steps, 1) / window.at(window.steps)
        is_mild = (self.rule == "simpson") & (ratio >= 0.5) & (ratio <= 2)
        first = np.where(is_mild, (2 - ratio) / 6, 0.5 / (1 + ratio))
        last = np.where(is_mild, (2 - 1 / ratio) / 6, 0.5 * ratio / (1 + ratio))
        np.multiply(window.at((values + ends) / 2 if self.held else values, 1), 1 - first - last, out=out)
        out += first * window.at(values)
        out += last * window.at(ends, 2)

    def weights(self, window: Window, dt: float) -> np.ndarray | None:
        """Each row counts by the time that it covers, since a velocity over a short step is the noisier."""
        weights = window.weights
        if window.steps is not None:
            duration = sum(window.at(window.steps, each) for each in range(self.span))
            weights = np.divide(duration, self.span * dt) * (1.0 if weights is None else weights)
        if self.held and self.span == 2 and not self.is_inertial:
            # A jump puts a kink into the path, which no parabola follows. Such rows count only if all do.
            inputs = window.values[list(self.held)]
            jumps = np.any(window.at(inputs, 1) != window.at(inputs), axis=0)
            weights = np.where(jumps, 1e-6, 1) * (1.0 if weights is None else weights)
        return weights

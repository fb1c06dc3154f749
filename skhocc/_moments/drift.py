"""The drift's equation (Eqs. 7 and 8): velocities against terms averaged over the step."""

from dataclasses import dataclass

import numpy as np

from skhocc._moments.equation import Sides
from skhocc._moments.whitening import Whitening
from skhocc._runs import Window

RULES = ("euler", "trapezoid", "simpson")
# Simpson's span with the trapezoid's error: a fit differs from Simpson's by that error, and not by noise.
TWO_TRAPEZOIDS = "two trapezoids"
ARRIVAL_WEIGHTS = {
    "euler": (),
    "trapezoid": (1 / 2,),
    "simpson": (1 / 3, 1 / 6),
    TWO_TRAPEZOIDS: (1 / 4, 1 / 4),
}


@dataclass(frozen=True)
class DriftEquation:
    """Row `k` sets the mean velocity from `k` to `k + span` against the rule's mean of the terms.

    Its correlators are taken at row `k - lag`, or averaged over the `smoothing` rows (a power of two) that
    end there, which rids them of most measurement noise. Each row is weighted by the time that it covers,
    since a velocity over a short step is the noisier.
    """

    terms: Whitening
    nodes: np.ndarray | None  # the columns to differentiate; None where the runs hold velocities
    dt: float
    lag: int = 0
    rule: str = "euler"
    correlators: Whitening | None = None
    smoothing: int = 1
    held: tuple[int, ...] = ()  # input columns that keep their value until the next row

    @property
    def span(self) -> int:
        return 2 if self.rule in ("simpson", TWO_TRAPEZOIDS) else 1

    @property
    def before(self) -> int:
        return self.lag + self.smoothing - 1

    @property
    def after(self) -> int:
        return 0 if self.rule == "euler" and self.nodes is None else self.span

    def sides(self, window: Window) -> Sides:
        values = self.terms(window.values)
        stacked = np.empty((len(values) + len(self.terms.design.index), values.shape[1], window.length))
        self.average(window, values, stacked[: len(values)])
        if self.held:
            self._hold(window, values, stacked[: len(values)])
        steps = (
            [window.at(window.steps, each) for each in range(self.span)] if window.steps is not None else None
        )
        duration = self.span * self.dt if steps is None else sum(steps)
        self._velocities(window, steps, duration, stacked[len(values) :])
        weights = window.usable
        if steps is not None:
            weights = np.divide(duration, self.span * self.dt) * (1.0 if weights is None else weights)
        earlier = values if self.correlators is None else self.correlators(window.values)
        for doubling in range(self.smoothing.bit_length() - 1):
            earlier = 0.5 * (earlier[..., : -(2**doubling)] + earlier[..., 2**doubling :])
        return Sides(window.at(earlier, -self.before), stacked, weights)

    def average(self, window: Window, values: np.ndarray, out: np.ndarray) -> None:
        """Write the rule's mean of `values` over each row's span."""
        if self.rule == "euler":
            out[...] = window.at(values)
        elif self.rule == "trapezoid":
            np.add(window.at(values), window.at(values, 1), out=out)
            out *= 0.5
        else:
            # Very unequal steps make Simpson's weights large and of both signs; two trapezoids serve there.
            ratio = 1.0 if window.steps is None else window.at(window.steps, 1) / window.at(window.steps)
            is_mild = (self.rule == "simpson") & (ratio >= 0.5) & (ratio <= 2)
            first = np.where(is_mild, (2 - ratio) / 6, 0.5 / (1 + ratio))
            last = np.where(is_mild, (2 - 1 / ratio) / 6, 0.5 * ratio / (1 + ratio))
            np.multiply(window.at(values, 1), 1 - first - last, out=out)
            out += first * window.at(values)
            out += last * window.at(values, 2)

    def _hold(self, window: Window, values: np.ndarray, out: np.ndarray) -> None:
        """End each step on the held inputs' old values."""
        arriving, held = window.values.copy(), list(self.held)
        arriving[held, :, 1:] = window.values[held, :, :-1]
        jumps = self.terms(arriving) - values
        for offset, weight in enumerate(ARRIVAL_WEIGHTS[self.rule], start=1):
            out += weight * window.at(jumps, offset)

    def _velocities(
        self, window: Window, steps: list[np.ndarray] | None, duration: float | np.ndarray, out: np.ndarray
    ) -> None:
        if window.targets is None:
            states = window.values if len(out) == len(window.values) else window.values[self.nodes]
            np.subtract(window.at(states, self.span), window.at(states), out=out)
            out *= 1 / duration
        elif self.span == 1:
            out[...] = window.at(window.targets)
        else:
            share = 0.5 if steps is None else steps[0] / duration
            out[...] = share * window.at(window.targets) + (1 - share) * window.at(window.targets, 1)

"""The noise's equation (Eqs. 13 and 14): products of residuals against the terms of Q."""

from dataclasses import dataclass, replace

import numpy as np

from skhocc._model.equation import DriftEquation
from skhocc._model.noise.coarseness import Carried
from skhocc._model.noise.elements import Elements
from skhocc._model.residuals import Residuals
from skhocc._model.step import Step
from skhocc._moments import Sides, Whitening
from skhocc._moments.weights import Weights
from skhocc._runs import Runs, Window
from skhocc._terms import Design


@dataclass(frozen=True, eq=False)
class NoiseEquation:
    """Row `k` sets its residual, times the residual steps from `k` on, against the terms' mean over its step.

    The later steps count twice, for the earlier ones that they mirror. Their weight is 1 up to `lag` and
    falls to 0 over `taper` more, so the sum is the noise's total intensity, and white measurement noise
    cancels in it. Looking only forward lets the correlators be as near as row `k - lag`.
    """

    terms: Whitening
    residuals: Residuals
    elements: Elements
    lag: int = 0
    taper: int = 1
    correlators: Whitening | None = None
    carried: Carried | None = None
    weights: Weights | None = None
    # With these coefficients of ln Q, it is the equation of better ones: a step of Fisher's scoring.
    logs: np.ndarray | None = None

    @property
    def before(self) -> int:
        return self.lag

    @property
    def after(self) -> int:
        return self.lag + self.residuals.step.passes * (self.taper - 1) + 1

    @property
    def shortest_block(self) -> int:
        return 0

    @property
    def designs(self) -> list[Design]:
        return [*self._like_drift("euler").designs, *self.residuals.designs]

    def summing(self, runs: Runs, lag: int, taper: int) -> "NoiseEquation":
        """Over a window that is counted in each node's own samples, between which bridges may lie."""
        span = runs.cells.usual if lag and runs.cells is not None else 1
        return replace(self, lag=(lag + 1) * span - 1, taper=max(taper, span))

    def sides(self, window: Window) -> Sides:
        rates, steps = self.residuals(window), self.residuals.dt if window.steps is None else window.steps
        products = self.elements.products(rates, self._summed(rates * steps))
        if self.lag == 0 and (bridges := window.bridges(self.residuals.nodes)) is not None:
            products *= self._dilution(*bridges)
        if self.carried is not None:
            carried = self.carried(self.residuals, window, rates * steps)
            products -= self.elements.products(carried, carried * steps)
        like_drift = self._like_drift("euler" if self.residuals.step.is_map else "trapezoid")
        # A square is as precise over a short step as over a long one; a sum over time is not.
        window = replace(window, targets=products, steps=window.steps if self.lag else None)
        sides = like_drift.sides(window)
        if self.logs is not None:
            self._linearise(window, like_drift.step, sides.stacked[-len(products) :])
        return sides

    def _linearise(self, window: Window, step: Step, targets: np.ndarray) -> None:
        """From products to ln Q plus their misfit, relative to Q at the correlators' time."""

        def logs(states: np.ndarray) -> np.ndarray:
            return np.clip(
                self.terms.design.combine(np.asarray(self.logs), self.terms.design.program(states)), -300, 300
            )

        def intensities(states: np.ndarray) -> np.ndarray:
            return np.exp(logs(states))

        mean, values = np.empty_like(targets), logs(window.values)
        step.mean(window, np.exp(values), intensities, mean)
        targets -= mean
        targets *= np.exp(-window.earlier(self.lag, logs, values))
        step.mean(window, values, logs, mean)
        targets += mean

    def _dilution(self, ages: np.ndarray, spans: np.ndarray) -> np.ndarray:
        """A bridge spreads its noise over its span, and two nodes' share only that of their overlap."""
        ages, spans = ages[self.elements.pairs], spans[self.elements.pairs]
        return spans.prod(axis=0) / (ages.min(axis=0) + (spans - ages).min(axis=0))

    def _like_drift(self, rule: str) -> DriftEquation:
        """The products stand where the drift's equation has its velocities."""
        step = Step(rule, self.residuals.step.held)
        return DriftEquation(
            self.terms, None, self.residuals.dt, self.lag, step, self.correlators, weights=self.weights
        )

    def _summed(self, kicks: np.ndarray) -> np.ndarray:
        """Each kick plus twice the weighted later ones. The taper is a moving average of plain sums."""
        if self.lag == 0:
            return kicks
        ahead = once = np.cumsum(kicks, axis=-1)
        for _ in range(self.residuals.step.passes):
            ahead = np.cumsum(np.insert(ahead, 0, 0, axis=-1), axis=-1)
            ahead = (ahead[..., self.taper :] - ahead[..., : -self.taper]) / self.taper
        size = kicks.shape[-1] - self.after
        kicks[..., :size] += 2 * (ahead[..., self.lag :][..., :size] - once[..., :size])
        return kicks


class PrintedEquation(NoiseEquation):
    """Eq. 14: the velocity at row `k` times the change from `k - lag` to `k + lag`, against its terms."""

    @property
    def after(self) -> int:
        return self.lag

    def sides(self, window: Window) -> Sides:
        rates = self.residuals(window)
        steps = rates * (self.residuals.dt if window.steps is None else window.steps)
        path, change = np.cumsum(steps, axis=-1) - steps, np.zeros_like(steps)
        window.at(change)[...] = window.at(path, self.lag) - window.at(path, -self.lag)
        return self._like_drift("euler").sides(replace(window, targets=self.elements.products(rates, change)))

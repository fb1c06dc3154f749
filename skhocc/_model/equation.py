"""The drift's equation (Eqs. 7 and 8): velocities against terms averaged over the step."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from skhocc._model.inertia import OfStates
from skhocc._model.levels import blind_to_levels
from skhocc._model.step import Step
from skhocc._moments import Sides, Whitening
from skhocc._moments.weights import Weights
from skhocc._runs import Window
from skhocc._terms import Design


@dataclass(frozen=True)
class Baseline:
    """What acts on the nodes besides the terms and the noise, and must not bias the fit."""

    window: int = 0  # the rows over which a level counts as constant, within a run; 0 for one level in all
    periods: tuple[float, ...] = ()
    is_stationary: bool = False  # each run starts in balance with its level

    def __bool__(self) -> bool:
        return bool(self.window or self.periods)

    def __str__(self) -> str:
        levels = [f"a level for each run and each {self.window:,} rows"] * bool(self.window)
        cycles = [f"a cycle of period {each:.5g}" for each in self.periods if each < np.inf]
        return "; ".join(levels + cycles + ["a straight trend"] * (np.inf in self.periods))

    def as_setting(self) -> dict | None:
        setting = {"window": self.window, "periods": list(self.periods), "stationary": self.is_stationary}
        return setting if self else None


@dataclass(frozen=True)
class DriftEquation:
    """Row `k` sets the mean velocity over the step's span against the rule's mean of the terms.

    Its correlators are taken at row `k - lag`. Both sides are averaged over the `smoothing` rows (a power of
    two) from `k` on. In the sums that is the same as averaging the correlators over as many earlier rows,
    which rids them of most measurement noise; and it also spreads the weight of a run's first and last row.
    """

    terms: Whitening
    nodes: tuple[int, ...] | None  # the columns to differentiate; None where the runs hold velocities
    dt: float
    lag: int = 0
    step: Step = field(default_factory=Step)
    correlators: Whitening | None = None
    smoothing: int = 1
    baseline: Baseline = field(default_factory=Baseline)
    weights: Weights | None = None

    @property
    def before(self) -> int:
        return self.lag

    @property
    def after(self) -> int:
        return (0 if self.step.rule == "euler" and self.nodes is None else self.step.span) + self._averaged

    @property
    def _averaged(self) -> int:
        """The further rows that smoothing takes in."""
        return self.step.passes * (self.smoothing - 1)

    @property
    def shortest_block(self) -> int:
        return self.baseline.window

    @property
    def designs(self) -> list[Design]:
        return [each.design for each in (self.terms, self.correlators) if each is not None]

    def sides(self, window: Window) -> Sides:
        return self.sides_less(window)

    def sides_less(
        self, window: Window, known: np.ndarray | None = None, drift: OfStates = np.asarray
    ) -> Sides:
        """With any `drift`, whose values on the window are `known`, taken from the velocities."""
        values, rows = self.terms(window.values), window
        if self.smoothing > 1:
            rows = replace(window, weights=None, length=window.length + self._averaged)
        stacked = np.empty((len(values) + len(self.terms.design.index), values.shape[1], rows.length))
        self.step.mean(rows, values, self.terms, stacked[: len(values)])
        self._velocities(rows, stacked[len(values) :])
        if known is not None:
            self.step.mean(rows, known, drift, mean := np.empty_like(stacked[len(values) :]))
            stacked[len(values) :] -= mean
        cycles = window.runs.cycles if self.baseline.periods else None
        if cycles and cycles.of_residuals.size:
            forces = cycles.at(window.rows, cycles.of_residuals)
            stacked[len(values) :] -= (
                sum(rows.at(forces, each) for each in range(self.step.span)) / self.step.span
            )
        weights = self.step.weights(rows, self.dt)
        if self.smoothing > 1:
            stacked *= (1 if weights is None else weights) / self.smoothing**self.step.passes
            for doubling in [*range(self.smoothing.bit_length() - 1)] * self.step.passes:
                stacked = stacked[..., : -(2**doubling)] + stacked[..., 2**doubling :]
            weights = window.weights
        correlators, weights = self.correlators or self.terms, window.weighing(weights, self.lag)
        earlier = window.earlier(self.lag, correlators, values if self.correlators is None else None)
        if cycles:
            earlier = earlier - correlators.of_values(
                cycles.at(window.earlier_rows(self.lag), cycles.of_correlators)
            )
        if self.baseline.window:  # the first is the constant, whose coefficient is then the mean level
            stretches = window.stretches(window.at(window.rows), self.baseline.window)
            # Under a floor, which later rows count depends on the noise, and so would their mean.
            is_stationary = self.baseline.is_stationary or window.runs.is_censored
            levelled = blind_to_levels(earlier[1:], weights, stretches, is_stationary)
            earlier = np.concatenate([earlier[:1], levelled])
        if self.weights:
            weights = self._own_weights(self.weights, window, earlier) * (1 if weights is None else weights)
        return Sides(earlier, stacked, weights)

    def _own_weights(self, weights: Weights, window: Window, correlators: np.ndarray) -> np.ndarray:
        if weights.coef is None:
            return weights(of_nodes(window.earlier(self.lag, np.asarray), self.nodes) % math.tau)
        return weights(self.terms.design.combine(self.terms.to_working(weights.coef), correlators))

    def _velocities(self, window: Window, out: np.ndarray) -> None:
        span = self.step.span
        steps = [self.dt if window.steps is None else window.at(window.steps, each) for each in range(span)]
        if window.targets is None:
            states = of_nodes(window.values, self.nodes)
            np.subtract(window.at(states, span), window.at(states), out=out)
            out *= 1 / sum(steps)
        elif span == 1:
            out[...] = window.at(window.targets)
        else:
            share = steps[0] / sum(steps)
            out[...] = share * window.at(window.targets) + (1 - share) * window.at(window.targets, 1)


def of_nodes(states: np.ndarray, nodes: tuple[int, ...] | None) -> np.ndarray:
    """The nodes' rows of `(n_columns, ...)`, without a copy where those are all."""
    return states if nodes is None or nodes == tuple(range(len(states))) else states[list(nodes)]

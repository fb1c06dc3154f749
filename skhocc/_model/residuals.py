"""The noise of each step: the velocity, less the drift's mean over that step."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from skhocc._inference import Autocovariance, ratio
from skhocc._model import inertia
from skhocc._model.equation import Baseline, DriftEquation, of_nodes
from skhocc._model.function import Function
from skhocc._model.levels import without_levels
from skhocc._model.step import Step
from skhocc._moments import Blocks, sweep
from skhocc._runs import Runs, Window
from skhocc._terms import Design

NUDGE = 0.01  # of a residual step: short enough for a derivative, and long enough to outlast rounding
PROBE_ROWS = 2048
EVIDENT = 3  # standard errors


@dataclass(frozen=True)
class Residuals:
    """Arrays are `(n_nodes, pieces, width)`; entry `k` belongs to the step from row `k` to the next."""

    drift: Function | None  # None leaves the velocities, or a given y, as they are
    step: Step
    nodes: tuple[int, ...] | None  # each equation's column; None where X holds terms
    dt: float
    n_nodes: int
    after: int = 1
    before: int = 0
    reads: tuple[Design, ...] = ()  # any others that a reader of these residuals runs
    baseline: Baseline = field(default_factory=Baseline)  # which they are rid of

    @classmethod
    def of(cls, drift: Function, equation: DriftEquation, nodes: tuple[int, ...] | None) -> "Residuals":
        """Of a `drift` that was fitted to this `equation`."""
        size, after = len(drift.design.index), min(equation.after, 1)
        return cls(drift, equation.step, nodes, equation.dt, size, after, baseline=equation.baseline)

    def __len__(self) -> int:
        return self.n_nodes

    @property
    def designs(self) -> list[Design]:
        return [*self.reads, *([] if self.drift is None else self.drift.designs)]

    def __call__(self, window: Window) -> np.ndarray:
        rates, cycles = self._with_baseline(window), window.runs.cycles
        if self.baseline.periods and cycles and cycles.of_residuals.size:
            rates -= cycles.at(window.rows, cycles.of_residuals)
        if not self.baseline.window:
            return rates
        rows = window.firsts[:, None] + np.arange(rates.shape[-1])
        is_step = window.runs.reach.has_margins(rows, 0, self.after)
        is_step[:, -1] &= not self.after
        return without_levels(rates, is_step, window.stretches(rows, self.baseline.window))

    def _with_baseline(self, window: Window) -> np.ndarray:
        steps = self.dt if window.steps is None else window.steps[..., :-1]
        if window.targets is None:
            states = of_nodes(window.values, self.nodes)
            rates = np.zeros(states.shape)
            np.subtract(states[..., 1:], states[..., :-1], out=rates[..., :-1])
            rates[..., :-1] *= 1 / steps
        else:
            rates = window.targets.copy()
        if self.drift is None:
            return rates
        if window.runs.positions:
            whole = replace(window, before=0, length=window.values.shape[-1] - 1)
            force = partial(self.drift.values, noise=1)
            rates[..., :-1] -= inertia.mean_force(whole, force, self.step.residual_rule, self.step.held)
            return rates
        starts = self.drift.values(window.values, 1)
        if self.step.rule == "euler":
            rates -= starts
            return rates
        arriving = self.step.arriving(window.values)
        ends = (self.drift.values(arriving, 1) if self.step.held else starts)[..., 1:]
        starts, mean = starts[..., :-1], 0.5 * (starts[..., :-1] + ends)
        if self.step.rule == "simpson" and self.nodes is not None:
            # Simpson's rule within one step, with the midpoint of the cubic that matches both ends.
            nodes, sides = list(self.nodes), [window.values[..., :-1], arriving[..., 1:]]
            middle = (sides[0][nodes] + sides[1][nodes]) / 2 + steps / 8 * (starts - ends)
            # Inputs are never interpolated: halfway from month 12 to month 1 is not month 6.5.
            between = [side.copy() for side in sides[: 1 + (len(nodes) < len(arriving))]]
            for states in between:
                states[nodes] = middle
            mean = (
                mean + 2 / len(between) * sum(self.drift.values_or(mean, each, 0.5) for each in between)
            ) / 3
        rates[..., :-1] -= mean
        return rates

    def weighted(self, window: Window) -> np.ndarray:
        """At the window's own rows, each in proportion to its step's length."""
        rates, weights = window.at(self(window)), Step().weights(window, self.dt)
        return rates if weights is None else rates * weights

    def of_rows(self, runs: Runs) -> np.ndarray:
        """`(n_rows, n_nodes)`, NaN where a node's cell or its next one was not measured."""
        if len(runs.starts) == 0:
            return np.full((len(runs.values), self.n_nodes), np.nan)
        result, row = np.empty((self.n_nodes, len(runs.values))), 0
        for _, window in sweep(runs, self, Blocks(np.array([0]), len(runs.values))):
            rates, row = window.at(self(window))[:, 0], row + window.length
            if (bridges := window.bridges(self.nodes)) is not None:
                rates[window.at(bridges[1])[:, 0] > 1] = np.nan
            result[:, row - window.length : row] = (
                rates if window.weights is None else np.where(window.weights, rates, np.nan)
            )
        return result.T

    def of_strides(self, runs: Runs, rows: np.ndarray, stride: int) -> np.ndarray:
        """The mean velocities over the `stride` steps from each of `rows`, and roughly the residuals."""
        assert self.drift is not None
        ends = np.stack([rows, rows + stride], axis=1)
        states = runs.values[ends].transpose(2, 0, 1).astype(float)
        if runs.targets is None:
            times = stride * runs.dt if runs.steps is None else np.add.reduceat(runs.steps, ends.ravel())[::2]
            rates = np.diff(of_nodes(states, self.nodes))[..., 0] / times
        else:
            rates = np.add.reduceat(runs.targets, ends.ravel())[::2].T / stride
        drift = self.drift.values(states, 1)
        drift = (
            drift[..., 0]
            if stride == 1 and self.step.rule == "euler"
            else (drift[..., 0] + drift[..., 1]) / 2
        )
        if self.baseline.periods and runs.cycles is not None:
            drift += runs.cycles.at(rows + stride // 2, runs.cycles.of_residuals)
        return np.array([rates, rates - drift])

    def gaps(self, window: Window) -> np.ndarray | None:
        """The steps at the window's own rows that lie on a bridge and do not end it."""
        bridges = window.bridges(self.nodes)
        return None if bridges is None else window.at(bridges[0] + 1 < bridges[1])

    def response(self, states: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """The drift's Jacobian times `shifts` of the nodes."""
        assert self.drift is not None
        nudged = states.copy()
        nudged[list(self.nodes or ())] += NUDGE * shifts
        here = self.drift.values(states, 1)
        return (self.drift.values_or(here, nudged, 1) - here) / NUDGE

    def own_slopes(self, runs: Runs, n_rows: int = PROBE_ROWS) -> np.ndarray:
        """Each node's mean of `1 + J dt` on the diagonal: the share of itself that a jump keeps."""
        states = runs.values[runs.spread_rows(n_rows)].T.astype(float)
        signs = np.random.default_rng(0).choice([-1, 1], (self.n_nodes, states.shape[1]))
        shifts = NUDGE * of_nodes(states, self.nodes).std(axis=1, keepdims=True) * signs
        return 1 + self.dt * ratio(self.response(states, shifts) * (shifts != 0), shifts).mean(axis=1)

    def autocovariance(self, runs: Runs, distance: int, n_rows: int | None = None) -> Autocovariance:
        return Autocovariance.of(
            runs, self, distance, None if self.drift is None else self.drift.solution.field, n_rows
        )

    def measurement_noise(self, runs: Runs, autocovariance: Autocovariance) -> np.ndarray:
        """The variance of white measurement noise in each node, or zero where it is not evident.

        It enters two successive residuals with opposite signs, so it is what the covariance at distance 1
        lacks against the trend of the next two. A map first multiplies it by its own slope.
        """
        bands, slope = autocovariance.bands, np.ones(self.n_nodes)
        if runs.positions:
            # At distances 0 to 2 it adds (6, -4, 1), white forces add (4, 1, 0), and slow ones (1, 1, 1).
            level = bands.map(lambda each: np.array([1, -4, 3]) @ each[..., :3, :] / 25)
            return np.where(level.value > EVIDENT * level.sampling_error, level.value, 0.0) * self.dt**4
        # Extrapolation is noisy, so it is used only where the covariance has a trend to follow.
        has_trend = bands.value[2] > EVIDENT * bands.sampling_error[2]
        weights = np.where(has_trend, [[-1], [2], [-1]], [[-1], [0], [0]])
        deficit = bands.map(lambda each: np.sum(weights * each[..., 1:4, :], axis=-2))
        if self.step.is_map and self.drift is not None and self.nodes is not None:
            slope = self.own_slopes(runs)
        # The mean square holds that variance 1 + slope^2 times.
        variance = np.minimum(ratio(deficit.value, slope), autocovariance.mean_square / (1 + slope**2))
        is_evident = np.sign(slope) * deficit.value > EVIDENT * deficit.sampling_error
        # A smooth path's covariance also bends down towards distance 1, but it has no peak at 0.
        is_evident &= ~has_trend | (bands.value[0] > 3 * bands.value[2] - 2 * bands.value[3])
        return np.where(is_evident, variance, 0.0) * self.dt**2


def column_variances(
    runs: Runs, nodes: tuple[int, ...] | None, variance: np.ndarray, rule: str, residuals: Autocovariance
) -> np.ndarray | None:
    """What the terms must be corrected for, given the nodes' measurement `variance`."""
    if not runs.positions:
        return by_column(variance, nodes, len(runs.names))
    intensity = np.maximum(1.5 * (residuals.mean_square - 6 * variance / runs.dt**4) * runs.dt, 0)
    # Under loud measurement noise that difference is chance, and the correction for it is slight.
    intensity *= intensity > EVIDENT * 1.5 * residuals.bands.sampling_error[0] * runs.dt
    return inertia.variances(runs, rule, variance, intensity)


def by_column(variance: np.ndarray, nodes: tuple[int, ...] | None, n_columns: int) -> np.ndarray | None:
    """The nodes' measurement variance as that of all columns; None if there is none to correct for."""
    if nodes is None or not variance.any():
        return None
    spread = np.zeros(n_columns)
    spread[list(nodes)] = variance
    return spread

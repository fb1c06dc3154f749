"""Fits at lags 0, 1, 2, 4, ..., and where along them the estimate settles."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import median

import numpy as np
from scipy import special

from skhocc._moments import Blocks, DriftEquation, Memory, block_imbalances, residual_memory
from skhocc._runs import Runs
from skhocc._solution.fit import Fit, fit_equation
from skhocc._solution.roughness import roughness
from skhocc._solution.solution import Estimate, degrees_of_freedom, ratio

LOOK_AHEAD = 3  # rungs, so lags up to eight times as long
WEAKEST = 0.35  # of the correlators' strength at lag 1
WEAK = 0.2  # the strength below which first-order errors are too small
LONGEST = 4096
SHORT_RECORD = 5000
FAINT = 0.1  # a correlation that the error of a pilot fit could cause
NEGLIGIBLE = 1e-3  # a change of the drift, relative to its size


@dataclass(frozen=True)
class LagChoice:
    lag: int
    is_settled: bool
    memory: Memory  # of the residuals at that lag
    rivals: list[int]  # other lags that the data cannot rule out


@dataclass
class Ladder:
    """Fits one equation at any lag on the same `blocks`, each lag once.

    `memory_blocks` may hold more rows, since residuals are cheaper than fits. `share` is the part of the
    recording that `blocks` hold; the final fit's variance will be that much of theirs.
    """

    runs: Runs
    equation: DriftEquation
    support: np.ndarray
    blocks: Blocks
    memory_blocks: Blocks
    share: float
    fits: dict[int, Fit] = field(default_factory=dict, init=False)
    _memories: dict[int, Memory] = field(default_factory=dict, init=False)

    def fit(self, lag: int) -> Fit:
        if lag not in self.fits:
            self.fits[lag] = fit_equation(
                self.runs, replace(self.equation, lag=lag), self.blocks, self.support
            )
        return self.fits[lag]

    def memory(self, lag: int) -> Memory:
        if lag not in self._memories:
            fit, unlagged, reach = self.fit(lag), replace(self.equation, lag=0), 4 * max(lag, 2)
            coef, blocks = fit.solution.coef.value, self.memory_blocks
            memory = residual_memory(self.runs, unlagged, blocks, coef, reach)
            is_faint = np.abs(memory.correlation[memory.edges[:-1] >= lag]).max() < FAINT
            if blocks.length > self.blocks.length and is_faint and self.remembers(memory, lag, np.inf):
                # It may be the pilot's own error, most of which one Newton step on all these rows removes.
                lagged, working = replace(self.equation, lag=lag), self.equation.terms.to_working(coef)
                step = fit.system.solve(block_imbalances(self.runs, lagged, blocks, working).sum(axis=0))[0]
                memory = residual_memory(
                    self.runs, unlagged, blocks, coef + step * self.fit_rows / memory.n_rows, reach
                )
            self._memories[lag] = memory
        return self._memories[lag]

    def strength(self, lag: int) -> float:
        """The correlators' strength in the typical equation; zero if Eq. 11 has no solution at this lag."""
        try:
            return median(self.fit(lag).strength.tolist())
        except np.linalg.LinAlgError:
            self.fits.pop(lag, None)
            return 0.0

    def is_usable(self, lag: int) -> bool:
        """Whether enough rows remain at this lag, and the correlators still track the terms."""
        if not self.has_rows(lag):
            return False
        return self.strength(lag) > WEAKEST * (self.strength(1) if lag > 1 else WEAK)

    @cached_property
    def first_rung(self) -> int:
        """1 where measurement noise plainly dominates the steps, and otherwise 0.

        Near an attractor, some combination of the terms can be mostly that noise. Lag 0 then fits the noise
        itself, which leaves clean residuals and narrow errors around nonsense, so the states are asked
        instead. Very coarse sampling looks rough, too; there the correlators must also be weak at lag 1.
        """
        if not self.has_rows(1) or not self.strength(1):
            return 0
        is_rough, is_fine = roughness(self.runs, self.equation.nodes)
        return int(np.any(is_rough & (is_fine | (self.strength(1) < 0.4 * self.strength(0)))))

    def climb(self) -> LagChoice:
        """Go up while a longer lag removes more bias than it adds variance.

        The end is a plateau only if the residuals' memory explains the climb and has died away. Otherwise
        no lag is known to be right: the steadiest is taken, and the others become its rivals.
        """
        lag = first = self.first_rung
        while True:
            memory = self.memory(lag)
            remembers = self.remembers(memory, lag, np.inf)
            if not any(self._improves(lag, longer, remembers) for longer in self._ahead(lag)):
                break
            lag = next_rung(lag)
        is_weak = lag > 0 and self.strength(lag) < WEAK
        if not is_weak and self._has_ended(memory, lag, remembers):
            return LagChoice(lag, True, memory, [])
        # White measurement noise spoils lag 0 for a known reason, so that fit is no rival.
        rungs = [1 if lag and memory.measurement_noise().any() else first]
        while rungs[-1] < lag:
            rungs.append(next_rung(rungs[-1]))
        ahead = [
            longer
            for longer in self._ahead(lag)
            if longer == next_rung(lag) or self._p_value(lag, longer) < 0.05
        ]
        rungs += ahead or [1] * (lag == 0 and self.has_rows(1) and self.strength(1) > 0)
        steadiest = min(
            _past_strong_memory(rungs[:-1], memory) or rungs[:-1] or rungs,
            key=lambda rung: self._unsteadiness(rung, rungs),
        )
        return LagChoice(
            steadiest, False, self.memory(steadiest), [rung for rung in rungs if rung != steadiest]
        )

    def remembers(self, memory: Memory, near: float, far: float) -> bool:
        """Whether the residuals are correlated at distances above `near` and up to `far`."""
        bands = (memory.edges[:-1] >= near) & (memory.edges[1:] <= far)
        if not bands.any():
            return False
        # The fit's own error leaves a correlation of about terms / rows at every distance: negative on the
        # rows that were fitted, and positive and somewhat larger on others.
        below = above = memory.squares * self.support.sum(axis=1) / self.fit_rows
        if self.memory_blocks.length > self.blocks.length:
            above = 2.5 * np.maximum(below, self.variance(min(self.fits)))
        covariance, widths = memory.covariance[bands], np.diff(memory.edges)[bands, None]
        value = np.cumsum(covariance - np.clip(covariance, -below * widths, above * widths), axis=0)
        influence = np.cumsum(memory.influence[:, bands], axis=1)
        each = Estimate(value, influence, influence[:0], degrees_of_freedom(memory.counts[:, 0] + 1e-9))
        weights = ratio(each.sampling_error, each.sampling_error**2)
        # On a short record the test is weak, and a memory that it misses does more harm than a needless lag.
        level = 0.05 if self.fit_rows < SHORT_RECORD else 0.002
        pooled = each.map(lambda sums: np.sum(sums * weights, axis=-1))
        return bool(min(each.p_value().min() * len(self.support), pooled.p_value().min()) < level)

    @property
    def fit_rows(self) -> int:
        return max(1, int(next(iter(self.fits.values())).counts.sum()))

    def variance(self, lag: int) -> np.ndarray:
        """Of each equation's fitted function, averaged over the states."""
        return np.sum(self.fit(lag).solution.field.sampling_error ** 2, axis=1)

    def change(self, lag: int, other: int) -> Estimate:
        return self.fit(other).solution.field - self.fit(lag).solution.field

    def deviation(self, lag: int, other: int) -> np.ndarray:
        """How the coefficients at `other` differ, less any part that is chance in thinned rows alone."""
        change = self.change(lag, other)
        chance = ratio(np.sum(change.sampling_error**2, axis=1), np.sum(change.value**2, axis=1))
        real = np.sqrt(np.clip(1 - 2 * (1 - self.share) * np.minimum(chance, 1), 0, 1))
        return real[:, None] * (self.fit(other).solution.coef.value - self.fit(lag).solution.coef.value)

    def has_rows(self, lag: int) -> bool:
        rows, at_zero = (self.blocks.counts(self.runs, each, self.equation.after).sum() for each in (lag, 0))
        is_short = lag <= 1 or lag <= min(LONGEST, at_zero / 12)
        return bool(is_short and rows >= max(0.3 * at_zero, 2 * self.support.sum(axis=1).max() + 2))

    def _ahead(self, lag: int) -> list[int]:
        rungs: list[int] = []
        while len(rungs) < LOOK_AHEAD and self.is_usable(lag := next_rung(lag)):
            rungs.append(lag)
        return rungs

    def _improves(self, lag: int, longer: int, remembers: bool) -> bool:
        variance, bias = self.variance(lag), squared_bias(self.change(lag, longer))
        if np.all(bias < NEGLIGIBLE**2 * np.sum(self.fit(lag).solution.field.value ** 2, axis=1)):
            return False
        gain = np.mean(ratio(bias, variance))
        cost = self.share * np.mean(ratio(self.variance(longer) - variance, variance))
        if remembers:
            return bool(gain > cost and self._p_value(lag, longer) < 0.05)
        # With no memory to account for it, a change must be both large and beyond doubt.
        return bool(gain > max(cost, 0.5) and self._p_value(lag, longer) < 0.002)

    def _p_value(self, lag: int, longer: int) -> float:
        """That the two fits agree in every equation, whether one differs much or all a little."""
        each = np.clip(self.change(lag, longer).norm_p_value(), 1e-300, 1)
        return float(min(each.min() * len(each), special.chdtrc(2 * len(each), -2 * np.log(each).sum())))

    def _has_ended(self, memory: Memory, lag: int, remembers: bool) -> bool:
        if not remembers:
            return lag <= 1 or self.remembers(memory, 1, lag)
        sizes = np.abs(ratio(memory.covariance, memory.squares))
        sizes[0] *= (memory.covariance[0] > 0) | (
            lag == 0
        )  # measurement noise says nothing of what follows it
        passed = memory.edges[1:] <= lag
        return bool(sizes[~passed].sum() < 0.25 * sizes[passed].sum())

    def _unsteadiness(self, lag: int, rungs: list[int]) -> float:
        following = rungs[min(rungs.index(lag) + 1, len(rungs) - 1)]
        error = np.maximum(squared_bias(self.change(lag, following)), 0) + self.share * self.variance(lag)
        return float(np.mean(ratio(error, self.variance(rungs[0]))))


def _past_strong_memory(rungs: list[int], memory: Memory) -> list[int]:
    """The rungs beyond most of a strong memory. Within it the estimate is steady, but steadily biased."""
    correlation = np.append(memory.correlation.max(axis=1), 0)
    if correlation[0] < 0.5:
        return rungs
    return [
        rung for rung in rungs if correlation[np.searchsorted(memory.edges, rung)] < 0.25 * correlation[0]
    ]


def next_rung(lag: int) -> int:
    return max(1, 2 * lag)


def squared_bias(change: Estimate) -> np.ndarray:
    """The squared length of each equation's change, less what chance adds to it."""
    return np.sum(change.value**2 - change.sampling_error**2, axis=-1)

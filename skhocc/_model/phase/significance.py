"""A p-value for each link that holds on short records and on smooth phases.

Phases are slow, and smoothed ones have few independent values in a cycle. So a fit with all sources absorbs
much of the noise, and its own error bars are too small. Each source is therefore tested around the few that
the target needs: by whether the residuals without it still follow its harmonics, block after block.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from skhocc._inference import Estimate
from skhocc._inference.estimate import degrees_of_freedom
from skhocc._inference.links import link_p_value
from skhocc._inference.select import CERTAIN
from skhocc._model.phase.layout import Layout
from skhocc._model.phase.locking import coherences
from skhocc._model.phase.planning import count_cycles, is_smooth, is_white, phase_blocks, smoothing_span
from skhocc._model.phase.solver import Solved, solve
from skhocc._model.plan import Plan
from skhocc._model.random_walk import WALK_ERRORS
from skhocc._runs import Runs

NEEDED = 0.01  # the p-value below which a source is in the model that the others are tested around
VALUES_PER_CYCLE = 2
MOST_ROUNDS = 5
ECHOING = 0.05  # the p-value of a link strong enough to have an echo
LOUDEST_ECHO = 0.5  # with its sampling error, relative to the link
RIDGE = 1e-10  # keeps terms that locked pairs make collinear from stopping the other links' tests


def link_p_values(runs: Runs, plan: Plan, solved: Solved, layout: Layout) -> np.ndarray:
    """`[target, source]`."""
    # A phase difference that seldom goes round may be a random walk, which seems to return.
    widening = 1 + (WALK_ERRORS - 1) * coherences(runs) ** 1.5
    n_values = np.inf if is_white(plan) else VALUES_PER_CYCLE * count_cycles(runs)
    tests = SourceTests(solved, layout, widening, n_values * solved.fit.counts.sum() / runs.count(0, 1))
    needed, p_value = tests.selected()
    p_value = tests.without_each(needed, needed & (p_value > CERTAIN), p_value)
    span = smoothing_span(runs)
    if not is_smooth(plan) or plan.equation.lag >= span or runs.count(span, 2) < runs.count(0, 1) / 2:
        return p_value
    # What may be the echo of a stronger link the other way must also show from beyond the smoothing.
    strength = layout.strengths(tests.coef(needed | (p_value < ECHOING)))
    may_be_echo = (np.fmax(p_value, p_value.T) < ECHOING) & (strength < LOUDEST_ECHO * strength.T)
    if not may_be_echo.any():
        return p_value
    later = replace(
        tests, solved=solve(runs, layout, replace(plan.equation, lag=span), phase_blocks(runs, plan))
    )
    return np.fmax(p_value, later.without_each(needed, may_be_echo, p_value))


def harmonic_weights(harmonics: np.ndarray) -> np.ndarray:
    """Each harmonic's share of a test's false alarms: most for the low ones, where coupling mostly lies."""
    weights = np.abs(harmonics).max(axis=1) ** -2.0
    return weights / weights.sum()


@dataclass
class SourceTests:
    """Masks are `[target, source]`. Sums and matrices are taken back to the terms' own coordinates."""

    solved: Solved
    layout: Layout
    widening: np.ndarray  # of each pair's errors
    n_values: float  # that are independent, in each oscillator's residuals
    _columns: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict, init=False)

    def selected(self) -> tuple[np.ndarray, np.ndarray]:
        """The sources that each target needs, and all p-values around those.

        A round adds the clearest few, and drops only the weakest, since sources can stand in for each other.
        """
        needed = np.zeros(self.widening.shape, bool)
        for _ in range(MOST_ROUNDS):
            tested, p_value = needed, self.around(needed, ~np.eye(len(needed), dtype=bool))
            gains, losses = (
                np.where(each, np.nan_to_num(p_value, nan=1), np.nan) for each in (~needed, needed)
            )
            ranks = np.argsort(np.argsort(gains, axis=1), axis=1)
            is_new = (gains < NEEDED) & (ranks < 4 + 2 * needed.sum(axis=1, keepdims=True))
            is_idle = (losses > NEEDED) & (losses >= np.fmax.reduce(losses, axis=1, keepdims=True) ** 2)
            if np.array_equal(needed := (needed | is_new) & ~is_idle, tested):
                break
        return tested, p_value

    def without_each(self, needed: np.ndarray, tested: np.ndarray, p_value: np.ndarray) -> np.ndarray:
        """With those `tested` anew, one of each target's at a time, on the residuals without it."""
        for turn in range(1, tested.sum(axis=1).max() + 1):
            own = tested & (np.cumsum(tested, axis=1) == turn)
            p_value = np.where(own, self.around(needed & ~own, own), p_value)
        return p_value

    def coef(self, sources: np.ndarray) -> np.ndarray:
        """Of the fit on these alone."""
        fit, coef = self.solved.fit, np.zeros(self.solved.fit.system.support.shape)
        for target, own in enumerate(sources):
            places, _, inverse = self._restricted(target, own)
            coef[target, places] = inverse @ self._plain(target, fit.system.total.vector[target])[places]
        return coef

    def around(self, sources: np.ndarray, tested: np.ndarray) -> np.ndarray:
        """Each `tested` source: by its coefficients if it is among the `sources`, and else by its scores."""
        coef, counts, p_value = self.coef(sources), self.solved.fit.counts, np.full(tested.shape, np.nan)
        all_sums, dof = self.solved.sums(coef), degrees_of_freedom(counts)
        for target in np.flatnonzero(tested.any(axis=1)).tolist():
            (places, columns, inverse), each = (
                self._restricted(target, sources[target]),
                self.layout.places(target),
            )
            sums = self._plain(target, all_sums[:, target])
            changes = sums[:, places] @ inverse.T
            sums = sums - changes @ columns.T
            value = sums.sum(axis=0)
            influence = sums - np.outer(counts / counts.sum(), value)
            value[places], influence[:, places] = coef[target, places], changes
            left = max(1 - len(places) / self.n_values, 0.5)  # of the noise, by the fit
            influence *= self.solved.fit.inflation * np.sqrt((1 + 1 / dof) / left)
            for kind in np.unique(self.layout.pairwise[target]):
                if len(at := np.flatnonzero(tested[target] & (self.layout.pairwise[target] == kind))):
                    cells = np.array([each[source] for source in at])
                    errors = influence[:, cells] * self.widening[target, at, None]
                    weights = harmonic_weights(self.layout.harmonics(target, at[0]))
                    p_value[target, at] = link_p_value(
                        Estimate(value[cells], errors, errors[:0], left * dof), weights
                    )
        return p_value

    def _restricted(self, target: int, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The places of the fit on these sources, their columns of the matrix, and the inverse on them."""
        each = self.layout.places(target)
        places = np.sort(
            np.concatenate([[0], each[target], *(each[source] for source in np.flatnonzero(sources))])
        )
        known, columns = self._columns.get(target, (places[:0], np.empty(0)))
        if not np.isin(places, known).all():
            known, system = np.union1d(known, places), self.solved.fit.system
            if system.terms.inverse is None:
                columns = system.total.matrix.columns(target, known)
            else:
                factor = system.terms.factor.of_equation(target)
                columns = factor.T @ system.total.matrix.of_equation(target) @ factor[:, known]
            self._columns[target] = known, columns
        columns = columns[:, np.searchsorted(known, places)]
        return (
            places,
            columns,
            np.linalg.inv(columns[places] + RIDGE * abs(columns[0, 0]) * np.eye(len(places))),
        )

    def _plain(self, target: int, sums: np.ndarray) -> np.ndarray:
        terms = self.solved.fit.system.terms
        return sums if terms.inverse is None else sums @ terms.factor.of_equation(target)

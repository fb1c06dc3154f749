"""From an equation and a recording to a solution with error bars."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skhocc._moments import Blocks, Equation, Moments, Sides, Whitening, block_imbalances, sum_moments
from skhocc._moments.blocks import affordable_blocks, joined
from skhocc._moments.sums import MOST_BLOCK_CELLS, block_cells
from skhocc._runs import Runs, Window
from skhocc._solution.solution import Estimate, Solution, degrees_of_freedom, ratio
from skhocc._solution.system import System

STRENGTH_PROBES = 8
PROBED_ONE_IN = 32
INFLUENCE_CELLS = 1 << 25


@dataclass(frozen=True)
class Fit:
    """A system, and what perturbs its right-hand side: enough to refit on fewer terms without the rows."""

    system: System
    imbalances: np.ndarray  # each block's sum of correlator times residual
    counts: np.ndarray  # the rows in each block
    doubts: np.ndarray  # the changes of the right-hand side that would give the other defensible fits
    moments: Moments | None = None  # of each block, where they were kept

    @cached_property
    def solution(self) -> Solution:
        redundant, entangled = self.system.dependence()
        used = self.system.support & ~redundant
        entangled |= self.system.support & (used.sum(axis=1, keepdims=True) >= self.counts.sum())
        value, influence = (
            self.system.solve(self.system.total.vector)[0],
            self.system.solve(self.imbalances)[0],
        )
        doubts = self.system.solve(self.doubts)[0] if len(self.doubts) else influence[:0]
        coef = Estimate(value, influence, doubts, degrees_of_freedom(self.counts))
        return Solution(self.system.terms, coef, self.counts, used, redundant, entangled)

    @cached_property
    def strength(self) -> np.ndarray:
        """How well the correlators track each equation's terms: 1 at best, and errors grow as its inverse.

        It is the inverse rms of the inverse canonical correlations, on random directions if there are many.
        """
        correlators = self.system.correlators or self.system.terms
        n_equations, size = self.system.total.vector.shape
        if size <= 4 * STRENGTH_PROBES:
            probes = np.repeat(np.eye(size)[:, None], n_equations, axis=1)
        else:
            count = STRENGTH_PROBES if size < 200 else 1
            probes = np.random.default_rng(0).choice([-1, 1], (count, n_equations, size)) / np.sqrt(count)
        probes *= self.counts.sum()
        if correlators.inverse is None:
            probes = correlators.factor.transposed @ probes
        response = self.system.terms.factor @ self.system.solve(probes)[0]
        return np.sqrt(ratio(self.solution.used.sum(axis=1), np.sum(response**2, axis=(0, 2))))

    def restricted(self, support: np.ndarray) -> "Fit":
        return replace(self, system=replace(self.system, support=support))

    def joined(self, size: int) -> "Fit":
        """The same fit, with errors from blocks `size` times as long."""
        if size == 1:
            return self
        counts = joined(self.counts, size)
        shrinkage = (1 + 1 / degrees_of_freedom(counts)) / (1 + 1 / degrees_of_freedom(self.counts))
        moments = self.moments and self.moments.map(lambda part: joined(part, size))
        return replace(
            self,
            imbalances=joined(self.imbalances, size) * np.sqrt(shrinkage),
            counts=counts,
            moments=moments,
        )

    def doubting(self, deviations: list[np.ndarray]) -> "Fit":
        """The same fit, with intervals that also reach its coefficients plus each of `deviations`."""
        if not deviations:
            return self
        doubts = self.system.total.matrix @ self.system.terms.to_working(np.array(deviations))
        return replace(self, doubts=np.concatenate([self.doubts, doubts]))


def all_blocks(runs: Runs, equation: Equation, cells: int = INFLUENCE_CELLS) -> Blocks:
    """As many as `cells` of influence allow; or somewhat fewer, if their moments can then all be kept."""
    most = affordable_blocks(equation.terms.design.index.size, cells)
    kept = MOST_BLOCK_CELLS // block_cells(equation)
    return Blocks.covering(runs, min(most, kept) if 2 * kept >= most else most)


def fit_all_rows(runs: Runs, equation: Equation, support: np.ndarray, memory: int) -> Fit:
    """The fit to the whole recording, with errors from blocks that outlast `memory` rows."""
    blocks = all_blocks(runs, equation)
    return fit_equation(runs, equation, blocks, support).joined(blocks.outlasting(memory))


def fit_equation(runs: Runs, equation: Equation, blocks: Blocks, support: np.ndarray) -> Fit:
    """Sum the moments over `blocks`, and solve them."""
    moments, gram = sum_moments(runs, equation, blocks), correlator_gram(runs, equation, blocks)
    counts = blocks.counts(runs, equation.before, equation.after)
    system = System(equation.terms, moments.total(), support, equation.correlators, gram)
    if len(moments) == len(blocks):
        return fit_blocks(system, moments, counts)
    working = system.solve(system.total.vector)[1]
    imbalances = block_imbalances(runs, equation, blocks, working)
    # The pull of a few blocks stands for all: it is how far their imbalance moves with their influence.
    probed, pulls = np.argsort(counts, kind="stable")[::-PROBED_ONE_IN], np.zeros((2, len(support)))
    for block in probed:
        influence = system.solve(imbalances[block])[1]
        moved = block_imbalances(
            runs, equation, Blocks(blocks.starts[[block]], blocks.length), working - influence
        )[0]
        own, pulled = (
            system.terms.factor @ system.solve(each)[0]
            for each in (imbalances[block], moved - imbalances[block])
        )
        pulls += np.vecdot(own, pulled), np.vecdot(own, own)
    return fit_imbalances(system, imbalances, counts, float(np.median(ratio(*pulls))))


def fit_blocks(system: System, moments: Moments, counts: np.ndarray) -> Fit:
    """The fit from the moments of each block alone."""
    imbalances = moments.imbalance(system.solve(system.total.vector)[1])
    # A block pulls the fit towards itself, which shrinks its residuals. Half of that pull, added back,
    # makes the variance unbiased to first order (all of it would be the jackknife).
    imbalances += 0.5 * (moments.matrix @ system.solve(imbalances)[1])
    return Fit(system, imbalances, counts, imbalances[:0], moments)


def fit_imbalances(system: System, imbalances: np.ndarray, counts: np.ndarray, pull: float = 0.0) -> Fit:
    """The fit where the blocks' matrices were not kept, so that their `pull` is known only on average."""
    spare_rows = np.maximum(counts.sum() - system.support.sum(axis=1), 1)
    least = counts.sum() / spare_rows * (1 + 1 / degrees_of_freedom(counts))
    imbalances *= np.sqrt(np.maximum(least, 1 / (1 - min(pull, 0.9))))[:, None]
    return Fit(system, imbalances, counts, imbalances[:0])


def correlator_gram(runs: Runs, equation: Equation, blocks: Blocks) -> np.ndarray | None:
    """The sums of products of the user's own correlators."""
    if equation.correlators is None:
        return None
    return (
        sum_moments(runs, _CorrelatorsAsTerms(equation, equation.correlators), blocks).total().matrix.shared
    )


@dataclass(frozen=True)
class _CorrelatorsAsTerms:
    equation: Equation
    terms: Whitening
    correlators: None = None

    @property
    def before(self) -> int:
        return self.equation.before

    @property
    def after(self) -> int:
        return self.equation.after

    def sides(self, window: Window) -> Sides:
        sides = self.equation.sides(window)
        targets = sides.stacked[self.equation.terms.design.program.n_outputs :]
        return replace(sides, stacked=np.concatenate([sides.correlators, targets]))

"""From an equation and a recording to a solution with error bars."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skhocc._inference.estimate import Estimate, degrees_of_freedom, ratio
from skhocc._inference.solution import Solution
from skhocc._inference.system import System
from skhocc._moments import (
    Blocks,
    Equation,
    Moments,
    RunningMoments,
    correlator_gram,
    moment_residuals,
    sum_moments,
)
from skhocc._moments.blocks import affordable_blocks, taper_for, wanted_blocks
from skhocc._moments.sums import MOST_BLOCK_CELLS, block_cells
from skhocc._runs import Runs
from skhocc._runs.outliers import Outliers
from skhocc._runs.source import Source

# First-order errors are too small where the correlators' strength is below WEAK, and the first-stage F
# statistic of the weakest combination of terms is below FIRST_STAGE (Staiger and Stock ask for 10 at least).
WEAK, FIRST_STAGE = 0.2, 30
ROUNDING = 1e-8  # the relative precision of a solution of normal equations: the root of that of float64
STRENGTH_PROBES = 8
PROBED_ONE_IN = 32
INFLUENCE_CELLS = 1 << 25


@dataclass(frozen=True)
class Fit:
    """A system, and what perturbs its right-hand side: enough to refit on fewer terms without the rows."""

    system: System
    residuals: np.ndarray  # the moment residuals: each block's sum of correlator times residual
    counts: np.ndarray  # the rows in each block
    alternatives: np.ndarray  # the changes of the right-hand side that would give the other defensible fits
    moments: Moments | None = None  # of each block, where they were kept
    inflation: float = 1.0  # of the moment residuals, for the blocks' overlap
    coverage: float | np.ndarray = 1.0  # the strength that perfect correlators would have

    @cached_property
    def solution(self) -> Solution:
        redundant, entangled = self.system.dependence()
        used = self.system.support & ~redundant
        entangled |= self.system.support & (used.sum(axis=1, keepdims=True) >= self.counts.sum())
        value = self.system.solve(self.system.total.vector)[0]
        influence = self.system.solve(self.residuals)[0]
        alternatives = self.system.solve(self.alternatives)[0] if len(self.alternatives) else influence[:0]
        coef = Estimate(value, influence, alternatives, degrees_of_freedom(self.counts))
        return Solution(self.system.terms, coef, self.counts, used, redundant, entangled)

    @cached_property
    def strength(self) -> np.ndarray:
        """How well the correlators track each equation's terms: 1 at best, and errors grow as its inverse.

        It is the inverse rms of the inverse canonical correlations, on random directions if there are many.
        """
        n_equations, size = self.system.total.vector.shape
        if size <= 4 * STRENGTH_PROBES:
            probes = np.repeat(np.eye(size)[:, None], n_equations, axis=1)
        else:
            count = STRENGTH_PROBES if size < 200 else 1
            probes = np.random.default_rng(0).choice([-1, 1], (count, n_equations, size)) / np.sqrt(count)
        response = (
            self.system.terms.factor
            @ self.system.solve(self.system.of_orthonormal(probes * self.counts.sum()))[0]
        )
        return (
            np.sqrt(ratio(self.solution.used.sum(axis=1), np.sum(response**2, axis=(0, 2)))) / self.coverage
        )

    def is_weak(self, smoothing: int = 1) -> np.ndarray:
        """The equations whose correlators are weak, unless many rows or `smoothing` make up for it."""
        first_stage = ratio(smoothing * self.counts.sum() * self.strength**2, self.solution.used.sum(axis=1))
        return (self.strength < WEAK) & (first_stage < FIRST_STAGE) & self.solution.used.any(axis=1)

    def restricted(self, support: np.ndarray) -> "Fit":
        return replace(self, system=self.system.restricted(support))

    def spanning(self, deviations: list[np.ndarray]) -> "Fit":
        """The same fit, with intervals that also reach its coefficients plus each of `deviations`."""
        if not deviations:
            return self
        changes = self.system.total.matrix @ self.system.terms.to_working(np.array(deviations))
        return replace(self, alternatives=np.concatenate([self.alternatives, changes]))


def fit_recording(
    source: Source,
    pilot: Runs,
    equation: Equation,
    support: np.ndarray,
    prepare: Callable[[Runs], Runs],
    *,
    memory: int = 0,
    is_tapered: bool = False,
) -> tuple[Fit, Outliers | None]:
    """The fit to all rows, with errors from blocks that outlast the equation's margins and `memory` rows.

    `prepare` is whatever was done to the `pilot` runs after they were read. If those are not all the
    rows, the cells that it sets aside are returned, too.
    """
    margin = equation.before + equation.after
    if source.is_lazy:
        sums, outliers = source.summed(
            pilot, margin, prepare, lambda runs, weight: RunningMoments.of(runs, equation, weight, is_tapered)
        )
        return fit_running(sums, support, is_tapered, memory), outliers
    blocks = Blocks.covering(
        pilot, affordable(equation), max(memory, margin - 1), is_tapered, equation.shortest_block
    )
    return fit_equation(pilot, equation, blocks, support), None


def affordable(equation: Equation, cells: int = INFLUENCE_CELLS) -> int:
    """As many blocks as `cells` of influence allow; or somewhat fewer, if their moments can then be kept."""
    most = affordable_blocks(equation.terms.design.index.size, cells)
    kept = MOST_BLOCK_CELLS // block_cells(equation)
    return min(most, kept) if 2 * kept >= most else most


def fit_equation(runs: Runs, equation: Equation, blocks: Blocks, support: np.ndarray) -> Fit:
    """Sum the moments over `blocks`, and solve them."""
    moments, gram = sum_moments(runs, equation, blocks), correlator_gram(runs, equation, blocks)
    counts, overlap = blocks.counts(runs, equation.before, equation.after), blocks.overlap
    system = System(equation.terms, moments.total(), support, equation.correlators, gram)
    if len(moments) == len(blocks):
        return fit_blocks(system, moments, counts, overlap)
    working = system.solve(system.total.vector)[1]
    residuals = moment_residuals(runs, equation, blocks, working)
    # The leverage of a few blocks stands for all: it is how far their residuals move with their influence.
    probed, products = np.argsort(counts, kind="stable")[::-PROBED_ONE_IN], np.zeros((2, len(support)))
    for block in probed:
        alone = replace(blocks, starts=blocks.starts[[block]])
        without = moment_residuals(runs, equation, alone, working - system.solve(residuals[block])[1])[0]
        own, moved = (
            system.terms.factor @ system.solve(each)[0]
            for each in (residuals[block], without - residuals[block])
        )
        products += np.vecdot(own, moved), np.vecdot(own, own)
    return fit_residuals(system, residuals, counts, float(np.median(ratio(*products))), overlap)


def fit_running(sums: RunningMoments, support: np.ndarray, is_tapered: bool, memory: int = 0) -> Fit:
    """The fit to a recording that came in pieces."""
    equation = sums.equation
    memory = max(memory, equation.before + equation.after - 1)
    sums = sums.regrouped(wanted_blocks(sums.n_rows, memory, is_tapered))
    system = System(equation.terms, sums.moments.total(), support, equation.correlators, sums.gram)
    length = max(1, sums.n_rows // len(sums.counts))
    return fit_blocks(system, sums.moments, sums.counts, is_tapered * taper_for(length) / length)


def fit_blocks(system: System, moments: Moments, counts: np.ndarray, overlap: float = 0.0) -> Fit:
    """The fit from the moments of each block alone; `overlap` is their taper over their length."""
    residuals = moments.residuals(system.solve(system.total.vector)[1])
    # A block's leverage H shrinks its own residuals, and (1 - H)^(-1/2) makes the variance unbiased (Bell and
    # McCaffrey). One term of its series will do, except that tapered blocks are few and long.
    term = residuals
    for order in range(1, 5 if overlap else 2):
        term = (1 - 0.5 / order) * (moments.matrix @ system.solve(term)[1])
        residuals = residuals + term
    return _finished(system, residuals, counts, overlap, moments)


def fit_residuals(
    system: System, residuals: np.ndarray, counts: np.ndarray, leverage: float = 0.0, overlap: float = 0.0
) -> Fit:
    """The fit where the blocks' matrices were not kept, so that their `leverage` is known only on average."""
    spare_rows = np.maximum(counts.sum() - system.support.sum(axis=1), 1)
    least = counts.sum() / spare_rows * (1 + 1 / degrees_of_freedom(counts))
    residuals *= np.sqrt(np.maximum(least, 1 / (1 - min(leverage, 0.9))))[:, None]
    return _finished(system, residuals, counts, overlap, None)


def _finished(
    system: System, residuals: np.ndarray, counts: np.ndarray, overlap: float, moments: Moments | None
) -> Fit:
    inflation = (1 - overlap / 3) ** -0.5  # the squares of a tapered block's weights sum to that share
    residuals *= inflation
    # The residuals of an exact equation are rounding error, whose pattern would pass for evidence in any
    # test. Fixed signs of a size well above it take its place.
    sums = system.total.vector
    is_exact = np.einsum("bnp,bnp->n", residuals, residuals) < ROUNDING**2 * np.vecdot(sums, sums)
    if is_exact.any():
        signs = np.random.default_rng(0).choice([-1.0, 1.0], residuals.shape) / np.sqrt(residuals[:, 0].size)
        sizes = np.linalg.norm(system.terms.factor @ system.solve(sums)[0], axis=1, keepdims=True)
        residuals[:, is_exact] = system.of_orthonormal(ROUNDING * counts.sum() * sizes * signs)[:, is_exact]
    return Fit(system, residuals, counts, residuals[:0], moments, inflation)

"""Trial fits on some of the rows, from which the automatic choices are made."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from statistics import median

import numpy as np

from skhocc._inference.fit import INFLUENCE_CELLS, WEAK, Fit, affordable, fit_equation
from skhocc._moments import Blocks, Equation
from skhocc._runs import Runs

# Rows. A few can confirm that there is no memory, but it takes many to tell where one ends.
SMALL, MEDIUM, LARGE = 1 << 13, 1 << 15, 1 << 18
MOST_PRODUCTS = 2e9  # multiplications in one pilot fit
ROWS_PER_TERM = 12
FEWEST_BLOCKS = 16


@dataclass
class Pilot:
    """Fits equations on the same `blocks`, each once. They hold this `share` of the recording."""

    runs: Runs
    blocks: Blocks
    support: np.ndarray
    share: float
    coverage: float = 1.0  # the strength that perfect correlators have on these rows, which see few states
    _fits: dict[Equation, Fit] = field(default_factory=dict, init=False)
    _strengths: dict[Equation, float] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, runs: Runs, whole: Blocks, equation: Equation, support: np.ndarray, n_rows: int) -> "Pilot":
        """On about `n_rows` from all over `whole`: fewer if they are costly, and more if terms are many."""
        design = equation.terms.design
        n_equations, n_places = design.index.shape
        affordable_rows = int(MOST_PRODUCTS / (n_equations * n_places * (3 + design.n_own)))
        n_rows, shortest = (
            max(min(n_rows, affordable_rows), SMALL, ROWS_PER_TERM * n_places),
            equation.shortest_block,
        )
        # Blocks that cannot be shorter must be fewer.
        one_in = max(len(whole) // max(n_rows // max(shortest, 1), FEWEST_BLOCKS), 1)
        some = replace(whole, starts=whole.starts[::one_in])
        blocks = sample(runs, some, max(n_rows, len(some) * shortest))
        return cls(runs, blocks, support, blocks.n_rows / whole.n_rows)

    def fit(self, equation: Equation) -> Fit:
        if equation not in self._fits:
            fit = fit_equation(self.runs, equation, self.blocks, self.support)
            self._fits[equation] = replace(fit, moments=None)
        return self._fits[equation]

    def strength(self, equation: Equation) -> float:
        """The correlators' strength in the typical equation; zero without enough rows or any solution."""
        if equation not in self._strengths:
            self._strengths[equation] = 0.0
            if has_rows(
                self.runs, self.blocks, equation.before, equation.after, self.support.sum(axis=1).max()
            ):
                with suppress(np.linalg.LinAlgError):
                    self._strengths[equation] = median(self.fit(equation).strength.tolist())
        return self._strengths[equation]

    def is_strong(self, equation: Equation, smoothing: int = 1) -> bool:
        """Whether it may be chosen, or count as evidence."""
        if (strength := self.strength(equation)) > WEAK * self.coverage:
            return True
        return strength > 0 and self.fit(equation).is_weak(smoothing).mean() < 0.5


def pilot_blocks(runs: Runs, equation: Equation, is_tapered: bool = False) -> Blocks:
    """All rows, in few enough blocks that the influences of many fits can be held at once."""
    most = affordable(equation, INFLUENCE_CELLS // 32)
    return Blocks.covering(runs, most, 0, is_tapered, equation.shortest_block)


def sample(runs: Runs, whole: Blocks, n_rows: int) -> Blocks:
    """About `n_rows` from all over the recording; or all, if those would mostly fall into its gaps."""
    blocks = whole.thinned(n_rows)
    return blocks if 4 * blocks.counts(runs, 0, 1).sum() >= blocks.n_rows else whole


def has_rows(runs: Runs, blocks: Blocks, before: int, after: int, n_terms: int = 0) -> bool:
    """Whether these margins are short against the record, and leave enough of its rows."""
    rows, at_most = blocks.counts(runs, before, after).sum(), blocks.counts(runs, 0, 1).sum()
    is_short = max(before, after - 1) <= at_most / 12 and rows >= 0.3 * at_most
    is_least = before <= 1 and after <= 3  # that measurement noise can be met with, so worth any loss of rows
    return bool((is_short or is_least) and rows >= 2 * n_terms + 2)

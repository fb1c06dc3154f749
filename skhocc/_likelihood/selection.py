"""The terms that the likelihood needs: chosen on its quadratic model, which is then made anew around them."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import linalg

from skhocc._inference import Estimate
from skhocc._inference.constraints import Constraints, allowed_rivals, needed_under
from skhocc._inference.subsets import INDEPENDENT_ERRORS, Rival, Search, Subset, prices
from skhocc._likelihood.checks import is_exact
from skhocc._likelihood.filtering import Pass, inverse_root, run
from skhocc._likelihood.problem import Problem
from skhocc._likelihood.scoring import from_afar, maximise
from skhocc._moments import Whitening

# A search starts from a rough fit of all terms, of those of low degree, or of none.
FIRST_DEGREES = (np.inf, 2, -1)
ROUGH_PASSES, PASSES, TOLERANCE = 8, 12, 0.2
MOST_ROUNDS = 8  # from one start
MOST_FITS = 16  # in all, counted by their steps
UNDRIVEN = 1e-3  # of the measurement variance: process noise that leaves no room for a missing term


@dataclass
class Selection:
    """Subsets count the places of `support` in order."""

    problem: Problem
    support: np.ndarray
    terms: Whitening
    _fits: dict[Subset, Pass] = field(default_factory=dict, init=False)
    _steps: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        self._degrees = self.problem.design.degrees
        self._relations = linalg.block_diag(
            *(self.terms.relations(at, np.flatnonzero(used)) for at, used in enumerate(self.support))
        )
        self._n_rows = self.problem.series.n_steps
        self._prices = np.concatenate(
            [prices(each[used], self._n_rows) for each, used in zip(self._degrees, self.support, strict=True)]
        )

    def best(self) -> Pass | None:
        """None if no fit is finite. A start that leaves nothing to explain, or adds nothing, is the last."""
        found = None
        for degree in FIRST_DEGREES:
            free = self.independent & (self._degrees <= degree)
            if self._is_spent or (degree < np.inf and np.array_equal(free, self.independent)):
                continue
            end = self._climb(from_afar(self.problem, free, ROUGH_PASSES, 1.0))
            if not self._fits:
                continue
            earlier, found = found, min(self._fits, key=self.cost)
            guess = self._fits[found].guess
            is_undriven = np.all(
                guess.intensity * self.problem.series.kick < UNDRIVEN * guess.measurement_noise
            )
            if is_undriven or is_exact(self._fits[found]) or end == found == earlier:
                break
        return None if found is None else self._fits[found]

    @property
    def independent(self) -> np.ndarray:
        return self._mask(tuple(np.flatnonzero(np.diag(self._relations)).tolist()))

    def cost(self, subset: Subset) -> float:
        inflation = max(map(self._inflation, self._fits.values()))
        return self._fits[subset].deviance + inflation * self._prices[list(subset)].sum()

    def price(self, chosen: Pass) -> float:
        return self._inflation(chosen) * self._prices[chosen.free[self.support]].sum()

    def rivals(self, chosen: Pass, whole: Pass, constraints: Constraints | None) -> list[Rival]:
        """Of the `chosen` terms, by the pass on the `whole` support around them."""
        subset, search = tuple(np.flatnonzero(chosen.free[self.support]).tolist()), self._search(whole)
        if subset not in self._fits:  # the constraints have decided
            return []
        costs = search.excess(subset)
        costs |= {each: self.cost(each) - self.cost(subset) for each in self._fits}
        return allowed_rivals(constraints, Rival.among(costs, subset, self._mask, self._inflation(whole)))

    def under(self, constraints: Constraints, chosen: Pass) -> np.ndarray:
        """The terms to keep under the constraints, by the quadratic model around the `chosen` ones."""
        whole = run(chosen.smoothed, self.support)
        if not np.isfinite(whole.deviance):
            return chosen.free | constraints.named.reshape(self.support.shape) & self.support
        columns = whole.factor[:, : len(self._prices)]
        target = whole.factor[:, -1] + columns @ whole.guess.coef[self.support]

        def estimate(free: np.ndarray) -> Estimate:
            own, obeyed = columns[:, free[self.support]], constraints.on(free)
            root, value = inverse_root(own), np.zeros(free.shape)
            influence = np.zeros((len(root), *free.shape))
            value[free] = obeyed.nearest(root.T @ (root @ (target @ own)), root)
            influence[:, free] = obeyed.along(root, root)
            return Estimate(value, influence, influence[:0], self._n_rows)

        least_t = np.sqrt(self._prices.min() * self._inflation(chosen))
        return needed_under(constraints, chosen.free, chosen.guess.coef, self.support, estimate, least_t)

    @property
    def _is_spent(self) -> bool:
        """Terms that cannot follow the rows lead to stiff fits that never converge, and each is costly."""
        return self._steps > MOST_FITS * max(len(self.problem.series), 1500)

    def _climb(self, latest: Pass) -> Subset:
        current: Subset = ()
        seen = set()
        for _ in range(MOST_ROUNDS):
            if self._is_spent:
                break
            whole = (
                latest if np.array_equal(latest.free, self.support) else run(latest.smoothed, self.support)
            )
            if not np.isfinite(whole.deviance):
                break
            search = self._search(whole)
            subset = search.best([current], np.nonzero(self.support)[0])
            if subset in seen:
                break
            free, coef = self._mask(subset), np.zeros(self.support.shape)
            coef[self.support] = search.solve(subset)
            latest = maximise(self.problem, replace(whole.smoothed, coef=coef), free, PASSES, TOLERANCE)
            self._steps += len(latest.guess.series) * (1 if latest.has_converged else 3)
            if not latest.has_converged:
                again = from_afar(self.problem, free, 2 * PASSES, TOLERANCE)
                latest = min(latest, again, key=lambda each: each.deviance)
            if not np.isfinite(latest.deviance):
                break
            self._fits[subset] = min(latest, self._fits.get(subset, latest), key=lambda each: each.deviance)
            seen.add(current := subset)
        return current

    def _search(self, whole: Pass) -> Search:
        # Where the terms are redundant, their sum can still make a fit stiff, which would pass for precision.
        columns = whole.factor[: len(self._prices), : len(self._prices)] @ self._relations
        target = whole.factor[: len(columns), -1] + columns @ whole.guess.coef[self.support]
        return Search(columns, target, self._prices * self._inflation(whole))

    def _inflation(self, latest: Pass) -> float:
        return max(1, self._n_rows / INDEPENDENT_ERRORS) if is_exact(latest) else 1.0

    def _mask(self, subset: Subset) -> np.ndarray:
        mask = np.zeros_like(self.support)
        mask[self.support] = np.isin(np.arange(len(self._prices)), subset)
        return mask

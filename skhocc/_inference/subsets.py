"""The subset of columns with the least squared misfit plus price, by adding, dropping and swapping."""

import heapq
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import lapack

Subset = tuple[int, ...]

RIDGE = 1e-11  # keeps the columns independent
PATIENCE = 12  # subsets that are examined after the best
BRANCHES = 3  # of each kind of move
CLOSE = 6  # the excess of cost at which another subset is a twentieth as likely
NARROW = 2  # the same for one that only adds terms, as some term nearly always could
MOST_RIVALS = 5
# Residuals below EXACT of the drift, and correlated by over SMOOTH_ERROR from row to row, are a solver's
# error. Some term always fits a part of that, so they count as no more than INDEPENDENT_ERRORS rows.
EXACT, SMOOTH_ERROR, INDEPENDENT_ERRORS = 0.03, 0.3, 30


@dataclass(frozen=True)
class Rival:
    """A set of terms that fits about as well without one of those chosen; or hardly worse, with more."""

    support: np.ndarray
    odds: float  # for it, against the chosen set

    @classmethod
    def among(
        cls,
        excess: dict[Subset, float],
        chosen: Subset,
        mask: Callable[[Subset], np.ndarray],
        unit: float = 1.0,
    ) -> list["Rival"]:
        close = sorted(
            (cost / unit, each)
            for each, cost in excess.items()
            if each != chosen and cost < (NARROW if {*each} > {*chosen} else CLOSE) * unit
        )
        return [cls(mask(each), float(np.exp(-max(cost, 0) / 2))) for cost, each in close[:MOST_RIVALS]]


@dataclass
class Search:
    """`costs` holds every subset that was seen, or lay one good move from such."""

    columns: np.ndarray
    target: np.ndarray
    prices: np.ndarray
    costs: dict[Subset, float] = field(default_factory=dict, init=False)
    _examined: set[Subset] = field(default_factory=set, init=False)

    def __post_init__(self) -> None:
        self.norms = np.maximum(np.linalg.norm(self.columns, axis=0), np.finfo(float).tiny)
        size = len(self.norms)
        both = np.vstack(
            [np.column_stack([self.columns / self.norms, self.target]), RIDGE * np.eye(size, size + 1)]
        )
        factor = np.asarray(np.linalg.qr(both, mode="r"))
        self._unit, self._target = np.asfortranarray(factor[:, :-1]), factor[:, -1].copy()

    def best(self, starts: Iterable[Subset], groups: np.ndarray) -> Subset:
        """Also from all columns and from none, and then likewise within each group, such as an equation."""
        everything = np.arange(len(self.prices))
        found = [self._descend(each, 0) for each in (*starts, self._pruned(everything), ())]
        best = min(found, key=self.costs.__getitem__)
        for group in np.unique(groups):
            others = [each for each in best if groups[each] != group]
            full = self._pruned(np.union1d(others, everything[groups == group]).astype(np.intp))
            best = min(
                best, self._descend(full, 0), self._descend(tuple(others), 0), key=self.costs.__getitem__
            )
        self._examined.clear()
        return self._descend(best, PATIENCE)

    def excess(self, subset: Subset) -> dict[Subset, float]:
        """How much more than this one the subsets around it cost."""
        self._examined.clear()
        self._descend(subset, PATIENCE)
        return {each: cost - self.costs[subset] for each, cost in self.costs.items()}

    def solve(self, subset: Subset) -> np.ndarray:
        """A coefficient for every column."""
        coef = np.zeros(len(self.prices))
        if subset:
            basis, inverse = self._factors(list(subset))
            coef[list(subset)] = inverse @ (self._target @ basis)
        return coef / self.norms

    def _descend(self, start: Subset, patience: int) -> Subset:
        queue, best, idle = [(-np.inf, start)], start, 0
        while queue and (idle <= patience):
            cost, subset = heapq.heappop(queue)
            if subset in self._examined:
                best = min(best, subset, key=self.costs.__getitem__)
                idle += not patience
                continue
            if not patience and subset != start and cost >= self.costs[best]:
                break
            for each in self._examine(subset):
                heapq.heappush(queue, (self.costs[each], each))
            best, idle = (subset, 0) if self.costs[subset] <= self.costs[best] else (best, idle + 1)
        return best

    def _examine(self, subset: Subset) -> list[Subset]:
        """Record its cost, and return its best neighbours."""
        kept = list(subset)
        basis, inverse = self._factors(kept)
        rest, others = (each - basis @ (basis.T @ each) for each in (self._target, self._unit))
        cost = self.costs[subset] = rest @ rest + self.prices[kept].sum()
        self._examined.add(subset)
        # Each kept column has a direction that the other kept ones lack, which is freed if it is dropped.
        own = inverse / np.linalg.norm(inverse, axis=1, keepdims=True) @ basis.T
        lost, shared = np.append(own @ self._target, 0), np.vstack([own @ self._unit, 0 * self.prices])
        gains = (rest @ others + lost[:, None] * shared) ** 2 / (
            np.vecdot(others.T, others.T) + shared**2 + 1e-300
        )
        gains[:, kept] = -np.inf
        dropping = cost + lost**2 - np.append(self.prices[kept], 0)
        changed = dropping[:, None] + self.prices - gains
        moves = [(dropping[at], at, None) for at in np.argsort(dropping[:-1])[:BRANCHES]]
        moves += [(changed[-1, new], -1, new) for new in np.argsort(changed[-1])[:BRANCHES]]
        swaps = np.argsort(changed[:-1], axis=None)[:BRANCHES]
        moves += [
            (changed[at, new], at, new) for at, new in zip(*np.divmod(swaps, len(self.prices)), strict=True)
        ]
        found = []
        for value, at, new in moves:
            if np.isfinite(value):
                members = {*kept, *(() if new is None else (int(new),))} - ({kept[at]} if at >= 0 else set())
                self.costs.setdefault(neighbour := tuple(sorted(members)), value)
                found.append(neighbour)
        return found

    def _pruned(self, kept: np.ndarray) -> Subset:
        """Less the columns that are not worth their price, several at a time while those are many."""
        while len(kept):
            basis, inverse = self._factors(kept)
            worth = (inverse @ (self._target @ basis)) ** 2 / np.vecdot(inverse, inverse) - self.prices[kept]
            if not (count := np.count_nonzero(worth < 0)):
                break
            kept = np.delete(kept, np.argsort(worth)[: max(1, count // 6)])
        return tuple(kept.tolist())

    def _factors(self, kept: list[int] | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """An orthonormal basis of these columns, and the matrix that turns them into it."""
        if not len(kept):
            return self._unit[:, :0], np.empty((0, 0))
        packed, scales = lapack.dgeqrf(self._unit[:, kept])[:2]
        return lapack.dorgqr(packed, scales)[0], lapack.dtrtri(np.triu(packed[: len(kept)]))[0]


def naming_costs(degrees: np.ndarray) -> np.ndarray:
    """Naming one of n terms that are as simple costs log n, which is 2 log n in squared z-score."""
    return 2 * np.log(np.searchsorted(np.sort(degrees), degrees, side="right"))


def prices(degrees: np.ndarray, n_rows: int) -> np.ndarray:
    """Schwarz's, plus that of naming a term: its degree, and twice the log of the number as simple."""
    degrees = np.maximum(degrees, 1)  # a constant depends on the origin, so it is no simpler than a slope
    return np.log(n_rows) + degrees + naming_costs(degrees)

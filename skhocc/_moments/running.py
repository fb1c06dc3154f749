"""The moments of the pieces seen so far, in a bounded number of blocks."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skhocc._moments.blocks import Blocks, affordable_blocks
from skhocc._moments.sums import MOST_BLOCK_CELLS, Moments, block_cells, correlator_gram, sum_moments
from skhocc._moments.whitening import Whitening, merged, whiten
from skhocc._runs import Runs


@dataclass(frozen=True)
class RunningMoments:
    """Sums that merge in order of time. They need no more memory as the rows grow.

    The first rows may span a small part of the states, and coordinates made for them would cost later rows
    their precision. So `sketches` follow all rows, and the sums move to them whenever they have drifted.
    """

    equation: Any  # an `Equation` that is a dataclass; it holds the coordinates that the sums are in
    sketches: tuple[Whitening, ...]  # for the terms, and any correlators of the user's
    moments: Moments
    counts: np.ndarray
    gram: np.ndarray | None

    @classmethod
    def of(cls, runs: Runs, equation: Any, weight: int, is_tapered: bool) -> "RunningMoments | None":
        """The sums over a piece, near the coordinates that `weight` other rows gave `equation`."""
        n_rows = runs.count(equation.before, equation.after)
        if n_rows == 0:
            return None
        known = _coordinates(equation)
        sketches = tuple(
            whiten(each.design.corrected(None), runs, tolerance=each.tolerance) for each in known
        )
        share = n_rows / (n_rows + weight)
        equation = _following(equation, [merged(*pair, share) for pair in zip(known, sketches, strict=True)])
        most = int(np.ceil(_most_blocks(equation) * share))
        blocks = Blocks.covering(runs, most, 0, is_tapered, equation.shortest_block)
        counts = blocks.counts(runs, equation.before, equation.after)
        moments = sum_moments(runs, equation, blocks, apart=True)
        return cls(equation, sketches, moments, counts, correlator_gram(runs, equation, blocks))

    @classmethod
    def of_total(
        cls, equation: Any, total: Moments, gram: np.ndarray | None, residuals: np.ndarray, counts: np.ndarray
    ) -> "RunningMoments":
        """Blocks that add up to `total` and have these moment residuals; they share out its matrix."""
        groups = _equal_groups(counts, _most_blocks(equation))
        counts, residuals = np.add.reduceat(counts, groups), np.add.reduceat(residuals, groups)
        shares = counts / counts.sum()
        mean = total.map(lambda part: np.multiply.outer(shares, part))
        vector = mean.vector + residuals - np.multiply.outer(shares, residuals.sum(axis=0))
        return cls(equation, _coordinates(equation), Moments(mean.matrix, vector), counts, gram)

    @property
    def n_rows(self) -> int:
        return int(self.counts.sum())

    def then(self, later: "RunningMoments | None") -> "RunningMoments":
        if later is None:
            return self
        share = later.n_rows / (self.n_rows + later.n_rows)
        sketches = [merged(*pair, share) for pair in zip(self.sketches, later.sketches, strict=True)]
        equation = _following(self.equation, sketches)
        first, second = self.moved(equation), later.moved(equation)
        moments = Moments.concatenate([first.moments, second.moments])
        counts = np.append(self.counts, later.counts)
        gram = None if first.gram is None else first.gram + second.gram
        joint = RunningMoments(equation, tuple(sketches), moments, counts, gram)
        return joint.regrouped(_most_blocks(equation)) if len(counts) > 2 * _most_blocks(equation) else joint

    def regrouped(self, n_blocks: int) -> "RunningMoments":
        groups = _equal_groups(self.counts, n_blocks)
        moments = self.moments.map(lambda part: np.add.reduceat(part, groups))
        return replace(self, moments=moments, counts=np.add.reduceat(self.counts, groups))

    def moved(self, equation: Any) -> "RunningMoments":
        changes = [
            old.change_to(new)
            for old, new in zip(_coordinates(self.equation), _coordinates(equation), strict=True)
        ]
        terms, correlators = changes[0], changes[-1]
        gram = (
            self.gram
            if self.gram is None or correlators is None
            else correlators.shared.T @ self.gram @ correlators.shared
        )
        return replace(self, equation=equation, moments=self.moments.changed(correlators, terms), gram=gram)


def _coordinates(equation: Any) -> tuple[Whitening, ...]:
    return (equation.terms,) if equation.correlators is None else (equation.terms, equation.correlators)


def _following(equation: Any, sketches: list[Whitening]) -> Any:
    """The equation in the sketches' coordinates, unless its own are near them: each move costs digits."""
    updates = {}
    for name, own, sketch in zip(("terms", "correlators"), _coordinates(equation), sketches, strict=False):
        old, new = (
            np.abs(np.append(np.diag(each.factor.shared), np.diagonal(each.factor.corner, 0, 1, 2)))
            for each in (own, sketch)
        )
        if not np.allclose(old, new, rtol=0.1, atol=0):
            updates[name] = replace(sketch, design=own.design)
    return replace(equation, **updates)


def _most_blocks(equation: Any) -> int:
    return affordable_blocks(block_cells(equation), MOST_BLOCK_CELLS)


def _equal_groups(counts: np.ndarray, n_groups: int) -> np.ndarray:
    """The first block of each of up to `n_groups` stretches that hold about equally many rows."""
    middles = np.cumsum(counts) - counts / 2
    return np.unique(np.minimum(middles * n_groups // counts.sum(), n_groups - 1), return_index=True)[1]

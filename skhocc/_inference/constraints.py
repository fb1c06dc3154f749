"""Linear equalities and bounds on coefficients, and the nearest coefficients that obey them.

Nearness is measured by a `root` of the coefficients' covariance, `root.T @ root`. That makes the result the
best fit among those that obey, for either method.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize, sparse
from scipy.sparse import csgraph

from skhocc._inference.estimate import Estimate, ratio
from skhocc._inference.subsets import Rival

DEPENDENT = 1e-11  # what the other constraints leave of one that follows from them
BROKEN = 1e-9  # relative to a constraint's own terms


@dataclass(frozen=True)
class Constraints:
    """`lower <= matrix @ coef <= upper`. The coefficients are all places, or those `on` a mask."""

    matrix: sparse.csr_array
    lower: np.ndarray
    upper: np.ndarray

    def __len__(self) -> int:
        return len(self.lower)

    def __getitem__(self, rows: np.ndarray | slice) -> "Constraints":
        return Constraints(self.matrix[rows], self.lower[rows], self.upper[rows])

    def on(self, mask: np.ndarray) -> "Constraints":
        """Where all other coefficients are zero."""
        return Constraints(self.matrix[:, np.flatnonzero(mask)], self.lower, self.upper)

    @property
    def are_equalities(self) -> np.ndarray:
        return self.lower == self.upper

    @property
    def named(self) -> np.ndarray:
        """Which coefficients any of them holds."""
        return np.bincount(self.matrix.indices, minlength=self.matrix.shape[1]) > 0

    @property
    def box(self) -> np.ndarray:
        """Each coefficient's lowest and highest value, by the constraints on it alone."""
        single = self[np.diff(self.matrix.indptr) == 1]
        ends = np.sort([single.lower, single.upper] / single.matrix.data, axis=0) + 0.0
        box = np.outer([-np.inf, np.inf], np.ones(self.matrix.shape[1]))
        np.maximum.at(box[0], single.matrix.indices, ends[0])
        np.minimum.at(box[1], single.matrix.indices, ends[1])
        return box

    @property
    def ties(self) -> "Constraints":
        """Those on several coefficients."""
        return self[np.diff(self.matrix.indptr) > 1]

    @property
    def are_possible(self) -> bool:
        (low, high), is_tied = self.box, self.ties.named
        coef = np.clip(0, low, high)
        for at, part in self[abs(self.matrix) @ is_tied > 0].parts(np.arange(len(coef))):
            coef[at] = part.nearest(coef[at], np.eye(len(at)))
        return not self.are_broken(coef).any()

    def slack(self, coef: np.ndarray) -> np.ndarray:
        """How far inside each the coefficients lie, relative to its terms."""
        values, sizes = self.matrix @ coef, np.abs(coef) + 1e-5 * np.abs(coef).max(initial=0)
        return ratio(np.minimum(values - self.lower, self.upper - values), abs(self.matrix) @ sizes)

    def are_broken(self, coef: np.ndarray) -> np.ndarray:
        return self.slack(coef) < -BROKEN

    def parts(self, owners: np.ndarray) -> Iterator[tuple[np.ndarray, "Constraints"]]:
        """Given each coefficient's owner: the coefficients of owners that are tied, and their constraints."""
        cells = self.matrix.tocoo()
        shape = len(self), owners.max(initial=0) + 1
        incidence = sparse.csr_array((np.ones(cells.nnz), (cells.row, owners[cells.col])), shape)
        labels = csgraph.connected_components(sparse.block_array([[None, incidence], [incidence.T, None]]))[1]
        for label in np.unique(labels[cells.row]):
            mask = labels[len(self) + owners] == label
            yield np.flatnonzero(mask), self[labels[: len(self)] == label].on(mask)

    def nearest(self, coef: np.ndarray, root: np.ndarray) -> np.ndarray:
        """A bound is taken into account once it has been broken."""
        counted, moved, slack = np.zeros(len(self), bool), coef, self.slack(coef)
        while (new := ~counted & (self.are_equalities | (slack < 0))).any():
            binding = self[counted := counted | new].binding(coef, root)
            # The second move mends the rounding of the first, which correlations can make large.
            moved = binding.onto(binding.onto(coef, root), sparse.diags_array(np.linalg.norm(root, axis=0)))
            slack, (low, high) = self.slack(moved), binding.box
            moved = np.where(low == high, low, moved)
        return np.clip(moved, *self.box)

    def binding(self, coef: np.ndarray, root: np.ndarray) -> "Constraints":
        """Those that hold as equalities at the nearest point (Lawson and Hanson's least distance)."""
        is_equal, (rows, norms) = self.are_equalities, _unit_rows(self.matrix @ root.T)
        inverse = linalg.pinv(rows[is_equal], rtol=DEPENDENT)
        gaps = (np.array([self.lower, self.upper]) - self.matrix @ coef) / norms
        gaps -= rows @ (inverse @ gaps[0, is_equal])
        rows, left = _unit_rows(rows - rows @ inverse @ rows[is_equal])
        sides, at = np.nonzero(np.isfinite(gaps) & ~is_equal & (left > 100 * DEPENDENT))
        needs = np.where(sides, -1, 1) * gaps[sides, at] / left[at]
        is_pressed = np.zeros(len(at), bool)
        if needs.max(initial=0) > 0:
            system = np.vstack([np.where(sides, -1, 1) * rows[at].T, np.maximum(needs / needs.max(), -1e9)])
            target = np.append(np.zeros(len(system) - 1), 1)
            is_pressed = optimize.nnls(system, target, maxiter=30 * len(at))[0] > 0
        kept = np.append(np.flatnonzero(is_equal), at[is_pressed])
        values = np.append(self.lower[is_equal], np.where(sides, self.upper[at], self.lower[at])[is_pressed])
        return Constraints(self.matrix[kept], values, values)

    def onto(self, coef: np.ndarray, root: np.ndarray | sparse.sparray) -> np.ndarray:
        """The nearest coefficients that obey these equalities."""
        return coef + (self.lower - self.matrix @ coef) @ self.gain(root)

    def along(self, changes: np.ndarray, root: np.ndarray) -> np.ndarray:
        """What the equalities leave of each of these `changes` of the coefficients."""
        equalities = self[self.are_equalities]
        gain = equalities.gain(root)
        left, of_root = (each - (each @ equalities.matrix.T) @ gain for each in (changes, root))
        return left * (np.linalg.norm(of_root, axis=0) > 10 * DEPENDENT * np.linalg.norm(root, axis=0))

    def gain(self, root: np.ndarray | sparse.sparray) -> np.ndarray:
        """The least change of the coefficients that adds one to each constraint's sum alone."""
        rows = self.matrix @ root.T
        rows, norms = _unit_rows(rows.toarray() if sparse.issparse(rows) else rows)
        return (linalg.pinv(rows, rtol=DEPENDENT) / norms).T @ root


def _unit_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    norms = np.maximum(np.linalg.norm(rows, axis=1), 1e-300)
    return rows / norms[:, None], norms


def allowed_rivals(constraints: Constraints | None, rivals: list[Rival]) -> list[Rival]:
    return [each for each in rivals if constraints is None or constraints.on(each.support).are_possible]


def needed_under(
    constraints: Constraints,
    selected: np.ndarray,
    coef: np.ndarray,
    allowed: np.ndarray,
    estimate: Callable[[np.ndarray], Estimate],
    least_t: float,
) -> np.ndarray:
    """The terms to keep, given those `selected` without the constraints, and their coefficients.

    A broken constraint brings in its terms, and any term those tied to it. The weakest then go, where they
    may. `estimate` gives the constrained fit on any terms.
    """
    support = selected | (
        constraints[constraints.are_broken(coef.ravel())].named.reshape(coef.shape) & allowed
    )
    for cells, _ in constraints.ties.parts(np.arange(support.size)):
        support.flat[cells] = allowed.flat[cells] & support.flat[cells].any()
    may_go = np.repeat(constraints.named.reshape(support.shape).any(axis=1, keepdims=True), coef.shape[1], 1)
    while True:
        t_values = np.where(support & may_go, estimate(support).t_value(), np.inf)
        if t_values.min() >= least_t:
            return support
        weakest = t_values == t_values.min()
        if constraints.on(support & ~weakest).are_possible:
            support &= ~weakest
        may_go &= ~weakest

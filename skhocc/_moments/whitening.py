"""Coordinates in which sums of products keep their precision.

Summing products squares the condition number of the terms, and 50 +- 0.02 with its square and cube
would leave no digits. So the terms are first made orthonormal on a few rows from all over the recording.
"""

from dataclasses import dataclass, replace

import numpy as np

from skhocc._moments.bordered import Bordered
from skhocc._runs import Runs
from skhocc._runs.table import row_slices
from skhocc._terms import Design

TOLERANCE = 2e-13  # a term is redundant if the earlier ones leave less of it than this
SAMPLE_ROWS = 512


@dataclass(frozen=True, eq=False)
class Whitening:
    """A design's terms are `working terms @ factor`, and `factor @ coef` has the field's rms as its norm.

    Where the terms are well conditioned as they stand, `inverse` is None and they are used unchanged.
    """

    design: Design
    factor: Bordered  # upper triangular, with a zero row for each redundant term
    inverse: Bordered | None
    tolerance: float
    is_complete: bool  # no term is redundant
    is_assumed: bool = False  # the factor was not measured

    @classmethod
    def unchanged(cls, design: Design, rms: float = 1.0) -> "Whitening":
        """For terms known to be nearly orthogonal, the per-node ones with this `rms`. It takes no memory."""
        n_equations, n_own = len(design.index), design.n_own
        below = np.zeros((n_equations, n_own, design.n_shared))
        corner = np.broadcast_to(rms * np.eye(n_own), (n_equations, n_own, n_own))
        return cls(
            design, Bordered(np.eye(design.n_shared), below.mT, below, corner), None, TOLERANCE, True, True
        )

    def __call__(self, states: np.ndarray) -> np.ndarray:
        """The working terms at `states`, which are `(n_columns, ...)`."""
        return self.of_values(self.design.program(states))

    def of_values(self, values: np.ndarray) -> np.ndarray:
        """The same, from the terms as the design gives them."""
        if self.inverse is None:
            return values
        flat = values.reshape(len(values), -1)
        working = np.empty_like(flat)
        (shared, own), (new_shared, new_own) = self.design.split(flat), self.design.split(working)
        np.matmul(self.inverse.shared.T, shared, out=new_shared)
        if self.design.n_own:
            np.matmul(self.inverse.corner.mT, own, out=new_own)
            new_own += np.tensordot(self.inverse.right, shared, (1, 0))
        return working.reshape(values.shape)

    def to_user(self, coef: np.ndarray) -> np.ndarray:
        return coef if self.inverse is None else self.inverse @ coef

    def to_working(self, coef: np.ndarray) -> np.ndarray:
        return coef if self.inverse is None else self.factor @ coef

    def change_to(self, other: "Whitening") -> Bordered | None:
        """The matrix that turns these working terms into those of `other`; None if they are the same."""
        if self.inverse is None or other.inverse is None:
            return other.inverse if self.inverse is None else self.factor
        is_same = all(map(np.array_equal, self.factor, other.factor))
        return None if is_same else self.factor.times(other.inverse)

    def relations(self, equation: int, places: np.ndarray) -> np.ndarray:
        """Column `j` makes the `j`th of these places from earlier ones; or from itself, if it is needed."""
        if self.is_complete:
            return np.eye(len(places))
        columns = self.factor.of_equation(equation)[:, places]
        norms = np.linalg.norm(columns, axis=0)
        factor = ordered_qr(columns, norms, self.tolerance)[1]
        shares = triangular_inverse(factor) @ factor
        return shares * (np.abs(shares) * norms[:, None] > 1e-6 * norms)

    def distinct(self, support: np.ndarray) -> np.ndarray:
        """Less the terms that are merely multiples of an earlier one."""
        support = support.copy()
        for equation, used in enumerate([] if self.is_complete else support):
            shares = self.relations(equation, np.flatnonzero(used))
            used[used] = (np.diag(shares) != 0) | (np.count_nonzero(shares, axis=0) > 1)
        return support

    def corrected(self, variance: np.ndarray | None) -> "Whitening":
        design = self.design.corrected(variance)
        return self if design is self.design else replace(self, design=design)


def whiten(
    design: Design, runs: Runs, before: int = 0, after: int = 0, tolerance: float = TOLERANCE
) -> Whitening:
    """Find the coordinates from rows that have these margins."""
    rows = runs.spread_rows(max(SAMPLE_ROWS, 4 * design.index.shape[1]), before, after)
    weights = np.full(len(rows), 1 / len(rows))
    while True:
        whitening = _from_sample(design, runs.values[rows].T, weights, tolerance)
        if whitening.is_complete:
            return whitening
        missed = np.setdiff1d(_counterexamples(whitening, runs, before, after), rows)
        if len(missed) == 0:
            return whitening
        rows = np.append(rows, missed)
        weights = np.append(weights, np.full(len(missed), 1 / runs.count(before, after)))


def tolerance_of(terms: np.ndarray) -> float:
    """For terms that an earlier step computed, perhaps in single precision."""
    return max(TOLERANCE, 8 * float(np.finfo(terms.dtype).eps))


def ordered_qr(matrix: np.ndarray, norms: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """QR in which a column that the earlier ones explain gets a zero column in Q and a zero row in R."""
    n_rows, n_columns = matrix.shape
    if n_rows >= n_columns:
        q, r = np.linalg.qr(matrix)
        if np.all(np.abs(np.diag(r)) > tolerance * norms):
            return q, r
    basis, r = np.zeros((n_columns, n_rows)), np.zeros((n_columns, n_columns))
    for column in range(n_columns):
        rest = matrix[:, column]
        for _ in range(2):  # Gram-Schmidt is accurate if done twice
            overlap = basis[:column] @ rest
            rest = rest - overlap @ basis[:column]
            r[:column, column] += overlap
        if (size := np.linalg.norm(rest)) > tolerance * norms[column]:
            basis[column], r[column, column] = rest / size, size
    return basis.T, r


def triangular_inverse(factor: np.ndarray) -> np.ndarray:
    """The inverse on the terms that are not redundant, and zero elsewhere."""
    kept = np.diagonal(factor, axis1=-2, axis2=-1) != 0
    both = kept[..., None] & kept[..., None, :]
    return np.linalg.inv(np.where(both, factor, np.eye(kept.shape[-1]))) * both


def merged(first: Whitening, second: Whitening, share: float) -> Whitening:
    """The coordinates for the rows of both, of which `second` has this share."""
    parts = [(each.factor, np.sqrt(weight)) for each, weight in ((first, 1 - share), (second, share))]
    # A triangular factor has the same sums of products as the rows that it came from.
    shared = [weight * np.pad(factor.shared.T, ((0, 0), (0, first.design.n_own))) for factor, weight in parts]
    own = [weight * np.concatenate([factor.right.mT, factor.corner.mT], axis=2) for factor, weight in parts]
    return _from_values(first.design, np.hstack(shared), np.concatenate(own, axis=2), first.tolerance)


def _from_sample(design: Design, states: np.ndarray, weights: np.ndarray, tolerance: float) -> Whitening:
    with np.errstate(over="ignore", invalid="ignore"):
        return _from_values(design, *design.split(design.program(states) * np.sqrt(weights)), tolerance)


def _from_values(design: Design, shared: np.ndarray, own: np.ndarray, tolerance: float) -> Whitening:
    norms, own_norms = np.linalg.norm(shared, axis=-1), np.linalg.norm(own, axis=-1)
    sizes = np.append(norms, own_norms)
    if not np.all(sizes < 1e140):
        raise ValueError("The terms overflow: the data are too large for this order. Rescale the columns.")
    q, factor = ordered_qr(shared.T, norms, tolerance)
    right, corner = np.zeros((*own.shape[:2], len(shared))), np.zeros((*own.shape[:2], design.n_own))
    if design.n_own:
        for _ in range(2):
            overlap = np.tensordot(own, q, 1)
            own, right = own - np.tensordot(overlap, q.T, 1), right + overlap
        corner = np.array(
            [ordered_qr(each.T, size, tolerance)[1] for each, size in zip(own, own_norms, strict=True)]
        )
    below = np.zeros_like(right)
    shared_inverse, corner_inverse = triangular_inverse(factor), triangular_inverse(corner)
    right_inverse = -(corner_inverse.mT @ np.tensordot(right, shared_inverse.T, 1)).mT
    inverse = Bordered(shared_inverse, right_inverse, below, corner_inverse)

    is_complete = bool(np.all(np.diag(factor)) and np.all(np.diagonal(corner, axis1=1, axis2=2)))
    # Unwhitened sums lose the square of these. An equation's own few terms can spare more digits.
    of_shared = np.abs(norms[:, None] * shared_inverse).max(initial=0)
    of_own = max(
        np.abs(part).max(initial=0)
        for part in (norms[:, None] * right_inverse, own_norms[..., None] * corner_inverse)
    )
    is_mild = is_complete and of_shared < 200 and of_own < 500 and sizes.max() < 1e5 * sizes.min()
    return Whitening(
        design,
        Bordered(factor, right.mT, below, corner),
        None if is_mild else inverse,
        tolerance,
        is_complete,
    )


def _counterexamples(whitening: Whitening, runs: Runs, before: int, after: int) -> np.ndarray:
    """Rows at which a term that looked redundant is not: a pulse, say, or the tail of a spline."""
    design, found = whitening.design, []
    for equation in range(len(design.index) if design.n_own else 1):
        factor = whitening.factor.of_equation(equation)
        redundant = (np.diag(factor) == 0) & (design.names(equation) != "")
        if not redundant.any() or np.count_nonzero(np.diag(factor)) >= runs.count(before, after):
            continue
        relations = (np.eye(len(factor)) - triangular_inverse(factor) @ factor)[:, redundant].T
        floor = np.abs(relations) @ np.linalg.norm(factor, axis=0)
        worst, where = np.full(len(relations), 1e3 * whitening.tolerance), np.full(len(relations), -1)
        for rows in row_slices(runs.values, 4096 * runs.values.shape[1]):
            values = design.of_equation(equation, design.program(runs.values[rows].T))
            positions = rows.start + np.arange(values.shape[1])
            usable = runs.has_margins(positions, before, after)
            size = np.abs(relations) @ np.abs(values) + floor[:, None] + np.finfo(float).tiny
            error = np.where(usable, np.abs(relations @ values) / size, 0)
            where = np.where(error.max(axis=1) > worst, positions[error.argmax(axis=1)], where)
            worst = np.maximum(worst, error.max(axis=1))
        found += list(where[where >= 0])
    return np.array(found, dtype=np.intp)

"""Eq. 11, on all terms or on a subset of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skhocc._moments import Moments, Whitening, ordered_qr
from skhocc._moments.bordered import invert
from skhocc._moments.whitening import triangular_inverse


@dataclass(frozen=True)
class Subset:
    """Eq. 11 for some places of one equation, as linear maps of the sums of correlator times target."""

    places: np.ndarray
    to_coef: np.ndarray  # (len(places), n_correlators)
    to_working: np.ndarray  # (n_places, n_correlators)
    factor: np.ndarray | None  # of these places' terms, where any may be redundant

    def coefficients(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self.to_coef.T

    def dependence(self) -> tuple[np.ndarray, np.ndarray]:
        """Which of the places are redundant, and which take part in a redundancy."""
        if self.factor is None:
            return np.zeros(len(self.places), bool), np.zeros(len(self.places), bool)
        redundant, norms = np.diag(self.factor) == 0, np.linalg.norm(self.factor, axis=0)
        parts = np.abs(triangular_inverse(self.factor) @ self.factor[:, redundant]) * norms[:, None]
        return redundant, redundant | np.any(parts > 1e-6 * norms[redundant], axis=1)


@dataclass(frozen=True)
class System:
    """The total moments of a set of equations, ready to be solved on any `support`."""

    terms: Whitening
    total: Moments
    support: np.ndarray
    correlators: Whitening | None = None
    gram: np.ndarray | None = None  # of the user's own correlators

    def solve(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients in the user's and in working coordinates, for `(..., n_equations, n_correlators)`."""
        if self._is_plain:
            working = self.total.matrix.solve(vectors)
            return self.terms.to_user(working), working
        coef, working = np.zeros((2, *vectors.shape[:-1], self.support.shape[1]))
        for equations, subset in self._subsets:
            coef[..., equations[:, None], subset.places] = subset.coefficients(vectors[..., equations, :])
            working[..., equations, :] = vectors[..., equations, :] @ subset.to_working.T
        return coef, working

    def restricted(self, support: np.ndarray) -> "System":
        return replace(self, support=support)

    def of_orthonormal(self, sums: np.ndarray) -> np.ndarray:
        """Sums with the working correlators, from sums with orthonormal ones."""
        correlators = self.correlators or self.terms
        return sums if correlators.inverse is not None else correlators.factor.transposed @ sums

    def correlator_root(self, equation: int, is_strong: bool) -> np.ndarray:
        """Of the correlators' sums of products, up to a factor. Strong ones are nearly the terms."""
        matrix = self.total.matrix.of_equation(equation) if self.gram is None else self.gram
        if is_strong or self.gram is not None:
            values, vectors = np.linalg.eigh(matrix + matrix.T)
            return np.sqrt(np.abs(values))[:, None] * vectors.T
        return self.terms.factor.of_equation(equation) if self.terms.inverse is None else np.eye(len(matrix))

    def subset(self, equation: int, places: np.ndarray) -> Subset:
        matrix, projection = self.total.matrix.of_equation(equation), self._projection(equation)
        if self.terms.inverse is None:
            left = np.eye(len(matrix))[places] if projection is None else projection[places]
            to_coef = (
                invert(matrix[np.ix_(places, places)] if projection is None else left @ matrix[:, places])
                @ left
            )
            to_working = np.zeros(matrix.shape[::-1])
            to_working[places] = to_coef
            return Subset(places, to_coef, to_working, None)
        columns = self.terms.factor.of_equation(equation)[:, places]
        basis, factor = ordered_qr(columns, np.linalg.norm(columns, axis=0), self.terms.tolerance)
        left = basis.T if projection is None else basis.T @ projection
        reduced = invert(left @ matrix @ basis + np.diag(np.diag(factor) == 0)) @ left
        return Subset(places, triangular_inverse(factor) @ reduced, basis @ reduced, factor)

    def correlator_of_each_term(self, equation: int) -> np.ndarray:
        """The combination of working correlators that goes with each place, `(n_places, n_correlators)`."""
        pairing = (
            np.eye(self.support.shape[1])
            if self.terms.inverse is None
            else self.terms.factor.of_equation(equation).T
        )
        projection = self._projection(equation)
        return pairing if projection is None else pairing @ projection

    def dependence(self) -> tuple[np.ndarray, np.ndarray]:
        """`Subset.dependence` for all equations."""
        redundant, entangled = np.zeros((2, *self.support.shape), bool)
        for equations, subset in [] if self._is_plain else self._subsets:
            cells = np.ix_(equations, subset.places)
            redundant[cells], entangled[cells] = subset.dependence()
        return redundant, entangled

    @cached_property
    def _is_plain(self) -> bool:
        return self.terms.is_complete and self.correlators is None and bool(self.support.all())

    @cached_property
    def _subsets(self) -> list[tuple[np.ndarray, Subset]]:
        return [
            (group, self.subset(group[0], np.flatnonzero(self.support[group[0]]))) for group in self._groups()
        ]

    def _groups(self) -> Iterator[np.ndarray]:
        """Equations that have the same matrix and support need one factorisation between them."""
        if self.total.matrix.is_dense and self.correlators is None:
            kinds = np.unique(self.support, axis=0, return_inverse=True)[1]
            return (np.flatnonzero(kinds == kind) for kind in range(kinds.max() + 1))
        return iter(np.arange(len(self.support))[:, None])

    def _projection(self, equation: int) -> np.ndarray | None:
        """Each working term's best fit from the user's correlators: two-stage least squares."""
        if self.correlators is None or self.gram is None:
            return None
        columns = (
            np.eye(len(self.gram)) if self.correlators.inverse is None else self.correlators.factor.shared
        )
        columns = columns[:, self.correlators.design.support()[equation]]
        basis, factor = ordered_qr(columns, np.linalg.norm(columns, axis=0), self.correlators.tolerance)
        basis = basis[:, np.diag(factor) != 0]
        needed = np.count_nonzero(self.support[equation] & (np.diag(self.terms.factor.shared) != 0))
        if basis.shape[1] < needed:
            raise ValueError(
                f"There are {basis.shape[1]} independent correlators for {needed} terms, counting any "
                "intercept. Eq. 11 needs at least as many correlators as terms."
            )
        return self.total.matrix.shared.T @ basis @ invert(basis.T @ self.gram @ basis) @ basis.T

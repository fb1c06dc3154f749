"""One matrix for each equation, stored without repeating the block that all share."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Bordered:
    """Equation `i` has the matrix `[[shared, right[i]], [below[i], corner[i]]]`.

    Vectors are `(..., n_equations, n_places)`. The parts may have a leading axis of blocks, too.
    """

    shared: np.ndarray
    right: np.ndarray
    below: np.ndarray
    corner: np.ndarray

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter((self.shared, self.right, self.below, self.corner))

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> "Bordered":
        return Bordered(*map(function, self))

    @property
    def transposed(self) -> "Bordered":
        return Bordered(self.shared.mT, self.below.mT, self.right.mT, self.corner.mT)

    @property
    def is_dense(self) -> bool:
        """Whether all equations have the same matrix."""
        return self.corner.shape[-2:] == (0, 0)

    def of_equation(self, equation: int) -> np.ndarray:
        if self.is_dense:
            return self.shared
        top = np.concatenate([self.shared, self.right[..., equation, :, :]], axis=-1)
        bottom = np.concatenate([self.below[..., equation, :, :], self.corner[..., equation, :, :]], axis=-1)
        return np.concatenate([top, bottom], axis=-2)

    def columns(self, equation: int, places: np.ndarray) -> np.ndarray:
        return self.of_equation(equation)[:, places]

    def unshared(self) -> "Bordered":
        """The same matrices, each whole in its corner."""
        corner = np.array([self.of_equation(each) for each in range(len(self.corner))])
        return Bordered(self.shared[:0, :0], corner[:, :0], corner[..., :0], corner)

    def __matmul__(self, vectors: np.ndarray) -> np.ndarray:
        common, own = vectors[..., : self.shared.shape[-1]], vectors[..., self.shared.shape[-1] :]
        top = _shared_product(self.shared, common)
        if self.is_dense:
            return top
        top += _own_product(self.right, own)
        return np.concatenate(
            [top, _own_product(self.below, common) + _own_product(self.corner, own)], axis=-1
        )

    def times(self, upper: "Bordered") -> "Bordered":
        """The product with matrices that have nothing `below`."""
        right = self.shared[..., None, :, :] @ upper.right + self.right @ upper.corner
        corner = self.below @ upper.right + self.corner @ upper.corner
        return Bordered(self.shared @ upper.shared, right, self.below @ upper.shared, corner)

    def each_block(self, vectors: np.ndarray) -> np.ndarray:
        """Every block's matrices times each of many `vectors`, with the blocks on the second axis."""
        blocks = (Bordered(*parts) for parts in zip(*self, strict=True))
        return np.stack([block @ vectors for block in blocks], axis=1)

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        """One factorisation of the shared block, then a small Schur complement for each equation."""
        inverse, eliminated, schur_inverse = self._factors
        common = _shared_product(inverse, vectors[..., : len(inverse)])
        if self.is_dense:
            return common
        own = _own_product(schur_inverse, vectors[..., len(inverse) :] - _own_product(self.below, common))
        common -= _own_product(eliminated, own)
        return np.concatenate([common, own], axis=-1)

    @cached_property
    def _factors(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        inverse = invert(self.shared)
        if self.is_dense:
            return inverse, self.right, self.corner
        eliminated = _shared_product(inverse, self.right.mT).mT
        return inverse, eliminated, invert(self.corner - self.below @ eliminated)


def invert(matrix: np.ndarray) -> np.ndarray:
    try:
        return np.linalg.inv(matrix)
    except np.linalg.LinAlgError:
        raise np.linalg.LinAlgError(
            "The correlators are uncorrelated with some of the terms, so Eq. 11 has no solution. "
            "Use a shorter lag, other correlators, or fewer terms."
        ) from None


def _shared_product(matrix: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    if matrix.ndim > 2:
        return vectors @ matrix.mT
    flat = vectors.reshape(math.prod(vectors.shape[:-1]), matrix.shape[1])
    return (flat @ matrix.T).reshape(*vectors.shape[:-1], len(matrix))


def _own_product(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    if matrices.ndim == 3 and vectors.ndim == 3:
        return (vectors.swapaxes(0, 1) @ matrices.mT).swapaxes(0, 1)
    return (matrices @ vectors[..., None])[..., 0]

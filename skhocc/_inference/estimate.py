"""A quantity, and each block's influence on it: the source of every error bar and test."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from skhocc._parameters import check_alpha

NORMAL_95 = 1.959963984540054


@dataclass(frozen=True)
class Estimate:
    """Any quantity that is linear in the coefficients, with its uncertainty.

    `influence` has a leading axis of blocks. `alternatives` has a leading axis of other defensible fits (at
    other lags, say), and holds how far each lies from `value`.
    """

    value: np.ndarray
    influence: np.ndarray
    alternatives: np.ndarray
    dof: float

    @classmethod
    def of_sums(cls, sums: np.ndarray, counts: np.ndarray) -> "Estimate":
        """A mean over rows, from each block's sum and count; the counts broadcast against the sums."""
        total, dof = (
            np.maximum(counts.sum(axis=0), 1),
            degrees_of_freedom(counts.reshape(len(counts), -1)[:, 0]),
        )
        mean = sums.sum(axis=0) / total
        influence = (sums - counts * mean) * (np.sqrt(1 + 1 / dof) / total)
        return cls(mean, influence, influence[:0], dof)

    @classmethod
    def stack(cls, parts: Sequence["Estimate"]) -> "Estimate":
        """Along a new first axis of the value."""
        influence, alternatives = (
            np.stack(each, axis=1)
            for each in zip(*((part.influence, part.alternatives) for part in parts), strict=True)
        )
        return cls(np.array([part.value for part in parts]), influence, alternatives, parts[0].dof)

    @cached_property
    def sampling_error(self) -> np.ndarray:
        return np.sqrt(np.einsum("b...,b...->...", self.influence, self.influence))

    @cached_property
    def stderr(self) -> np.ndarray:
        """The sampling error, widened so that 1.96 of it reach every other defensible fit."""
        return np.hypot(self.sampling_error, np.abs(self.alternatives).max(axis=0, initial=0) / NORMAL_95)

    @cached_property
    def size(self) -> np.ndarray:
        """The squared length along the last axis."""
        return np.vecdot(self.value, self.value)

    @cached_property
    def variance(self) -> np.ndarray:
        """The sampling variance, summed along the last axis."""
        return np.vecdot(self.sampling_error, self.sampling_error)

    def interval(self, alpha: float = 0.05) -> tuple[np.ndarray, np.ndarray]:
        check_alpha(alpha)
        half = special.stdtrit(self.dof, 1 - alpha / 2) * self.sampling_error
        low, high = self.alternatives.min(axis=0, initial=0), self.alternatives.max(axis=0, initial=0)
        return self.value - np.hypot(half, low), self.value + np.hypot(half, high)

    def t_value(self) -> np.ndarray:
        """How many errors lie between the value and zero; only alternatives that lead towards zero count."""
        towards_zero = (-np.sign(self.value) * self.alternatives).max(axis=0, initial=0)
        error = np.hypot(self.sampling_error, towards_zero / special.stdtrit(self.dof, 0.975))
        return ratio(np.abs(self.value), error)

    def p_value(self) -> np.ndarray:
        """Two-sided, for the value zero."""
        return 2 * special.stdtr(self.dof, -self.t_value())

    def covariance(self) -> np.ndarray:
        """Between the entries along the last axis."""
        influence, alternatives = np.moveaxis(self.influence, 0, -2), np.moveaxis(self.alternatives, 0, -2)
        widest = np.abs(alternatives).max(axis=-2, initial=0, keepdims=True)
        alternatives = alternatives * ratio(
            widest / NORMAL_95, np.linalg.norm(alternatives, axis=-2, keepdims=True)
        )
        return influence.mT @ influence + alternatives.mT @ alternatives

    def joint_p_value(self) -> np.ndarray:
        """Hotelling's test that all entries along the last axis are zero; NaN if blocks are too few."""
        size = self.value.shape[-1]
        if size == 1:
            return self.p_value()[..., 0]
        if self.dof <= size:
            return np.full(self.value.shape[:-1], np.nan)
        # The covariance would square a condition number that large offsets have made extreme.
        roots = np.moveaxis(np.concatenate([self.influence, self.alternatives / NORMAL_95]), 0, -2)
        scale = np.linalg.norm(roots, axis=-2)
        factor = np.linalg.qr(ratio(roots, scale[..., None, :]), mode="r") + 1e-15 * np.eye(size)
        distance = np.sum(np.linalg.solve(factor.mT, ratio(self.value, scale)[..., None]) ** 2, axis=(-2, -1))
        return special.fdtrc(size, self.dof - size + 1, distance * (self.dof - size + 1) / (self.dof * size))

    def map(self, linear: Callable[[np.ndarray], np.ndarray]) -> "Estimate":
        """Apply a linear function that leaves leading axes alone."""
        return Estimate(linear(self.value), linear(self.influence), linear(self.alternatives), self.dof)

    def at(self, equation: int, places: np.ndarray) -> "Estimate":
        """Some of one equation's coefficients."""
        return self.map(lambda coef: coef[..., equation, places])

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The difference of two estimates from the same blocks, with its sampling error alone."""
        influence = self.influence - other.influence
        return Estimate(self.value - other.value, influence, influence[:0], min(self.dof, other.dof))

    def norm_p_value(self) -> np.ndarray:
        """Whether the length along the last axis exceeds its sampling error; the entries may be many."""
        influence = np.moveaxis(self.influence, 0, -2)
        gram = (
            influence @ influence.mT
            if influence.shape[-2] < influence.shape[-1]
            else influence.mT @ influence
        )
        variance = np.trace(gram, axis1=-2, axis2=-1)
        # Satterthwaite: a weighted sum of squares is nearly a chi-square with this many degrees of freedom.
        freedom = np.maximum(ratio(1, np.sum(ratio(gram, variance[..., None, None]) ** 2, axis=(-2, -1))), 1)
        return special.fdtrc(freedom, freedom * self.dof, ratio(self.size, variance))


def degrees_of_freedom(counts: np.ndarray) -> float:
    """One less than the effective number of blocks."""
    return max(float(counts.sum()) ** 2 / max(float(np.sum(counts.astype(float) ** 2)), 1) - 1, 1.0)


def ratio(top: ArrayLike, bottom: ArrayLike) -> np.ndarray:
    """Division in which 0 / 0 is 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.equal(top, 0), 0.0, np.divide(top, bottom))

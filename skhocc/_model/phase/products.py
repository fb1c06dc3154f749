"""Difference coupling through complex matrix products that all oscillators share.

The sum over sources of `c[i, j] exp(ik (theta_j - theta_i))` is `(c @ waves)[i] / waves[i]`, so the drift,
and the correlation of its residuals with every term, cost one product for each harmonic. An oscillator's own
harmonics are its coupling to one more source, whose phase is always zero.
"""

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from skhocc._model.equation import DriftEquation
from skhocc._model.function import Function
from skhocc._moments import Sides, Whitening
from skhocc._runs import Window
from skhocc._terms import Design, Terms


def waves_of(phases: np.ndarray, order: int, dtype: type = np.complex64) -> np.ndarray:
    """`exp(ik theta)`, from `(n_nodes, ...)` to `(order, n_nodes + 1, ...)`; the last phase is zero."""
    waves: np.ndarray = np.empty((order, len(phases) + 1, *phases.shape[1:]), dtype)
    angles = (phases - math.tau * np.rint(phases / math.tau)).astype(waves.real.dtype, copy=False)
    waves[0, :-1].real, waves[0, :-1].imag, waves[0, -1] = np.cos(angles), np.sin(angles), 1
    for harmonic in range(1, order):
        np.multiply(waves[harmonic - 1], waves[0], out=waves[harmonic])
    return waves


@cache
def sources_by_place(n_nodes: int) -> np.ndarray:
    """For each target, the rows of the waves in the order of its places: the zero phase, then the others."""
    others = np.arange(n_nodes - 1) + (np.arange(n_nodes - 1) >= np.arange(n_nodes)[:, None])
    return np.column_stack([np.full(n_nodes, n_nodes), others])


def by_place(sums: np.ndarray) -> np.ndarray:
    """From sums of `exp(ik (source - target))`, `(order, n_nodes, n_nodes + 1)`, to those of the terms."""
    picked = np.take_along_axis(sums, sources_by_place(sums.shape[1])[None], axis=2).transpose(1, 2, 0)
    terms = np.stack([picked.imag, picked.real], axis=-1)
    terms[:, 0, :, 0] *= -1
    return terms.reshape(len(terms), -1)


@dataclass(frozen=True)
class Coupling:
    """A drift with difference coupling, given its coefficients by place."""

    coef: np.ndarray

    @property
    def order(self) -> int:
        return self.coef.shape[1] // (2 * len(self.coef))

    @cached_property
    def _matrices(self) -> np.ndarray:
        n_nodes = len(self.coef)
        pairs = self.coef[:, 1:].reshape(n_nodes, n_nodes, self.order, 2)
        weights = pairs[..., 1] - 1j * pairs[..., 0]
        weights[:, 0] = weights[:, 0].conj()
        matrices = np.zeros((self.order, n_nodes, n_nodes + 1), complex)
        np.put_along_axis(matrices, sources_by_place(n_nodes)[None], weights.transpose(2, 0, 1), axis=2)
        return matrices

    def __call__(self, waves: np.ndarray) -> np.ndarray:
        """The drift, `(n_nodes, ...)`."""
        if not self.coef[:, 1:].any():  # an iteration's first guess
            return np.multiply.outer(self.coef[:, 0], waves[0, -1].real)
        flat = waves[: self.order].reshape(self.order, waves.shape[1], -1)
        sums = self._matrices.astype(waves.dtype) @ flat
        # The real part of sum times conjugate wave, on real and imaginary parts that lie side by side.
        parts = np.einsum("knt,knt->nt", sums.view(flat.real.dtype), flat[:, :-1].view(flat.real.dtype))
        return (parts[:, ::2] + parts[:, 1::2] + self.coef[:, :1]).reshape(-1, *waves.shape[2:])


class DifferenceFunction(Function):
    """A fitted drift with difference coupling, evaluated without its terms."""

    @property
    def designs(self) -> list[Design]:
        return []

    @cached_property
    def coupling(self) -> Coupling:
        return Coupling(self.solution.coef.value)

    def values(self, states: np.ndarray, noise: float = 0.0) -> np.ndarray:
        waves = waves_of(states.astype(float, copy=False), self.coupling.order, complex)
        if noise and (variance := self.solution.terms.design.variance) is not None:
            gains = np.exp(np.outer(np.arange(1, len(waves) + 1) ** 2, noise * variance / 2))
            waves[:, :-1] *= np.expand_dims(gains, tuple(range(2, waves.ndim)))
        return np.where(np.isnan(states).any(axis=0), np.nan, self.coupling(waves))


@dataclass(frozen=True, kw_only=True)
class ResidualEquation(DriftEquation):
    """Its targets are the velocities less `coupling`, its only term is 1, and its correlators are waves."""

    coupling: Coupling

    @classmethod
    def of(cls, equation: DriftEquation, coef: np.ndarray) -> "ResidualEquation":
        """The residuals of `coef` under the rule and at the lag of `equation`."""
        nodes = tuple(range(len(coef)))
        constant = Whitening.unchanged(Design(Terms((), ()), nodes))
        same = {name: getattr(equation, name) for name in ("dt", "lag", "step", "smoothing", "weights")}
        return cls(constant, nodes, **same, coupling=Coupling(coef))

    def sides(self, window: Window) -> Sides:
        waves = waves_of(window.values, self.coupling.order)
        sides = self.sides_less(window, self.coupling(waves), self.coupling)
        earlier = window.earlier(self.lag, lambda states: waves_of(states, self.coupling.order), waves)
        return replace(sides, correlators=earlier)


def weighted_residuals(sides: Sides) -> np.ndarray:
    """Of a `ResidualEquation`, `(n_nodes, pieces, length)`, in the precision of its waves."""
    rest = sides.stacked[1:] if sides.weights is None else sides.stacked[1:] * sides.weights
    return rest.astype(np.float32)

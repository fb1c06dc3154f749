"""A network of phase oscillators whose equations are known."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import Bunch, check_scalar

from skhocc._parameters import one_of
from skhocc._simulation.field import Field
from skhocc._simulation.integrator import generator
from skhocc._terms import Factor
from skhocc._terms.program import Product
from skhocc.datasets._recording import record

ORDER = 3


def make_oscillators(
    n_nodes: int = 10,
    n_samples: int = 200_000,
    *,
    dt: float = 0.005,
    density: float = 1.0,
    strength: float = 1.0,
    noise: str = "multiplicative",
    measurement_noise: float = 0.0,
    noise_memory: float = 0.0,
    random_state: Any = None,
) -> Bunch:
    """Phase oscillators with three harmonics in their own and in their coupling functions (Eqs. 26, 32, 33).

    The natural frequencies are uniform in (1, 2), and the coefficients of the harmonics in (-1, 1).

    Parameters
    ----------
    n_nodes : int, default=10
    n_samples : int, default=200_000
    dt : float, default=0.005
        The sampling step.
    density : float, default=1
        The probability of each link.
    strength : float, default=1
        A factor on the coefficients of all harmonics.
    noise : {"multiplicative", "additive"}, default="multiplicative"
        Eq. 33, ``Q = (a + b1 (sin x + cos x) + b2 (sin 2x + cos 2x))^2`` with ``a``, ``b1`` and ``b2``
        uniform in (0, 1); or ``Q = I``.
    measurement_noise, noise_memory, random_state
        As in :func:`make_lorenz`.

    Returns
    -------
    Bunch
        As from :func:`make_lorenz`, with the phases wrapped to [0, 2 pi); and ``frequencies``.

    Examples
    --------
    >>> from skhocc.datasets import make_oscillators
    >>> make_oscillators(2, 100, random_state=0).coef.columns[[0, 1, 7, 9]].tolist()
    ['1', 'sin(x0)', 'sin(x1 - x0)', 'sin(2 (x1 - x0))']
    """
    check_scalar(n_nodes, "n_nodes", Integral, min_val=1, max_val=400)
    check_scalar(density, "density", Real, min_val=0, max_val=1)
    check_scalar(strength, "strength", Real, min_val=0, max_val=100)
    is_additive = one_of(noise, "noise", ("multiplicative", "additive")) == "additive"
    rng = generator(random_state)
    frequencies = rng.uniform(1, 2, n_nodes)
    drift: list[dict[Product, float]] = []
    for node, frequency in enumerate(frequencies):
        sources = np.setdiff1d(np.flatnonzero(rng.random(n_nodes) < density), node).tolist()
        terms = [
            (Factor(kind, column, harmonic, minus=None if column == node else node),)
            for column in (node, *sources)
            for harmonic in range(1, ORDER + 1)
            for kind in ("sin", "cos")
        ]
        drift.append(
            {(): frequency} | dict(zip(terms, strength * rng.uniform(-1, 1, len(terms)), strict=True))
        )
    intensity = [_squared(node, *([1, 0, 0] if is_additive else rng.random(3))) for node in range(n_nodes)]
    system = record(
        Field(drift),
        Field(intensity),
        [f"x{node}" for node in range(n_nodes)],
        rng.uniform(0, math.tau, n_nodes),
        n_samples=n_samples,
        dt=dt,
        finest_step=0.00125,
        warm_up=5,
        measurement_noise=measurement_noise,
        noise_memory=noise_memory,
        rng=rng,
    )
    system.update(X=system.X % math.tau, states=system.states % math.tau, frequencies=frequencies)
    return system


def _squared(node: int, a: float, b1: float, b2: float) -> dict[Product, float]:
    """Eq. 33 as a Fourier series, which ends at the fourth harmonic."""
    positive = np.array([b1, b2]) * (1 - 1j) / 2
    root = np.concatenate([positive[::-1].conj(), [a], positive])
    constant, *series = np.convolve(root, root)[4:]
    terms: dict[Product, float] = {(): constant.real}
    for harmonic, weight in enumerate(series, start=1):
        terms[Factor("sin", node, harmonic),] = -2 * weight.imag
        terms[Factor("cos", node, harmonic),] = 2 * weight.real
    return {term: weight for term, weight in terms.items() if weight}

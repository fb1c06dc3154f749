"""Noisy nonlinear systems whose equations are known."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch, check_scalar

from skhocc._parameters import one_of
from skhocc._simulation.field import Field
from skhocc._simulation.integrator import generator
from skhocc._terms import Factor
from skhocc._terms.program import Product
from skhocc.datasets._recording import record


def make_lorenz(
    n_samples: int = 300_000,
    *,
    dt: float = 0.001,
    noise: str = "additive",
    measurement_noise: float = 0.0,
    noise_memory: float = 0.0,
    random_state: Any = None,
) -> Bunch:
    """The Lorenz system (Eq. 16) with sigma = 10, rho = 28 and beta = 8/3, driven by noise.

    Parameters
    ----------
    n_samples : int, default=300_000
    dt : float, default=0.001
        The sampling step.
    noise : {"additive", "multiplicative"}, default="additive"
        ``Q = 50 I``, or ``Q = diag(20 + 50|z|, 25 + 60|x|, 15 + 30|y|)`` (Eq. 17).
    measurement_noise : float, default=0
        The standard deviation of white noise added to the samples.
    noise_memory : float, default=0
        The correlation time of the dynamical noise; above zero it is coloured.
    random_state : int, RandomState or Generator, optional

    Returns
    -------
    Bunch
        ``X``, the recording, a DataFrame indexed by time; ``states``, the same without measurement noise;
        ``drift`` and ``noise``, functions from states to ``f`` and to the diagonal of ``Q``; ``coef`` and
        ``noise_coef``, their coefficients by node and term; and ``links``, booleans ``[target, source]``.

    Examples
    --------
    >>> from skhocc.datasets import make_lorenz
    >>> make_lorenz(100, random_state=0).coef.loc["y"].to_dict()
    {'x': 28.0, 'y': -1.0, 'x z': -1.0, 'z': 0.0, 'x y': 0.0}
    """
    x, y, z = (_power(column) for column in range(3))
    drift = Field([{x: -10, y: 10}, {x: 28, y: -1, x + z: -1}, {z: -8 / 3, x + y: 1}])
    intensity = Field([{(): 50}] * 3)
    if one_of(noise, "noise", ("additive", "multiplicative")) == "multiplicative":
        parts = (20, 50, 2), (25, 60, 0), (15, 30, 1)
        intensity = Field([{(): base, (Factor("abs", column),): slope} for base, slope, column in parts])
    return record(
        drift,
        intensity,
        ["x", "y", "z"],
        np.array([1, 0.1, 25]),
        n_samples=n_samples,
        dt=dt,
        finest_step=0.001,
        warm_up=5,
        measurement_noise=measurement_noise,
        noise_memory=noise_memory,
        rng=generator(random_state),
    )


def make_network(
    n_nodes: int = 50,
    n_samples: int = 200_000,
    *,
    dt: float = 0.01,
    density: float | None = None,
    measurement_noise: float = 0.0,
    noise_memory: float = 0.0,
    random_state: Any = None,
) -> Bunch:
    """Nonlinear nodes with linear coupling (Eqs. 19, 24 and 25).

    Node ``i`` follows ``a x - b x^3 + c exp(-x)`` plus its weighted inputs, with ``a`` uniform in (-1, 1),
    ``b`` in (2, 5), ``c`` in (0, 2), weights of either sign and a size in (0.5, 1), and ``Q`` in (0.5, 1).

    Parameters
    ----------
    n_nodes : int, default=50
    n_samples : int, default=200_000
    dt : float, default=0.01
        The sampling step.
    density : float, optional
        The probability of each link. By default 0.2, or less where that would give over ten inputs a node.
    measurement_noise, noise_memory, random_state
        As in :func:`make_lorenz`.

    Returns
    -------
    Bunch
        As from :func:`make_lorenz`, and ``weights``, the matrix ``W`` indexed ``[target, source]``.
    """
    rng = generator(random_state)
    weights = _weights(n_nodes, density, rng)
    options = {"measurement_noise": measurement_noise, "noise_memory": noise_memory}
    system = _network(weights, _nodes(n_nodes, rng), np.zeros(n_nodes), n_samples, dt, 10, rng, **options)
    return Bunch(**system, weights=weights)


def make_rewired_network(
    n_nodes: int = 10,
    *,
    lengths: Sequence[int] = (50_000, 50_000),
    dt: float = 0.01,
    density: float | None = None,
    random_state: Any = None,
) -> Bunch:
    """The network of :func:`make_network`, whose nodes stay as they are while its wiring is drawn anew.

    Parameters
    ----------
    n_nodes : int, default=10
    lengths : sequence of int, default=(50_000, 50_000)
        The number of samples in each regime.
    dt, density, random_state
        As in :func:`make_network`.

    Returns
    -------
    Bunch
        ``X``; ``change_points``, the rows at which a new regime starts; and ``weights`` and ``links``,
        indexed ``[regime, target, source]``.
    """
    rng = generator(random_state)
    weights = np.array([_weights(n_nodes, density, rng) for _ in lengths])
    nodes, state = _nodes(n_nodes, rng), np.zeros(n_nodes)
    parts: list[pd.DataFrame] = []
    for wiring, length in zip(weights, lengths, strict=True):
        parts.append(_network(wiring, nodes, state, length, dt, dt if parts else 10, rng).X)
        state = parts[-1].to_numpy()[-1]
    X = pd.concat(parts).set_axis(pd.Index(np.arange(sum(lengths)) * dt, name="time"))
    return Bunch(X=X, change_points=np.cumsum(lengths)[:-1], weights=weights, links=weights != 0)


def make_double_well(
    n_samples: int = 300_000,
    *,
    dt: float = 0.01,
    measurement_noise: float = 0.0,
    noise_memory: float = 0.0,
    random_state: Any = None,
) -> Bunch:
    """One node that hops between two stable states: ``dx/dt = x - x^3``, with ``Q = 0.5``.

    Parameters
    ----------
    n_samples : int, default=300_000
    dt : float, default=0.01
        The sampling step.
    measurement_noise, noise_memory, random_state
        As in :func:`make_lorenz`.

    Returns
    -------
    Bunch
        As from :func:`make_lorenz`.
    """
    return record(
        Field([{_power(0): 1, _power(0, 3): -1}]),
        Field([{(): 0.5}]),
        ["x"],
        np.ones(1),
        n_samples=n_samples,
        dt=dt,
        finest_step=0.0025,
        warm_up=20,
        measurement_noise=measurement_noise,
        noise_memory=noise_memory,
        rng=generator(random_state),
    )


def _weights(n_nodes: int, density: float | None, rng: np.random.Generator) -> np.ndarray:
    check_scalar(n_nodes, "n_nodes", Integral, min_val=1, max_val=10_000)
    share = (
        min(0.2, 10 / n_nodes)
        if density is None
        else check_scalar(density, "density", Real, min_val=0, max_val=1)
    )
    shape = n_nodes, n_nodes
    weights = np.where(
        rng.random(shape) < share, rng.choice([-1.0, 1.0], shape) * rng.uniform(0.5, 1, shape), 0
    )
    np.fill_diagonal(weights, 0)
    return weights


def _nodes(n_nodes: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The a, b and c of each node, and its Q."""
    return rng.uniform([-1, 2, 0], [1, 5, 2], (n_nodes, 3)), rng.uniform(0.5, 1, n_nodes)


def _network(
    weights: np.ndarray,
    nodes: tuple[np.ndarray, np.ndarray],
    start: np.ndarray,
    n_samples: int,
    dt: float,
    warm_up: float,
    rng: np.random.Generator,
    measurement_noise: float = 0.0,
    noise_memory: float = 0.0,
) -> Bunch:
    equations = [
        {_power(node): a, _power(node, 3): -b, (Factor("exp", node, -1),): c}
        | {_power(int(source)): weights[node, source] for source in np.flatnonzero(weights[node])}
        for node, (a, b, c) in enumerate(nodes[0])
    ]
    return record(
        Field(equations),
        Field([{(): each} for each in nodes[1]]),
        [f"x{node}" for node in range(len(weights))],
        start,
        n_samples=n_samples,
        dt=dt,
        finest_step=0.0025,
        warm_up=warm_up,
        measurement_noise=measurement_noise,
        noise_memory=noise_memory,
        rng=rng,
    )


def _power(column: int, order: int = 1) -> Product:
    return (Factor("power", column, order),)

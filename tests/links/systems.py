"""Networks and delay equations whose links are known."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import linalg, signal
from scipy.integrate import solve_ivp

from skhocc import HOCCRegressor
from skhocc.basis import PolynomialBasis


def hocc(order=1, **settings):
    return HOCCRegressor(PolynomialBasis(order), **settings)


def named(values, dt=1):
    return pd.DataFrame(values, np.arange(len(values)) * dt).add_prefix("x")


def cyclic(n_nodes, n_rows, seed=0, dt=0.08):
    """Lorenz-96 at a forcing of 8 with 2% measurement noise, and its links."""
    rng, times = np.random.default_rng(seed), np.arange(n_rows + 100) * dt

    def drift(_, x):
        return np.roll(x, 1) * (np.roll(x, -1) - np.roll(x, 2)) + 8 - x

    path = solve_ivp(drift, times[[0, -1]], rng.normal(2, 3, n_nodes), t_eval=times, rtol=1e-6).y.T[100:]
    distance = (np.arange(n_nodes) - np.arange(n_nodes)[:, None]) % n_nodes
    return named(path + rng.normal(0, 0.07, path.shape), dt), np.isin(distance, [1, n_nodes - 1, n_nodes - 2])


def lagged_weights(n_nodes, longest, seed=0, weight=0.25):
    """`[delay, target, source]`: each node keeps 0.3 of itself, and has two parents at any delay."""
    rng, weights = np.random.default_rng(seed), np.zeros((longest + 1, n_nodes, n_nodes))
    for target in range(n_nodes):
        parents = rng.choice(np.delete(np.arange(n_nodes), target), 2, replace=False)
        weights[rng.integers(0, longest + 1, 2), target, parents] = rng.choice([-weight, weight], 2)
    weights[0] += 0.3 * np.eye(n_nodes)
    return weights


def lagged(weights, n_rows, seed=0):
    x, order = (
        np.random.default_rng([seed, 1]).standard_normal((n_rows + 100, weights.shape[1])),
        len(weights),
    )
    for row in range(order, len(x)):
        x[row] += np.einsum("dts,ds->t", weights, x[row - order : row][::-1])
    return named(x[100:])


def links_of(weights):
    return weights.any(axis=0) & ~np.eye(weights.shape[1], dtype=bool)


def diffusing(rates, n_rows, dt, seed=0, intensity=None):
    """Exact samples of dx = rates x dt + noise."""
    step, size = linalg.expm(rates * dt), len(rates)
    spread = linalg.solve_continuous_lyapunov(rates, -(np.eye(size) if intensity is None else intensity))
    kicks = np.random.default_rng(seed).multivariate_normal(
        np.zeros(size), spread - step @ spread @ step.T, n_rows + 100
    )
    return named(signal.dlsim((step, np.eye(size), np.eye(size), 0 * step, 1), kicks)[1][100:], dt)


@cache
def delay_equation(name, rows, n_rows, dt, noise, seed=0):
    """By Heun's method, for a drift of the state and of that so many `rows` earlier."""
    drift = {"linear": lambda x, old: -0.5 * x - 0.8 * old, "logistic": lambda x, old: x * (1 - old)}[name]
    kicks = np.random.default_rng(seed).normal(0, noise * np.sqrt(dt), n_rows + 300)
    x = np.full(len(kicks), 0.6)
    for row in range(rows, len(x) - 1):
        first = drift(x[row], x[row - rows])
        guess = x[row] + dt * first + kicks[row]
        x[row + 1] = guess + dt / 2 * (drift(guess, x[row + 1 - rows]) - first)
    return pd.DataFrame({"x": x[300:]}, np.arange(n_rows) * dt)


def dead_time(rows, seed=0, n_rows=2400):
    """dy = (2 u(t - rows dt) - y) dt at dt = 0.02, with u held in steps and y measured with noise."""
    rng, decay = np.random.default_rng(seed), np.exp(-0.02)
    u = np.repeat(rng.uniform(-1, 1, n_rows // 60), 60)
    y = signal.lfilter([0] * (rows + 1) + [2 * (1 - decay)], [1, -decay], u)
    return pd.DataFrame({"y": y + rng.normal(0, 0.005, n_rows), "u": u}, np.arange(n_rows) * 0.02)


def table_of(edges, column):
    """As a matrix `[target, source]`, with zeros on the diagonal."""
    names = list(dict.fromkeys([*edges.source, *edges.target]))
    table = edges.pivot(index="target", columns="source", values=column).reindex(index=names, columns=names)
    return table.astype(float).fillna(0).to_numpy()

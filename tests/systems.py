"""Recordings that several test files share. They are cached, so a test must not change them."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import linalg, signal

from skhocc.datasets import make_double_well, make_lorenz, make_network

ROTATION = np.array([[-0.5, 1.0], [-2.0, -0.3]])

lorenz, double_well, network = cache(make_lorenz), cache(make_double_well), cache(make_network)


def linear(n_rows=2000, seed=0, dt=0.1, matrix=ROTATION, times=None):
    """Exact samples of dx = matrix x dt + dW, at any times."""
    rng = np.random.default_rng(seed)
    times = np.arange(n_rows) * dt if times is None else times
    stationary = linalg.solve_continuous_lyapunov(matrix, -np.eye(len(matrix)))

    @cache
    def transition(step):
        decay = linalg.expm(matrix * step)
        return decay, np.linalg.cholesky(stationary - decay @ stationary @ decay.T)

    rows = [np.linalg.cholesky(stationary) @ rng.standard_normal(len(matrix))]
    for step in np.diff(times).round(9):
        decay, spread = transition(step)
        rows.append(decay @ rows[-1] + spread @ rng.standard_normal(len(matrix)))
    return pd.DataFrame(rows, pd.Index(times, name="time"), list("uvw"[: len(matrix)]))


def autoregression(own, weight, n_nodes, n_rows, seed=0):
    """A chain of maps, x[i] -> own x[i] + weight x[i - 1] + unit noise."""
    columns = np.random.default_rng(seed).standard_normal((n_nodes, n_rows))
    for node in range(n_nodes):
        columns[node, 1:] += weight * columns[node - 1, :-1] * (node > 0)
        columns[node] = signal.lfilter([1], [1, -own], columns[node])
    return pd.DataFrame(columns.T).add_prefix("x")


def held_input(u, dt=0.1):
    """Exact samples of dx = (2 u - x) dt + 0.1 dW, where u keeps its value through each step."""
    decay = np.exp(-dt)
    kicks = np.random.default_rng(5).normal(0, 0.1 * np.sqrt((1 - decay**2) / 2), len(u))
    x = signal.lfilter([0, 1], [1, -decay], 2 * (1 - decay) * u + kicks)
    return pd.DataFrame({"x": x, "u": u}, np.arange(len(u)) * dt)


def relative(estimate, truth):
    return np.linalg.norm(np.asarray(estimate) - np.asarray(truth)) / np.linalg.norm(truth)


def drift_error(model, system):
    probe = system.states.iloc[::50]
    return relative(model.predict(probe), system.drift(probe))


def row_weight_checks(estimator):
    """Of scikit-learn's, the one that no estimator of a series can pass."""
    return {"check_sample_weight_equivalence_on_dense_data": "A row that is repeated is a step of zero."}

"""Recordings that several test files share. They are cached, so a test must not change them."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import linalg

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


def relative(estimate, truth):
    return np.linalg.norm(np.asarray(estimate) - np.asarray(truth)) / np.linalg.norm(truth)


def drift_error(model, system):
    probe = system.states.iloc[::50]
    return relative(model.predict(probe), system.drift(probe))

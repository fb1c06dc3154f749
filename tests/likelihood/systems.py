"""Small systems without process noise, solved by SciPy."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

from skhocc import HOCCRegressor
from skhocc.basis import PolynomialBasis

PREDATORS = {("x", "x"): 1.5, ("x", "x y"): -1, ("y", "y"): -2, ("y", "x y"): 0.8}
ROSSLER = {
    ("x", "y"): -1,
    ("x", "z"): -1,
    ("y", "x"): 1,
    ("y", "y"): 0.3,
    ("z", "1"): 0.5,
    ("z", "z"): -4,
    ("z", "x z"): 1,
}


def hocc(order=1, **settings):
    return HOCCRegressor(PolynomialBasis(order), **settings)


def solved(drift, start, times, rtol=1e-10):
    path = solve_ivp(
        lambda _, state: drift(*state), times[[0, -1]], start, t_eval=times, rtol=rtol, atol=rtol / 100
    )
    return pd.DataFrame(path.y.T, times, list("xyz"[: len(start)]))


def predators_drift(x, y, a=1.5, b=-1, c=-2, d=0.8):
    return a * x + b * x * y, c * y + d * x * y


def rossler_drift(x, y, z):
    return -y - z, x + 0.3 * y, 0.5 + z * (x - 4)


@cache
def predators(n_rows=200):
    return solved(predators_drift, [1, 1], np.linspace(0, 12, n_rows))


@cache
def rossler(n_rows=600):
    return solved(rossler_drift, [3, -2, 0.2], np.linspace(0, 45, n_rows))


def blurred(X, sd, seed=0):
    return X + np.random.default_rng(seed).normal(0, sd, X.shape)


def assert_recovers(model, truth, errors=4):
    table = model.coefficients()
    assert set(table.index) == set(truth)
    assert np.all(np.abs(table.estimate - pd.Series(truth)) < errors * table.stderr + 1e-4)

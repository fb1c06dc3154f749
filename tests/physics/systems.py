"""Mechanical and kinetic systems whose equations are known."""

from functools import cache

import numba
import numpy as np
import pandas as pd
from scipy import signal

TERMS = ["x", "x'", "x^3", "x^2 x'", "x'^3"]
FORCES = {
    "spring": (-1, -0.5, 0, 0, 0),
    "Duffing": (1, -0.4, -1, 0, 0),
    "van der Pol": (-1, 2, 0, -2, 0),
    "Rayleigh": (-1, 1, 0, 0, -1),
}


@numba.njit
def _follow(force, kicks, step):
    x, v, path = 1.0, 0.0, np.empty((len(kicks), 2))
    for row in range(len(kicks)):
        for kick in kicks[row]:
            x += step * v / 2
            v += step * (
                force[0] * x + force[1] * v + force[2] * x**3 + (force[3] * x * x + force[4] * v * v) * v
            )
            v += kick
            x += step * v / 2
        path[row] = x, v
    return path


@cache
def oscillator(name, n_rows, dt, seed=0, intensity=1.0, freedom=None):
    """The true positions and velocities. With `freedom`, each step's noise has Student's tails."""
    rng, parts = np.random.default_rng(seed), max(4, round(dt / 0.004))
    kicks = rng.normal(0, np.sqrt(intensity * dt / parts), (n_rows, parts))
    if freedom:
        kicks *= np.sqrt((freedom - 2) / rng.chisquare(freedom, (n_rows, 1)))
    path = _follow(np.array(FORCES[name], float), kicks, dt / parts)
    return pd.DataFrame(path, pd.Index(np.arange(n_rows) * dt, name="time"), ["x", "x'"])


def positions(name, n_rows, dt, blur=0.0, seed=0, **settings):
    noise = blur * np.random.default_rng(seed + 1000).standard_normal((n_rows, 1))
    return oscillator(name, n_rows, dt, seed, **settings)[["x"]] + noise


def misses(model, name):
    """Each coefficient's error, and its standard error."""
    table = model.coefficients().loc["x"]
    return table.estimate.sub(pd.Series(FORCES[name], TERMS), fill_value=0)[table.index], table.stderr


@cache
def growth(n_rows=20_000, seed=0, dt=0.02):
    """dx = (x - x^2) dt + x dW, so that Q = x^2 spans several decades."""
    kicks, logs = np.random.default_rng(seed).normal(0, np.sqrt(dt / 4), 4 * n_rows), [0.0]
    for kick in kicks.tolist():
        logs.append(logs[-1] + (0.5 - 2.718281828459045 ** logs[-1]) * dt / 4 + kick)
    return pd.DataFrame({"x": np.exp(logs[1::4])}, np.arange(n_rows) * dt)


def exchange(n_rows=3000, seed=0, dt=0.05):
    """Two compartments, a' = -2 a + b and b' = 2 a - 1.5 b, with noises of unequal size."""
    kicks = np.random.default_rng(seed).normal(0, np.sqrt(dt / 10), (10 * n_rows, 2)) * [1, 0.3]
    rates, modes = np.linalg.eig(np.array([[-2, 1], [2, -1.5]]))
    kicks = kicks @ np.linalg.inv(modes).T
    path = [
        signal.lfilter([1], [1, -np.exp(rate * dt / 10)], each)
        for rate, each in zip(rates, kicks.T, strict=True)
    ]
    return pd.DataFrame((modes @ path).T[::10], np.arange(n_rows) * dt, ["a", "b"])

"""A ring of relaxing nodes, and what instruments and studies do to its recording."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import linalg, signal

from skhocc import HOCCRegressor
from skhocc.basis import PolynomialBasis

DT = 0.04
RATES = -1.2 * np.eye(4) + 0.7 * np.roll(np.eye(4), 1, axis=0) * [1, -1, 1, 1]
LINKS = (RATES != 0) & ~np.eye(4, dtype=bool)


def hocc(order=1, **settings):
    return HOCCRegressor(PolynomialBasis(order), **settings)


@cache
def ring(n_rows=20_000, seed=0, shared=0.0):
    """Exact samples of dx = RATES x dt + dW, whose noises have the correlation `shared`."""
    step = linalg.expm(RATES * DT)
    spread = linalg.solve_continuous_lyapunov(RATES, -(shared + (1 - shared) * np.eye(4)))
    kicks = np.random.default_rng(seed).multivariate_normal(
        np.zeros(4), spread - step @ spread @ step.T, n_rows + 500
    )
    values, vectors = np.linalg.eig(step)
    modes = [
        signal.lfilter([1], [1, -value], each)
        for value, each in zip(values, np.linalg.solve(vectors, kicks.T), strict=True)
    ]
    return pd.DataFrame(
        (vectors @ modes).real.T[500:], pd.Index(np.arange(n_rows) * DT, name="time"), list("abcd")
    )


def chosen(X, share, seed=0):
    return np.random.default_rng([seed, 1]).random(X.shape) < share


def missing(X, seed=0, share=0.2):
    return X.mask(chosen(X, share, seed))


def slower(X, seed=0):
    return X.mask(np.arange(len(X))[:, None] % np.resize([1, 3, 1, 5], X.shape[1]) > 0)


def filled(X, seed=0):
    return slower(X).ffill()


def spiky(X, seed=0, share=0.01):
    rng = np.random.default_rng([seed, 2])
    sizes = rng.choice([-1, 1], X.shape) * rng.uniform(6, 25, X.shape) * X.std().to_numpy()
    return X + sizes * chosen(X, share, seed)


def stretches(X, length, seed):
    starts = chosen(X, 0.0004, seed)
    return signal.lfilter(np.ones(length), [1], starts, axis=0) > 0


def bursts(X, seed=0):
    return X + 9 * stretches(X, 12, seed)


def stuck(X, seed=0):
    return X.mask(stretches(X, 150, seed)).ffill().bfill()


def floored(X, seed=0):
    return X.clip(lower=-0.7)


def subjects(X, seed=0, length=800, size=1.0):
    rng = np.random.default_rng([seed, 3])
    starts = range(0, len(X), length)
    return pd.concat(
        {each: X.iloc[each : each + length] + rng.normal(0, size, X.shape[1]) for each in starts}
    )


def trending(X, seed=0, size=4):
    return X.add(np.linspace(0, size, len(X)), axis=0)


def shifted(X, seed=0):
    return X.add(3.0 * (np.arange(len(X)) > 0.4 * len(X)), axis=0)


def cycling(X, seed=0):
    return X + 1.5 * np.sin(2 * np.pi * X.index.to_numpy()[:, None] / 7 + np.arange(X.shape[1]))


CELLS = [missing, slower, filled, spiky, bursts, stuck, floored]
BASELINES = [subjects, trending, shifted, cycling]


def assert_right(model, precision=0.12):
    """Within four errors of the truth, and those small."""
    assert np.all(np.abs(model.coef_ - RATES) < 4 * model.coef_stderr_)
    assert model.coef_stderr_.mean() < precision

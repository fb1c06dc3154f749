"""Equations from short, noisy series, beside PySINDy's weak form."""

from importlib.util import find_spec

import numpy as np

from skhocc import HOCCRegressor
from skhocc.basis import PolynomialBasis
from tests.benchmarks.measure import seconds
from tests.likelihood.systems import PREDATORS, ROSSLER, blurred, predators, rossler, solved

SEEDS = range(10)
THRESHOLDS = np.geomspace(0.01, 0.9, 8)
LORENZ = {
    ("x", "x"): -10,
    ("x", "y"): 10,
    ("y", "x"): 28,
    ("y", "y"): -1,
    ("y", "x z"): -1,
    ("z", "z"): -8 / 3,
    ("z", "x y"): 1,
}
VAN_DER_POL = {("x", "y"): 1, ("y", "x"): -1, ("y", "y"): 2, ("y", "x^2 y"): -2}


def systems():
    lorenz = solved(
        lambda x, y, z: (10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z),
        [-5, 5, 25],
        np.arange(1000) * 0.01,
    )
    van_der_pol = solved(lambda x, y: (y, 2 * (1 - x**2) * y - x), [0.5, 0], np.arange(400) * 0.06)
    return {
        "Predators": (predators(), PREDATORS),
        "Van der Pol": (van_der_pol, VAN_DER_POL),
        "Rossler": (rossler(), ROSSLER),
        "Lorenz": (lorenz, LORENZ),
    }


def own(X, **settings):
    model = HOCCRegressor(PolynomialBasis(3), sparse=True, **settings).fit(X)
    return np.column_stack([model.intercept_, model.coef_])


def weak_library(X):
    from pysindy import PolynomialLibrary, WeakPDELibrary

    return WeakPDELibrary(PolynomialLibrary(3), spatiotemporal_grid=X.index.to_numpy(), K=500)


def weak_form(X, library, optimizer):
    from pysindy import SINDy

    return SINDy(feature_library=library, optimizer=optimizer).fit(X.to_numpy(), t=X.index[1]).coefficients()


def at_each_threshold(X):
    from pysindy import STLSQ

    library = weak_library(X)
    return [weak_form(X, library, STLSQ(threshold=each, alpha=1e-12)) for each in THRESHOLDS]


def judged(fits, truth):
    """The share with exactly the right terms, and the median error of the coefficients."""
    exact = np.mean([np.array_equal(each != 0, truth != 0) for each in fits])
    return exact, np.median([np.linalg.norm(each - truth) for each in fits]) / np.linalg.norm(truth)


def main():
    has_peer = find_spec("pysindy") is not None
    print(f"{'':<24}{'defaults':>16}{'correlations':>16}{'weak SINDy, tuned':>20}")
    for name, (clean, terms) in (cases := systems()).items():
        names = ["1", *PolynomialBasis(3).fit(clean).get_feature_names_out()]
        truth = np.array([[terms.get((node, term), 0) for term in names] for node in clean])
        for percent in 1, 5, 20:
            frames = [blurred(clean, percent / 100 * clean.std().to_numpy(), seed) for seed in SEEDS]
            results = [
                judged([own(X, method=each) for X in frames], truth) for each in ("auto", "correlations")
            ]
            if has_peer:
                tuned = [judged(fits, truth) for fits in zip(*map(at_each_threshold, frames), strict=True)]
                results.append(max(tuned, key=lambda each: (each[0], -each[1])))
            cells = "".join(f"{exact:>9.0%}{error:>8.2%}" for exact, error in results)
            print(f"{name:<12}{len(clean):>5}{percent:>5}%{cells}", flush=True)
    X = blurred(cases["Lorenz"][0], 1)
    time = seconds(lambda: own(X))[0]
    print(f"Lorenz with noise of sd 1: {time:.2f} s")
    if has_peer:
        from pysindy import STLSQ, EnsembleOptimizer

        peer = seconds(
            lambda: weak_form(X, weak_library(X), EnsembleOptimizer(STLSQ(), bagging=True, n_models=20)), 4
        )[0]
        print(f"The weak form with an ensemble of 20 takes {peer / time:.1f} times as long")

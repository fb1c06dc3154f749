"""Each estimator through each interface, on a short and a long recording: milliseconds for each call."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skhocc import (
    ChangePointNetworkEstimator,
    HOCCRegressor,
    NoiseStructureEstimator,
    PhaseNetworkEstimator,
    RegimeSegmenter,
)
from skhocc.basis import AbsoluteBasis, PolynomialBasis
from skhocc.datasets import make_lorenz, make_oscillators, make_switching_network
from skhocc.preprocessing import velocities
from tests.benchmarks.measure import seconds


def timings(estimator, X, grid=None, pipeline=None, y=None):
    fitted = clone(estimator).fit(X)
    jobs = {
        "array": partial(clone(estimator).fit, np.ascontiguousarray(X)),
        "DataFrame": partial(clone(estimator).fit, X),
        "Pipeline": partial((pipeline or make_pipeline(clone(estimator))).fit, X, y),
    }
    if grid:
        jobs["search of 3 x 5 fits"] = partial(GridSearchCV(estimator, grid).fit, X)
    for method, arguments in ("predict", [X]), ("score", [X]), ("edges", []), ("summary", []):
        if hasattr(fitted, method) and (method, type(fitted)) != ("edges", NoiseStructureEstimator):
            jobs[method] = partial(getattr(fitted, method), *arguments)
    # Later calls of these would find their results kept.
    return {
        name: 1e3 * seconds(job, 0.5, 1 if name in ("edges", "score") else 5)[0] for name, job in jobs.items()
    }


def main():
    rows = {}
    drift = HOCCRegressor(PolynomialBasis(2))
    for n_rows, dt in (500, 0.01), (300_000, 0.001):
        X = make_lorenz(n_rows, dt=dt, noise="multiplicative", random_state=1).X
        orders = {"basis__order": [1, 2, 3]}
        rows["drift", n_rows] = timings(
            drift, X, orders, make_pipeline(PolynomialBasis(2), HOCCRegressor()), velocities(X)
        )
        rows["noise", n_rows] = timings(
            NoiseStructureEstimator(AbsoluteBasis(), drift=drift),
            X,
            orders,
            make_pipeline(AbsoluteBasis(), NoiseStructureEstimator()),
            clone(drift).fit(X).residuals(X),
        )
        rows["regimes", n_rows] = timings(RegimeSegmenter(drift), X)
        phases = make_oscillators(3, n_rows, dt=0.05, strength=0.1, noise="additive", random_state=1).X
        rows["phases", n_rows] = timings(PhaseNetworkEstimator(), phases, {"order": [1, 2, 3]})
    short = make_switching_network(20, random_state=1).X
    rows["change points", len(short)] = timings(
        ChangePointNetworkEstimator(random_state=0), short, {"max_parents": [1, 2, 3]}
    )
    print(
        pd.DataFrame(rows)
        .T.rename_axis(["estimator", "rows"])
        .to_string(float_format="{:.1f}".format, na_rep="")
    )

"""The drift of small systems, beside PySINDy and SFI."""

import numpy as np

from skhocc import HOCCRegressor
from skhocc.basis import PolynomialBasis
from skhocc.datasets import make_double_well, make_lorenz
from tests.benchmarks import peers
from tests.benchmarks.measure import compare


def contest(title, system, order):
    states, dt = np.ascontiguousarray(system.X), system.X.index[1]

    def own(**settings):
        return lambda: HOCCRegressor(PolynomialBasis(order), **settings).fit(system.X).predict

    jobs = {
        "skhocc, defaults": own(),
        "skhocc, sparse": own(sparse=True),
        "skhocc, fixed lag": own(lag=0),
        "PySINDy": lambda: (peers.pysindy_default if order == 2 else peers.pysindy_powers)(states, dt),
        "SFI": peers.sfi_linear(states, dt, order),
    }
    compare(f"{title}, {len(states):,} rows", peers.installed(jobs), peers.error_on(system))


def main():
    contest("Lorenz", make_lorenz(1_000_000, random_state=0), 2)
    contest("Lorenz with measurement noise", make_lorenz(1_000_000, measurement_noise=0.5, random_state=0), 2)
    contest("Lorenz", make_lorenz(500, dt=0.01, random_state=0), 2)
    contest("Double well", make_double_well(1_000_000, random_state=0), 3)

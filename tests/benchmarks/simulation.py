"""The time of `simulate` on a fitted Lorenz model beside sdeint's Euler scheme, and that of `forecast`.

Run it as `python -m tests.benchmarks.simulation`. sdeint is skipped if not installed.
"""

from functools import partial
from importlib.util import find_spec
from time import process_time
from timeit import repeat

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import PolynomialFeatures
from threadpoolctl import threadpool_limits

from skhocc import HOCCRegressor, NoiseStructureEstimator, simulate
from skhocc.basis import AbsoluteBasis, PolynomialBasis
from skhocc.datasets import make_lorenz

N_STEPS = 100_000


def seconds(call):
    """The best of three, so that compilation is left out."""
    return min(repeat(call, timer=process_time, number=1, repeat=3))


def sdeint_path(x0):
    """sdeint is given the true equations, written out, which are cheaper than the fitted ones."""
    import sdeint

    def drift(state, _):
        x, y, z = state
        return np.array([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])

    def amplitude(state, _):
        x, y, z = state
        return np.diag(np.sqrt([20 + 50 * abs(z), 25 + 60 * abs(x), 15 + 30 * abs(y)]))

    return sdeint.itoEuler(drift, amplitude, x0, np.arange(N_STEPS + 1) * 0.001)


@threadpool_limits.wrap(1)  # BLAS threads spin on after the fits, which would count as CPU time
def main():
    X = make_lorenz(noise="multiplicative", random_state=0).X
    drift = HOCCRegressor(PolynomialBasis(order=2)).fit(X)
    foreign = HOCCRegressor(PolynomialFeatures(2)).fit(X)
    noise = NoiseStructureEstimator(AbsoluteBasis(order=1), drift=FrozenEstimator(drift)).fit(X)
    run = partial(simulate, x0=X.iloc[0], random_state=0)
    calls = {
        f"{N_STEPS:,} noisy steps": partial(run, drift, noise, n_steps=N_STEPS),
        "100 noisy steps": partial(run, drift, noise, n_steps=100),
        "1,000 paths of 1,000 steps": partial(run, drift, noise, n_steps=1000, n_paths=1000),
        "the same, PolynomialFeatures": partial(run, foreign, noise, n_steps=1000, n_paths=1000),
        "forecast, 300,000 origins, 10 leads": partial(drift.forecast, X, 10),
    }
    times = {name: seconds(call) for name, call in calls.items()}
    for name, each in times.items():
        print(f"{name:<38}{each:8.3f} s of CPU")
    if find_spec("sdeint"):
        peer, own = seconds(partial(sdeint_path, X.iloc[0].to_numpy())), next(iter(times.values()))
        print(f"{f'sdeint, {N_STEPS:,} Euler steps':<38}{peer:8.3f} s of CPU, {peer / own:.0f} times as long")


if __name__ == "__main__":
    main()

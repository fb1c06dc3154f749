"""Second-order equations from positions alone, beside SFI's underdamped mode."""

from functools import cache
from importlib.util import find_spec

import numpy as np
from sklearn.frozen import FrozenEstimator

from skhocc import HOCCRegressor, NoiseStructureEstimator
from skhocc.basis import PolynomialBasis
from tests.benchmarks.measure import seconds
from tests.physics.systems import FORCES, oscillator, positions
from tests.systems import relative

SEEDS = range(5)
CASES = [  # the system, its rows, the step, and the measurement noise
    ("van der Pol", 1000, 0.2, 0.02),
    ("van der Pol", 10_000, 0.2, 0.02),
    ("Duffing", 10_000, 0.3, 0),
    ("Duffing", 10_000, 0.1, 0.05),
    ("Rayleigh", 10_000, 0.2, 0),
    ("van der Pol", 1_000_000, 0.01, 0),
    ("van der Pol", 1_000_000, 0.02, 0.005),
]


def own(X):
    model = HOCCRegressor(PolynomialBasis(3), dynamics="inertial").fit(X)
    noise = NoiseStructureEstimator(drift=FrozenEstimator(model)).fit(X)
    return lambda states: model.predict(states)[:, 0], noise.intercept_.item()


@cache
def sfi_basis():
    from SFI.bases import monomials_up_to

    return monomials_up_to(order=3, dim=1, include_v=True, rank="vector")


def sfi(X):
    from SFI import TrajectoryCollection, UnderdampedLangevinInference

    inference = UnderdampedLangevinInference(TrajectoryCollection.from_arrays(X=X.to_numpy(), dt=X.index[1]))
    inference.compute_diffusion_constant()
    inference.infer_force_linear(sfi_basis())

    def force(states):
        return np.asarray(inference.force_inferred(states[["x"]].to_numpy(), v=states[["x'"]].to_numpy()))[
            :, 0
        ]

    return force, 2 * np.asarray(inference.diffusion_average).item()


def main():
    tools = {"skhocc": own} | ({"SFI": sfi} if find_spec("SFI") else {})
    print(f"Medians of {len(SEEDS)} records; Q is 1.\n{'':<60}{'force error':>12}{'Q':>8}{'seconds':>10}")
    for name, n_rows, dt, blur in CASES:
        states = oscillator(name, n_rows, dt).iloc[:: n_rows // 1000]
        x, v = states.to_numpy().T
        truth = np.dot(FORCES[name], [x, v, x**3, x * x * v, v**3])
        records = [positions(name, n_rows, dt, blur, seed) for seed in SEEDS]
        for label, tool in tools.items():
            fits = [tool(each) for each in records]
            error, noise = np.median([(relative(force(states), truth), q) for force, q in fits], axis=0)
            time = seconds(lambda tool=tool, X=records[0]: tool(X))[0]
            case = f"{name}, {n_rows:,} rows at {dt}, noise {blur}"
            print(f"{case:<52}{label:<8}{error:>12.1%}{noise:>8.2f}{time:>10.3f}", flush=True)

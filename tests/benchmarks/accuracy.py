"""How right the default drift is: its error, its intervals and its links, under each kind of noise."""

import numpy as np

from skhocc import HOCCRegressor
from skhocc.basis import NetworkBasis, PolynomialBasis
from skhocc.datasets import make_double_well, make_lorenz, make_network
from tests.benchmarks import peers
from tests.benchmarks.noise import REGIMES

NOISES = {"clean": {}, "measured": {"measurement_noise": 0.05}, "coloured": {"noise_memory": 0.03}}


def errors(system):
    fits = {
        "dense": lambda: HOCCRegressor(PolynomialBasis(2)).fit(system.X).predict,
        "sparse": lambda: HOCCRegressor(PolynomialBasis(2), sparse=True).fit(system.X).predict,
        "PySINDy": lambda: peers.pysindy_default(system.X.to_numpy(), system.X.index[1]),
    }
    return {name: peers.error_on(system)(fit()) for name, fit in peers.installed(fits).items()}


def main():
    print("Error of the Lorenz drift, mean of 10 seeds")
    for regime, options in REGIMES.items():
        runs = [errors(make_lorenz(random_state=seed, **options)) for seed in range(10)]
        print(
            f"{regime:<16}",
            *(f"{name} {np.mean([run[name] for run in runs]):.2%}" for name in runs[0]),
            flush=True,
        )
    print("\nCoverage of 95% intervals on the double well (200 seeds), and links among 50 nodes (3 seeds)")
    for name, noise in NOISES.items():
        covered, found, false = [], [], []
        for seed in range(200):
            table = (
                HOCCRegressor(PolynomialBasis(3))
                .fit(make_double_well(random_state=seed, **noise).X)
                .coefficients()
            )
            covered.append((table.lower <= [0, 1, 0, -1]) & (table.upper >= [0, 1, 0, -1]))
        for system in (make_network(random_state=seed, **noise) for seed in range(3)):
            links = HOCCRegressor(NetworkBasis(3)).fit(system.X).adjacency_
            found.append(links[system.links].mean())
            false.append(np.mean(~system.links[links]))
        print(
            f"{name:<16}coverage {np.mean(covered):.1%}, found {np.mean(found):.1%}, false "
            f"{np.mean(false):.1%}",
            flush=True,
        )

"""Phase networks: accuracy, false links and power from raw signals, and speed beside plain NumPy.

Run it as `python -m tests.benchmarks.phase [accuracy] [links] [signals] [speed] [scale]`; with no part
named, it runs the first four. Times are CPU times.
"""

import resource
import sys
import warnings
from time import process_time

import numpy as np
from sklearn.frozen import FrozenEstimator

from skhocc import IdentificationWarning, NoiseStructureEstimator, PhaseNetworkEstimator
from skhocc.basis import FourierBasis
from skhocc.datasets import make_oscillators
from skhocc.model_selection import TruncationSearch
from tests.phase.systems import FREQUENCIES, SETTINGS, driven, extracted, sine


def relative_error(estimate, truth):
    return np.linalg.norm(estimate - truth) / np.linalg.norm(truth)


def sparse_network(n_nodes, seed):
    return make_oscillators(n_nodes, density=5 / n_nodes, strength=0.5, noise="additive", random_state=seed)


def accuracy(seeds=range(3)):
    print("Fig. 5: seed, error of the drift, order found, error of the noise")
    for seed in seeds:
        system = make_oscillators(random_state=seed)
        probe, search = system.states.iloc[::40], TruncationSearch(PhaseNetworkEstimator()).fit(system.X)
        drift = FrozenEstimator(search.best_estimator_)
        noise = NoiseStructureEstimator(FourierBasis(4, per_node=True), drift=drift).fit(system.X)
        drift_error = relative_error(drift.predict(probe), system.drift(probe))
        noise_error = relative_error(np.einsum("kii->ki", noise.predict(probe)), system.noise(probe))
        print(f"{seed:4}{drift_error:8.1%}{search.best_order_:4}{noise_error:8.1%}")


def report_links(found, links):
    print(f"{found[links].mean():.1%} of {links.sum()} links found; {np.mean(~links[found]):.1%} false")


def links(seeds=range(8)):
    systems = (sparse_network(20, seed) for seed in seeds)
    pairs = [(PhaseNetworkEstimator().fit(system.X).adjacency_, system.links) for system in systems]
    print("20 oscillators:", end=" ")
    report_links(*np.swapaxes(pairs, 0, 1))


def p_values(cycles, coupling, noise, setting, seeds):
    pull = sine(coupling * 2 * np.pi * FREQUENCIES[0]) if coupling else None
    tables = []
    for seed in seeds:
        phases = extracted(driven(FREQUENCIES, 50 * cycles, pull, noise=noise, seed=seed), setting, seed=seed)
        tables.append(PhaseNetworkEstimator().fit(phases).edges().set_index(["source", "target"])["p_value"])
    return tables


def signals():
    print(f"{'cycles':>6}{'noise':>7}  {'phases':<10}{'false':>7}{'power':>7}{'reverse':>9}")
    for cycles, coupling, seeds in (30, 0.06, range(40)), (300, 0.024, range(10)):
        for noise in 0.15, 0.3:
            for setting in SETTINGS:
                false = np.mean(np.array(p_values(cycles, 0, noise, setting, seeds)) < 0.05)
                coupled = p_values(cycles, coupling, noise, setting, seeds)
                power, reverse = (
                    np.mean([each[pair] < 0.05 for each in coupled]) for pair in [("b", "a"), ("a", "b")]
                )
                print(f"{cycles:6}{noise:7}  {setting:<10}{false:7.1%}{power:7.0%}{reverse:9.0%}")


def numpy_fit(phases, dt, order=3):
    """Normal equations for each oscillator, with the terms built from complex products in chunks."""
    velocities = np.diff(np.unwrap(phases, axis=0), axis=0) / dt
    waves = np.exp(1j * phases[:-1, :, None] * np.arange(1, order + 1))
    size, solutions = 2 * waves[0].size + 1, []
    for node in range(phases.shape[1]):
        gram, moment = np.zeros((size, size)), np.zeros(size)
        for start in range(0, len(waves), 4096):
            chunk = waves[start : start + 4096]
            relative = chunk * chunk[:, node, None].conj()
            relative[:, node] = chunk[:, node]
            terms = np.column_stack([np.ones(len(chunk)), relative.reshape(len(chunk), -1).view(float)])
            gram += terms.T @ terms
            moment += velocities[start : start + 4096, node] @ terms
        solutions.append(np.linalg.solve(gram, moment))
    return np.array(solutions)


def timed(call):
    start = process_time()
    return call(), process_time() - start


def speed():
    X = sparse_network(50, 0).X
    network, ours = timed(lambda: PhaseNetworkEstimator().fit(X))
    plain = timed(lambda: numpy_fit(X.to_numpy(), network.dt_))[1]
    print(f"50 oscillators: fit {ours:.1f} s, NumPy {plain:.1f} s, ratio {plain / ours:.1f}")
    for name, call in ("edges", network.edges), ("predict", lambda: network.predict(X)):
        print(f"  {name} {timed(call)[1]:.1f} s")


def scale():
    system = sparse_network(200, 0)
    del system["states"]
    found, seconds = timed(lambda: PhaseNetworkEstimator().fit(system.X).adjacency_)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"200 oscillators: {seconds:.0f} s; the process peaked at {peak / 1e9:.1f} GB, data included")
    report_links(found, system.links)


def main(parts=()):
    known = {part.__name__: part for part in (accuracy, links, signals, speed, scale)}
    with warnings.catch_warnings(action="ignore", category=IdentificationWarning):
        for part in parts or list(known)[:-1]:
            known[part]()


if __name__ == "__main__":
    main(sys.argv[1:])

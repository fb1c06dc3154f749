"""Large networks, beside PySINDy and a loop over the nodes in NumPy."""

import numpy as np

from skhocc import HOCCRegressor
from skhocc.basis import NetworkBasis
from skhocc.datasets import make_network
from tests.benchmarks import peers
from tests.benchmarks.measure import compare


def contest(n_nodes, rivals):
    system = make_network(n_nodes, random_state=0)
    states, found = np.ascontiguousarray(system.X) if rivals else None, {}

    def own(**settings):
        return HOCCRegressor(NetworkBasis(3), **settings).fit(system.X)

    def with_edges():
        model = own()
        found["links"] = model.adjacency_, model.edges()
        return model.predict

    jobs = {"skhocc, defaults": lambda: own().predict} if rivals else {}
    jobs["skhocc, with edges()"] = with_edges
    if rivals:
        jobs["skhocc, sparse"] = lambda: own(sparse=True).predict
    jobs |= {name: lambda fit=fit: fit(states, 0.01) for name, fit in rivals.items()}
    compare(f"{n_nodes} nodes, {len(system.X):,} rows", peers.installed(jobs), peers.error_on(system))
    links = found["links"][0]
    print(
        f"links found: {links[system.links].mean():.1%}; false among those reported: "
        f"{np.mean(~system.links[links]):.1%}"
    )


def main():
    contest(50, {"PySINDy": peers.pysindy_powers, "NumPy, node by node": peers.numpy_per_node})
    contest(200, {"NumPy, node by node": peers.numpy_per_node})
    contest(1000, {})

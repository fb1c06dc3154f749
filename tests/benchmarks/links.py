"""Links, beside tigramite's PCMCI and a linear Granger test. Both are told the longest true delay."""

import os
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.metrics import average_precision_score

from skhocc import HOCCRegressor
from skhocc.basis import PolynomialBasis
from tests.benchmarks.measure import seconds
from tests.links.systems import cyclic, diffusing, hocc, lagged, lagged_weights, links_of, table_of

SEEDS = range(3)


def own(estimator, X, _):
    edges = estimator.fit(X).edges()
    return table_of(edges.fillna({"p_value": 1}), "p_value")


def granger(_, X, order):
    """An F test of each source's past in a full autoregression."""
    values, size = X.to_numpy(), X.shape[1]
    past = np.hstack([values[order - each : -each] for each in range(1, order + 1)])
    past, now = past - past.mean(axis=0), values[order:] - values[order:].mean(axis=0)
    inverse, dof = np.linalg.inv(past.T @ past), len(past) - past.shape[1] - 1
    coef = inverse @ past.T @ now
    variance, p_values = np.sum((now - past @ coef) ** 2, axis=0) / dof, np.empty((size, size))
    for source in range(size):
        at = slice(source, None, size)
        gain = np.sum(coef[at] * np.linalg.solve(inverse[at, at], coef[at]), axis=0)
        p_values[:, source] = stats.f.sf(gain / order / variance, order, dof)
    return p_values


def pcmci(_, X, order):
    """With partial correlations; a link's delays are joined by Bonferroni's rule."""
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.parcorr import ParCorr
    from tigramite.pcmci import PCMCI

    result = PCMCI(DataFrame(X.to_numpy()), ParCorr()).run_pcmci(tau_min=1, tau_max=order, pc_alpha=0.05)
    return np.minimum(order * result["p_matrix"][..., 1:].min(axis=2).T, 1)


def published(folder, name):
    X = pd.read_csv(folder / f"{name}.csv.gz", index_col=["series", "time"])
    edges, links = pd.read_csv(folder / f"{name}_edges.csv", dtype=str), np.zeros((X.shape[1],) * 2, bool)
    links[X.columns.get_indexer(edges.target), X.columns.get_indexer(edges.source)] = True
    return [(X, links)]


def cases():
    weights, rates = [lagged_weights(15, 3, seed, 0.15) for seed in SEEDS], np.eye(12, k=-1) / 2 - np.eye(12)
    yield "Lorenz-96, 20 nodes, 250 rows", hocc(2, sparse=True), 1, [cyclic(20, 250, each) for each in SEEDS]
    yield "Lorenz-96, 40 nodes, 500 rows", hocc(2, sparse=True), 1, [cyclic(40, 500, each) for each in SEEDS]
    yield (
        "Autoregression, 15 nodes, 1,000",
        hocc(),
        4,
        [(lagged(each, 1000), links_of(each)) for each in weights],
    )
    chains = [(diffusing(rates, 20_000, 0.1, each), rates > 0) for each in SEEDS]
    yield "Chain, 12 nodes, 20,000 rows", hocc(), 1, chains
    yield "The same, cubic", hocc(3, sparse=True), 1, chains
    noises = np.random.default_rng(0).normal(0, 0.3, (len(chains), 20_000, 12))
    yield (
        "The same, measurement noise",
        hocc(),
        1,
        [(X + each, links) for (X, links), each in zip(chains, noises, strict=True)],
    )
    if "SKHOCC_DATA" in os.environ:
        folder, squares = (
            Path(os.environ["SKHOCC_DATA"]),
            HOCCRegressor(PolynomialBasis(2, interactions=False)),
        )
        yield "var3", hocc(), 3, published(folder, "var3")
        yield "finance", hocc(), 3, published(folder, "finance")
        yield "optoelectronic", squares, 1, published(folder, "optoelectronic")


def main():
    methods = {"skhocc": own, "Granger": granger} | ({"PCMCI": pcmci} if find_spec("tigramite") else {})
    print("Average precision; found and false at a false discovery rate of 5%; seconds")
    print(" " * 32 + "".join(f"{name:>30}" for name in methods))
    for name, estimator, order, records in cases():
        print(f"{name:<32}", end="")
        for method in methods.values():
            rows = []
            for X, links in records:
                time, p_values = seconds(lambda job=(method, estimator, X, order): job[0](*job[1:]), 0.5)
                p_values, is_true = (each[~np.eye(len(links), dtype=bool)] for each in (p_values, links))
                found = stats.false_discovery_control(p_values) <= 0.05
                false = np.sum(found & ~is_true) / max(found.sum(), 1)
                rows.append((average_precision_score(is_true, -p_values), found[is_true].mean(), false, time))
            print("{:>9.2f}{:>6.0%}{:>6.0%}{:>9.3f}".format(*np.mean(rows, axis=0)), end="", flush=True)
        print()

"""Accuracy and time of ChangePointNetworkEstimator with its defaults, in the HM-LVS paper's measures.

Run as `python -m tests.benchmarks.changepoint`. With SKHOCC_DATA set, it also fits the public data there.
"""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, precision_score, recall_score, roc_auc_score

from skhocc import ChangePointNetworkEstimator
from skhocc.datasets import make_switching_network
from tests.changepoint.exact import exact_posterior, largest_error

SEEDS = range(5)


def fit(X, **settings):
    """A fitted model, and the CPU time that it took."""
    start = time.process_time()
    return ChangePointNetworkEstimator(random_state=0, **settings).fit(X), time.process_time() - start


def measure(n_nodes, noise, seed):
    """One row for each true regime, judged by the network reported at its middle row."""
    data = make_switching_network(n_nodes, noise=noise, random_state=seed)
    model, seconds = fit(data.X)
    pairs, found = ~np.eye(n_nodes, dtype=bool), model.change_points_
    for regime, reported in enumerate(found.searchsorted([5, 15, 25], "right")):
        true, probability = data.links[regime][pairs], model.edge_probability_[reported][pairs]
        yield {
            "nodes": n_nodes,
            "noise": noise,
            "regime": regime,
            "AUROC": roc_auc_score(true, probability),
            "AP": average_precision_score(true, probability),
            "precision": precision_score(true, probability > 0.5, zero_division=np.nan),
            "TPR": recall_score(true, probability > 0.5),
            "FPR": np.mean(probability[~true] > 0.5),
            "located": len(found) == 2 and np.abs(found - data.change_points).max() <= 1,
            "converged": model.converged_,
            "seconds": seconds,
        }


def table(cases):
    return pd.DataFrame([row for case in cases for row in measure(*case)])


def enumeration_error(lag, seed):
    X = make_switching_network(3, lengths=(6, 6), noise=0.3, keep=0, lag=lag, random_state=seed).X.to_numpy()
    model, _ = fit(X, lag=lag, max_regimes=2)
    return largest_error(model, *exact_posterior(X, lag=lag, max_regimes=2)[:2])


def public_data(folder):
    for name in ("dream4_10", "dream4_100"):
        model, seconds = fit(pd.read_csv(folder / f"{name}.csv", index_col=["series", "time"]))
        true = list(pd.read_csv(folder / f"{name}_edges.csv").itertuples(index=False, name=None))
        pooled = model.edges().groupby(["source", "target"]).probability.mean()
        precision = average_precision_score(pooled.index.isin(true), pooled)
        print(f"{name}: AP {precision:.3f}, change points {model.change_points_}, {seconds:.1f} s")
        print("  share of nodes that change:", model.node_change_probability_.mean(axis=1).round(2))
        print("  and that rewire:", model.rewiring_probability_.mean(axis=1).round(2))
    model, seconds = fit(pd.read_csv(folder / "drosophila.csv", index_col="step").drop(columns="stage"))
    likely = pd.Series(model.change_point_probability_).loc[lambda p: p > 0.2].round(2).to_dict()
    print(f"drosophila: change points {model.change_points_}, probabilities {likely}, {seconds:.1f} s")


def main():
    fit(make_switching_network(noise=0.1, random_state=0).X)  # compiles
    for lag in (1, 0):
        print(
            f"lag {lag}: {max(enumeration_error(lag, seed) for seed in SEEDS):.3f} from the exact posterior"
        )
    accuracy = table((50, noise, seed) for noise in (0.1, 0.5, 1.0) for seed in SEEDS)
    print(accuracy.drop(columns="nodes").groupby(["noise", "regime"]).mean().round(4).to_string())
    sizes = table((n_nodes, 0.5, seed) for n_nodes in (30, 50, 100, 150, 200) for seed in SEEDS[:2])
    print(sizes.drop(columns=["noise", "regime"]).groupby("nodes").mean().round(3).to_string())
    static = [fit(make_switching_network(keep=1, random_state=seed).X)[0] for seed in range(10)]
    print(
        "static networks with a change point:", sum(len(each.change_points_) > 0 for each in static), "of 10"
    )
    if os.environ.get("SKHOCC_DATA"):
        public_data(Path(os.environ["SKHOCC_DATA"]))


if __name__ == "__main__":
    main()

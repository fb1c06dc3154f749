"""What a user reads from a fit, against the generator's true answers."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import average_precision_score

from skhocc import ChangePointNetworkEstimator
from skhocc.datasets import make_switching_network


def fit(X, **settings):
    return ChangePointNetworkEstimator(**{"random_state": 0, "tol": 0.15, "n_chains": 2} | settings).fit(X)


@pytest.fixture(scope="module")
def truth():
    return make_switching_network(16, lengths=(12, 14, 12), noise=0.2, keep=0.5, random_state=1)


@pytest.fixture(scope="module")
def model(truth):
    return fit(truth.X)


def test_change_points_and_the_nodes_that_change_are_found(truth, model):
    assert model.converged_
    assert_array_equal(model.change_points_, truth.change_points)
    assert model.n_regimes_probability_.argmax() == 3
    assert np.mean((model.rewiring_probability_ > 0.5) == truth.changed) > 0.9
    assert np.all(model.node_change_probability_ >= model.rewiring_probability_)


def test_edges_and_their_signs_are_found(truth, model):
    assert average_precision_score(truth.links.ravel(), model.edge_probability_.ravel()) > 0.95
    table = model.edges()
    assert len(table) == 3 * 16 * 15
    sure, position = table[table.probability > 0.95], truth.X.columns.get_indexer
    true_weights = truth.weights[sure.regime, position(sure.target), position(sure.source)]
    assert_array_equal(np.sign(sure.strength), np.sign(true_weights))
    assert np.abs(model.coef_ - truth.weights)[truth.links].mean() < 0.1


def test_predictions_use_the_regime_of_the_next_row(truth, model):
    expected = np.einsum("tij,tj->ti", truth.weights[np.repeat([0, 1, 2], [11, 14, 13])], truth.X)
    assert np.sqrt(np.mean((model.predict(truth.X) - expected) ** 2, axis=1)).max() < 0.35
    assert_allclose(model.predict(truth.X, regime=0), truth.X @ model.coef_[0].T + model.intercept_[0])
    assert model.score(truth.X) > 0.5 > model.score(truth.X.set_axis(truth.X.index + 100))


def test_a_static_network_has_no_change_point():
    assert len(fit(make_switching_network(20, keep=1, random_state=0).X).change_points_) == 0


def test_many_nodes_of_pure_noise_have_no_change_point():
    assert len(fit(np.random.default_rng(0).standard_normal((30, 60))).change_points_) == 0


def test_noise_has_no_edges_and_only_a_node_with_memory_uses_its_past():
    X = np.random.default_rng(0).standard_normal((80, 8))
    for t in range(1, len(X)):
        X[t, 0] += 0.8 * X[t - 1, 0]
    model = fit(X)
    assert not model.adjacency_.any()
    assert_array_equal(model.own_past_probability_ > 0.5, np.arange(8) == 0)


def test_missing_cells_and_an_empty_row_leave_the_answer(truth):
    X = truth.X.mask(np.random.default_rng(0).random(truth.X.shape) < 0.05)
    X.iloc[5] = np.nan
    before, model = X.copy(), fit(X)
    assert X.equals(before)
    assert_allclose(model.change_points_, truth.change_points, atol=1)
    assert average_precision_score(truth.links.ravel(), model.edge_probability_.ravel()) > 0.9
    assert model.score(X) > 0.4


def test_replicates_share_change_points_in_any_container():
    data = make_switching_network(8, lengths=(5, 5), keep=0.3, n_replicates=6, random_state=0)
    model = fit(data.X)
    assert list(model.change_points_) == list(model.change_times_) == [5]
    assert_array_equal(np.flatnonzero(model.change_point_probability_ > 0.5), np.arange(5, 60, 10))
    assert_array_equal(fit(np.split(data.X.to_numpy(), 6)).edge_probability_, model.edge_probability_)
    assert list(fit(data.X.swaplevel().sort_index().swaplevel()).change_points_) == [30]


def test_known_change_points_regulators_and_the_parent_limit_bind(truth):
    X = truth.X.set_axis(pd.date_range("2020", periods=38, freq="MS"))
    model = fit(X, change_points=[20, 2], regulators=["x1", 3, "x4"], max_parents=1)
    assert_array_equal(model.change_points_, [2, 20])
    assert_array_equal(np.flatnonzero(model.change_point_probability_ == 1), [2, 20])
    assert model.change_times_.equals(X.index[[2, 20]])
    assert_array_equal(np.flatnonzero(model.edge_probability_.any(axis=(0, 1))), [1, 3, 4])
    assert model.edge_probability_.sum(axis=2).max() <= 1 + 1e-9


def test_a_frame_of_regulators_is_matched_by_name(truth):
    mask = pd.DataFrame([[True, False], [True, True]], index=["x5", "x2"], columns=["x7", "x0"])
    possible = fit(truth.X, regulators=mask).edges().query("probability > 0")
    assert set(zip(possible.source, possible.target, strict=True)) == {
        ("x7", "x5"),
        ("x7", "x2"),
        ("x0", "x2"),
    }


def test_edges_within_a_time_point_are_acyclic():
    data = make_switching_network(8, lengths=(40, 40), keep=0.3, lag=0, random_state=0)
    model = fit(data.X, lag=0)
    assert_allclose(model.change_points_, [40], atol=1)
    either_way = model.edge_probability_ + model.edge_probability_.mT
    assert either_way.max() < 1.02
    assert average_precision_score((data.links | data.links.mT).ravel(), either_way.ravel()) > 0.9
    assert all(nx.is_directed_acyclic_graph(nx.DiGraph(edges > 0.9)) for edges in model.edge_probability_)


def test_a_forecast_passes_through_the_edges_within_a_time_point():
    X = np.random.default_rng(0).standard_normal((300, 2))
    for t in range(1, len(X)):
        X[t, 0] += 0.8 * X[t - 1, 0]
    X[:, 1] += 2 * X[:, 0]
    assert_allclose(fit(X, lag=0, change_points=[]).predict([[3.0, 6.0]]), [[2.4, 4.8]], rtol=0.1)


@pytest.mark.parametrize("lag", [0, 1])
def test_generated_rows_follow_the_true_weights(lag):
    data = make_switching_network(10, noise=0, lag=lag, random_state=0)
    values, driven = data.X.to_numpy(), data.links[0].any(axis=1)
    expected = np.einsum("tij,tj->ti", data.weights.repeat(10, axis=0)[lag:], values[: 30 - lag])
    assert driven.sum() == 8
    assert_allclose(values[lag:, driven], expected[:, driven], atol=1e-12)


def test_dream4_with_ten_genes(data):
    X = pd.read_csv(data / "dream4_10.csv", index_col=["series", "time"])
    true = pd.read_csv(data / "dream4_10_edges.csv").itertuples(index=False, name=None)
    pooled = fit(X, tol=None, n_chains=4).edges().groupby(["source", "target"]).probability.mean()
    assert average_precision_score(pooled.index.isin(list(true)), pooled) > 0.65

"""The sampler against enumeration."""

import numpy as np
import pytest

from skhocc import ChangePointNetworkEstimator
from skhocc.datasets import make_switching_network
from tests.changepoint.exact import exact_posterior


def assert_matches(model, edges, changes):
    by_regime = [np.nanmean(rows, axis=0) for rows in np.split(edges, model.change_points_)]
    np.testing.assert_allclose(model.edge_probability_, by_regime, atol=0.02)
    np.testing.assert_allclose(model.change_point_probability_, changes, atol=0.02)


def small_series(n_nodes, lengths, lag, seed):
    data = make_switching_network(
        max(n_nodes, 3), lengths=lengths, noise=0.3, keep=0, lag=lag, random_state=seed
    )
    values = data.X.to_numpy()[:, np.argsort(-data.links.sum(axis=(0, 2)), kind="stable")[:n_nodes]]
    return values * np.repeat(2.0 ** np.arange(len(lengths)), lengths)[:, None] ** (np.arange(n_nodes) == 1)


@pytest.mark.parametrize("lag", [0, 1])
@pytest.mark.parametrize(
    ("n_nodes", "lengths", "settings"),
    [
        (3, (6, 6), {"max_parents": 2, "max_regimes": 2}),
        (2, (4, 3, 3), {"max_parents": 1, "max_regimes": 4, "min_regime_length": 2, "own_past": False}),
    ],
)
def test_probabilities_match_enumeration(n_nodes, lengths, settings, lag):
    X = small_series(n_nodes, lengths, lag, seed=1)
    edges, changes, _ = exact_posterior(X, lag=lag, **settings)
    assert changes.sum() > 0.2
    assert_matches(ChangePointNetworkEstimator(lag=lag, random_state=0, **settings).fit(X), edges, changes)


@pytest.mark.parametrize("lag", [0, 1])
def test_a_missing_value_is_integrated_out(lag):
    settings = {"lag": lag, "own_past": lag == 0, "max_parents": 1, "max_regimes": 2, "min_regime_length": 4}
    X = small_series(2, (4, 5), lag, seed=1)
    X[4, 0] = np.nan
    values, results = (X - np.nanmean(X, axis=0)) / np.nanstd(X, axis=0), []
    for values[4, 0] in np.linspace(-4, 4, 21):
        results.append(exact_posterior(values, scaled=True, **settings))
    edges, changes, weights = zip(*results, strict=True)
    model = ChangePointNetworkEstimator(random_state=0, **settings).fit(X)
    assert_matches(model, np.average(edges, 0, weights), np.average(changes, 0, weights))

"""The sampler against enumeration."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import multigammaln

from skhocc import ChangePointNetworkEstimator
from skhocc.datasets import make_switching_network
from tests.changepoint.exact import SCALES, evidence, exact_posterior, largest_error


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
    assert (
        largest_error(
            ChangePointNetworkEstimator(lag=lag, tol=0.012, random_state=0, **settings).fit(X), edges, changes
        )
        < 0.02
    )


@pytest.mark.parametrize("lag", [0, 1])
def test_a_missing_value_is_integrated_out(lag):
    settings = {"lag": lag, "own_past": lag == 0, "max_parents": 1, "max_regimes": 2, "min_regime_length": 4}
    X = small_series(2, (4, 5), lag, seed=1)
    X[4, 0] = np.nan
    values, results = (X - np.nanmean(X, axis=0)) / np.nanstd(X, axis=0), []
    for values[4, 0] in np.linspace(-4, 4, 21):
        results.append(exact_posterior(values, scaled=True, **settings))
    edges, changes, weights = zip(*results, strict=True)
    model = ChangePointNetworkEstimator(tol=0.009, random_state=0, **settings).fit(X)
    assert largest_error(model, np.average(edges, 0, weights), np.average(changes, 0, weights)) < 0.02


def log_bge(columns, scale):
    """Eqs. 3 and 4, for any subset of the nodes, with mu0 = 0 and alpha = p + 4."""
    (n, p), mean, nu = columns.shape, columns.mean(axis=0), 5 * scale
    if p == 0:
        return 0.0
    alpha, t_0 = p + 4, scale * np.eye(p)
    t_d = t_0 + (columns - mean).T @ (columns - mean) + nu * n / (nu + n) * np.outer(mean, mean)
    log_c, log_c_after = (-a * p / 2 * np.log(2) - multigammaln(a / 2, p) for a in (alpha, alpha + n))
    determinants = alpha / 2 * np.linalg.slogdet(t_0)[1] - (alpha + n) / 2 * np.linalg.slogdet(t_d)[1]
    return -n * p / 2 * np.log(2 * np.pi) + p / 2 * np.log(nu / (nu + n)) + log_c - log_c_after + determinants


@given(st.integers(1, 12), st.integers(0, 3), st.integers(0, len(SCALES) - 1))
def test_the_enumerated_score_is_the_papers_bge(n_rows, n_parents, scale):
    family = np.random.default_rng(n_rows).standard_normal((n_rows, n_parents + 1))
    expected = log_bge(family, SCALES[scale]) - log_bge(family[:, 1:], SCALES[scale])
    assert np.log(evidence(family[:, 1:], family[:, 0], 5 + n_parents)[scale]) == pytest.approx(expected)

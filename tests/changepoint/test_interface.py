"""Reproducibility, errors, interruption, and scikit-learn's contract."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import estimator_checks

from skhocc import ChangePointNetworkEstimator, IdentificationWarning
from skhocc.datasets import make_switching_network

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::skhocc.IdentificationWarning"
)

X = make_switching_network(6, noise=0.3, random_state=0).X


def quick(**settings):
    return ChangePointNetworkEstimator(**{"max_iter": 20, "n_chains": 2, "random_state": 0} | settings)


@estimator_checks.parametrize_with_checks([quick(n_chains=1)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_column_names_are_checked():
    estimator_checks.check_dataframe_column_names_consistency("ChangePointNetworkEstimator", quick())


def test_threads_the_progress_bar_and_pickle_leave_the_results_identical(capsys):
    gappy = X.mask(X > 2)
    model = quick(max_iter=200, n_chains=3, n_clusters=2).fit(gappy)
    assert not capsys.readouterr().err
    other = pickle.loads(pickle.dumps(clone(model).set_params(n_jobs=2, verbose=True).fit(gappy)))
    assert "200/200" in capsys.readouterr().err
    assert other.edges().equals(model.edges())
    assert_array_equal(other.predict(X), model.predict(X))
    assert set(model.cluster_labels_) == {0, 1}


@settings(max_examples=8)
@given(st.lists(st.integers(-100, 100), min_size=6, max_size=6), st.floats(-1e3, 1e3))
def test_results_do_not_depend_on_units(exponents, offset):
    unit = 10.0 ** np.array(exponents)
    model, other = quick().fit(X), quick().fit((X + offset) * unit)
    assert_allclose(
        other.edges()[["strength", "probability"]], model.edges()[["strength", "probability"]], atol=1e-6
    )
    assert_allclose(other.predict((X + offset) * unit) / unit - offset, model.predict(X), atol=1e-6)


@given(st.integers(3, 14), st.integers(1, 5), st.integers(0, 1), st.integers(1, 4), st.integers(1, 4))
def test_any_small_problem_gives_probabilities(n_rows, n_nodes, lag, min_length, max_regimes):
    values = np.random.default_rng(n_rows).standard_cauchy((n_rows, n_nodes))
    model = quick(lag=lag, min_regime_length=min_length, max_regimes=max_regimes).fit(values)
    assert len(model.edge_probability_) == len(model.change_points_) + 1 <= max_regimes
    assert np.all(np.diff(model.change_points_) >= min_length)
    assert np.all((model.edge_probability_ >= 0) & (model.edge_probability_ <= 1))
    counts = model.n_regimes_probability_
    assert model.change_point_probability_.sum() + 1 == pytest.approx(counts @ np.arange(len(counts)))
    assert np.isfinite(model.predict(values)).all()


def test_chains_that_disagree_warn():
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        assert not quick(tol=1e-6).fit(X).converged_


def test_a_series_too_short_for_a_change_says_so():
    with pytest.warns(IdentificationWarning, match="no change point can be found"):
        quick().fit(X[:6])


def test_an_interrupt_ends_the_other_chains_and_leaves_the_fitted_model(monkeypatch):
    from skhocc._changepoint._chain import Chain

    model, extend, seen = quick().fit(X), Chain.extend, []
    before = model.edges()

    def interrupted(chain, n_draws):
        seen.append(chain)
        if len(seen) > 1:
            raise KeyboardInterrupt
        extend(chain, n_draws)

    monkeypatch.setattr(Chain, "extend", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(n_jobs=2).fit(X.iloc[:, :3])
    extend(seen[0], 10_000)
    assert len(seen[0].draws) < 10
    assert model.n_features_in_ == 6
    assert model.edges().equals(before)


@pytest.mark.parametrize(
    ("values", "settings", "message"),
    [
        (X, {"lag": 2}, "lag == 2"),
        (X, {"tol": np.nan}, "tol must be"),
        (X, {"n_clusters": 7}, "exceeds the number of nodes"),
        (X, {"change_points": [30]}, "row positions from 1 to 29"),
        (X, {"change_points": [10.5]}, "row positions"),
        (X, {"change_points": [1]}, "without a usable row"),
        (X, {"regulators": ["absent"]}, "not among the columns"),
        (X, {"regulators": np.ones((2, 2))}, "must be boolean"),
        (X, {"regulators": [True, False] * 3}, "not among the columns"),
        (X.assign(x2=np.nan), {}, "'x2' is empty or constant"),
        (X.assign(x2=X.x1), {}, "duplicates"),
        (X.reset_index(), {}, "like a clock"),
        (X[::-1], {}, "backwards"),
        (X[:2], {}, "at least 2"),
        (np.zeros((5, 1001)), {}, "for short series"),
        (np.zeros((5001, 2)), {}, "for short series"),
    ],
)
def test_bad_input_names_its_cause(values, settings, message):
    with pytest.raises(ValueError, match=message):
        quick(**settings).fit(values)


def test_importing_the_estimator_leaves_numba_alone():
    code = "import sys; from skhocc import ChangePointNetworkEstimator; print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"

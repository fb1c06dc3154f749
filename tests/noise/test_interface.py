"""What a user sees: scikit-learn's contract, reports and errors."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from skhocc import HOCCRegressor, IdentificationWarning, NoiseStructureEstimator
from skhocc.basis import NetworkBasis, PolynomialBasis
from skhocc.preprocessing import velocities
from tests.systems import linear, row_weight_checks

pytestmark = pytest.mark.filterwarnings("ignore::skhocc.IdentificationWarning")

ESTIMATORS = [NoiseStructureEstimator(), NoiseStructureEstimator(PolynomialBasis(1), structure="full")]
X = linear()
LINEAR = HOCCRegressor(PolynomialBasis(1))


@estimator_checks.parametrize_with_checks(ESTIMATORS, expected_failed_checks=row_weight_checks)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_column_names_are_checked(estimator):
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def test_a_model_survives_pickle_and_parallel_searches():
    model = NoiseStructureEstimator(PolynomialBasis(1), drift=LINEAR).fit(X)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    assert_allclose(cross_val_score(model, X, cv=2, n_jobs=2), cross_val_score(model, X, cv=2))
    assert not hasattr(LINEAR, "coef_")


@pytest.mark.parametrize(
    "drift",
    [
        make_pipeline(PolynomialBasis(1), HOCCRegressor()),
        GridSearchCV(LINEAR, {"basis__order": [0, 1]}, cv=2),
        FrozenEstimator(GridSearchCV(LINEAR, {"basis__order": [0, 1]}, cv=2).fit(X)),
    ],
    ids=["pipeline", "search", "frozen search"],
)
def test_a_drift_may_be_wrapped(drift):
    expected = NoiseStructureEstimator(drift=LINEAR).fit(X).intercept_
    assert_allclose(NoiseStructureEstimator(drift=drift).fit(X).intercept_, expected)


def test_a_frozen_drift_is_not_refitted_and_its_inputs_have_no_noise():
    drift = HOCCRegressor(PolynomialBasis(1), inputs=["v"]).fit(linear(seed=1))
    before = drift.coef_.copy()
    model = NoiseStructureEstimator(PolynomialBasis(1), drift=FrozenEstimator(drift)).fit(X)
    assert_array_equal(model.drift_.coef_, before)
    assert model.predict(X).shape == (len(X), 1, 1)


@given(seed=st.integers(0, 1000), structure=st.sampled_from(["diagonal", "full"]))
def test_predictions_are_covariances_and_the_summary_counts_the_corrections(seed, structure):
    rng = np.random.default_rng(seed)
    states, y = rng.standard_normal((2, 60, 3))
    model = NoiseStructureEstimator(PolynomialBasis(2), structure=structure, lag=0).fit(states, y)
    Q = model.predict(states)
    assert_array_equal(Q, Q.mT)
    lowest = np.linalg.eigvalsh(Q)[:, 0]
    assert lowest.min() > -1e-12
    assert f"at {np.mean(lowest < 1e-12):.1%} of 60" in model.summary().facts["Corrected"]


def test_reports_name_the_elements_and_the_unit():
    model = NoiseStructureEstimator(structure="full").fit(X.rename(columns={"u": "a + b"}))
    assert model.equations(precision=1)[0] == "Q[a + b, a + b] = 1  [per unit of time]"
    assert model.element_names_.tolist() == ["a + b", "v", "a + b, v"]
    Q, std = model.predict(pd.DataFrame({"a + b": [0, np.nan], "v": 0}), return_std=True)
    assert_allclose(std[0].ravel(), model.intercept_stderr_[[0, 2, 2, 1]])
    assert np.isnan(Q[1]).all()


def test_velocities_given_as_residuals_are_noticed():
    with pytest.warns(IdentificationWarning, match="y holds velocities"):
        NoiseStructureEstimator(PolynomialBasis(1)).fit(X, velocities(X))


def test_a_step_that_was_given_to_the_drift_alone_is_noticed():
    y = HOCCRegressor(PolynomialBasis(1), dt=0.1).fit(X.to_numpy()).residuals(X.to_numpy())
    with pytest.warns(IdentificationWarning, match="step of about 0.1"):
        make_pipeline(PolynomialBasis(1), NoiseStructureEstimator()).fit(X.to_numpy(), y)


def test_a_drift_with_no_rows_to_spare_is_reported():
    with pytest.warns(IdentificationWarning, match="residuals say nothing"):
        NoiseStructureEstimator(drift=HOCCRegressor(PolynomialBasis(4))).fit(X.iloc[:12])
    with pytest.warns(IdentificationWarning, match="drift is so uncertain"):
        NoiseStructureEstimator(drift=HOCCRegressor(PolynomialBasis(4))).fit(X.iloc[:40])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"structure": "banded"}, "structure must be one of"),
        ({"lag": -1}, "lag must be"),
        ({"lag": 1500}, "Only 0 of the rows"),
        ({"lag": 800}, "Only 0 of the rows"),
        ({"lag": 10**9}, "Only 0 of the rows"),
        ({"lag": 0, "as_printed": True}, "at least 1"),
        ({"drift": "linear"}, "drift must be an estimator"),
        ({"drift": FrozenEstimator(HOCCRegressor().fit(X, velocities(X)))}, "nested form"),
        ({"drift": HOCCRegressor(PolynomialBasis(1), dt=1), "dt": 2}, "contradicts"),
        ({"basis": PolynomialBasis(1), "support": {"w": ["u"]}}, "support names 'w'"),
        ({"basis": PolynomialBasis(2), "correlators": PolynomialBasis(1)}, "as many correlators"),
    ],
)
def test_a_bad_option_is_named_and_leaves_the_fitted_model_alone(options, message):
    model = NoiseStructureEstimator().fit(X)
    before = model.predict(X)
    with pytest.raises((ValueError, TypeError), match=message):
        model.set_params(**options).fit(X)
    assert_array_equal(model.predict(X), before)


def test_a_model_fitted_to_y_needs_a_matching_y():
    model = NoiseStructureEstimator().fit(X, velocities(X))
    with pytest.raises(ValueError, match="needs the residuals"):
        model.score(X)
    with pytest.raises(ValueError, match="y has 1 columns"):
        model.score(X, velocities(X)["u"])
    with pytest.raises(ValueError, match="per-node basis"):
        NoiseStructureEstimator(NetworkBasis()).fit(X, np.ones((len(X), 3)))


def test_too_many_nodes_for_a_full_matrix_are_refused():
    wide = np.random.default_rng(0).standard_normal((20, 501))
    with pytest.raises(ValueError, match="limited to 500 nodes"):
        NoiseStructureEstimator(structure="full").fit(wide, wide)

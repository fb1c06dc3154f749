import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer, StandardScaler

from skhocc import HOCCRegressor
from skhocc.basis import FourierBasis, PolynomialBasis
from skhocc.preprocessing import velocities
from tests.systems import ROTATION, linear

FRAME = linear()


@pytest.mark.parametrize("step", [PolynomialBasis(), PolynomialFeatures(), SplineTransformer()])
def test_a_backward_difference_is_refused(step):
    with pytest.raises(ValueError, match="backward difference"):
        make_pipeline(step, HOCCRegressor()).fit(FRAME, FRAME.diff() / 0.1)


def test_a_y_whose_unit_contradicts_the_step_is_refused():
    with pytest.raises(ValueError, match="contradicts dt"):
        make_pipeline(PolynomialBasis(), HOCCRegressor()).fit(FRAME, FRAME.diff().shift(-1))
    with pytest.raises(ValueError, match="contradicts dt"):
        HOCCRegressor(dt=0.1).fit(FRAME.to_numpy(), velocities(FRAME.to_numpy()))


def test_rescaled_terms_are_no_contradiction():
    pipeline = make_pipeline(StandardScaler(), HOCCRegressor(lag=0, rule="trapezoid")).fit(
        FRAME, velocities(FRAME)
    )
    nested = HOCCRegressor(PolynomialBasis(1), lag=0, rule="trapezoid").fit(FRAME)
    assert_allclose(pipeline.predict(FRAME), nested.predict(FRAME), atol=1e-10)


def test_time_comes_from_y_where_a_stock_step_drops_the_index():
    gappy = FRAME.drop(FRAME.index[500:600])
    model = make_pipeline(PolynomialFeatures(), HOCCRegressor(tau=0.3)).fit(gappy, velocities(gappy))[-1]
    assert (model.lag_, model.dt_, model.time_unit_) == (3, pytest.approx(0.1), "unit of time")


def test_bare_arrays_take_the_step_that_y_reveals():
    states = FRAME.to_numpy()
    assert HOCCRegressor().fit(states, velocities(states, dt=0.1)).dt_ == pytest.approx(0.1)


def test_a_true_derivative_is_not_averaged_over_the_step():
    model = make_pipeline(PolynomialBasis(1), HOCCRegressor()).fit(FRAME, FRAME @ ROTATION.T)[-1]
    assert_allclose(model.coef_, ROTATION, atol=1e-9)


def test_a_forward_difference_is_recognised_through_terms_that_hold_no_state():
    angles = np.cumsum(np.random.default_rng(0).normal(0.05, 0.2, (3000, 1)), axis=0)
    assert make_pipeline(FourierBasis(), HOCCRegressor()).fit(angles, velocities(angles))[-1].rule_ != "euler"


def test_a_given_y_wins_over_the_derived_one():
    model = HOCCRegressor(PolynomialBasis(1), lag=0, rule="euler").fit(FRAME, 3 * FRAME.v - 1)
    assert model.predict(FRAME).shape == (len(FRAME),)
    assert_allclose([*model.coef_[0], *model.intercept_], [0, 3, -1], atol=1e-10)


def test_neither_basis_nor_y_names_both_fixes():
    with pytest.raises(ValueError, match=r"PolynomialBasis.*velocities"):
        make_pipeline(PolynomialBasis(), HOCCRegressor()).fit(FRAME)


def test_a_y_from_other_rows_is_refused():
    with pytest.raises(ValueError, match="different indexes"):
        HOCCRegressor().fit(FRAME.iloc[1:], velocities(FRAME).iloc[:-1])

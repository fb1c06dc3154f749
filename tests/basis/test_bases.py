import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer

from skhocc._terms import Factor, Program
from skhocc.basis import AbsoluteBasis, FourierBasis, FunctionBasis, NetworkBasis, PolynomialBasis

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3)), np.arange(20) * 0.5, ["x", "y", "m"])
x, y, m = FRAME.x, FRAME.y, FRAME.m


def assert_terms(basis, expected):
    pd.testing.assert_frame_equal(basis.fit_transform(FRAME), pd.DataFrame(expected), check_column_type=False)


@given(st.integers(1, 5), st.integers(1, 4))
def test_polynomial_terms_are_scikit_learns(order, n_columns):
    rows = np.random.default_rng(order).normal(size=(7, n_columns))
    ours, theirs = PolynomialBasis(order).fit(rows), PolynomialFeatures(order, include_bias=False).fit(rows)
    assert_allclose(ours.transform(rows), theirs.transform(rows))
    assert list(ours.get_feature_names_out()) == list(theirs.get_feature_names_out())


def test_absolute_terms():
    assert_terms(AbsoluteBasis(3, columns="x"), {"|x|": x.abs(), "x^2": x**2, "|x|^3": x.abs() ** 3})


@given(st.integers(1, 6), st.floats(0.5, 400))
def test_harmonics_are_sines_and_cosines_of_multiples(order, period):
    angles = 2 * np.pi * np.outer(m, np.arange(1, order + 1)) / period
    expected = np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(len(m), -1)
    assert_allclose(
        FourierBasis(order, period=period, columns=[2]).fit_transform(FRAME), expected, atol=1e-12
    )


def test_own_functions_apply_to_each_column_or_pair():
    basis = FunctionBasis([np.tanh, lambda a, b: a - b], columns=["x", "y"])
    assert_terms(basis, {"tanh(x)": np.tanh(x), "tanh(y)": np.tanh(y), "f1(x, y)": x - y})


def test_per_node_functions_put_their_owner_first():
    basis = FunctionBasis({"gap": np.subtract}, per_node=True, columns=["x", "y"])
    assert_terms(basis, {"gap(x, y)": x - y, "gap(y, x)": y - x})
    assert basis.support_.tolist() == [[True, False], [False, True], [False, False]]


def test_a_state_times_an_annual_cycle():
    state, angle = PolynomialBasis(1, columns=["x"]), 2 * np.pi * m / 12
    expected = {"x": x, "x sin(2 pi m/12)": x * np.sin(angle), "x cos(2 pi m/12)": x * np.cos(angle)}
    assert_terms(state + state * FourierBasis(period=12, columns=["m"]), expected)


def test_sums_and_products_hold_each_term_once():
    names = (PolynomialBasis(1) + PolynomialBasis(1) * PolynomialBasis(1) + NetworkBasis(2)).fit(FRAME)
    assert list(names.get_feature_names_out()) == list(PolynomialBasis(2).fit(FRAME).get_feature_names_out())


def test_a_stock_transformer_combines_with_a_basis():
    product = (SplineTransformer(n_knots=2, degree=1) * PolynomialBasis(1, columns="y")).fit_transform(FRAME)
    splines = SplineTransformer(n_knots=2, degree=1).fit_transform(FRAME)
    assert_allclose(product, splines * y.to_numpy()[:, None])


def test_the_parts_of_a_combination_can_be_searched():
    basis = clone(PolynomialBasis(1) + FourierBasis()).set_params(left__order=2, right__order=2)
    assert basis.fit_transform(FRAME).shape[1] == 9 + 12


def test_nan_stays_in_the_terms_that_hold_it():
    terms = PolynomialBasis(2).fit_transform(np.array([[np.nan, 2.0]]))
    assert_allclose(terms, [[np.nan, 2, np.nan, np.nan, 4]])


def test_awkward_column_names_stay_readable():
    frame = pd.DataFrame([[1.0, 2.0]], columns=["heart rate", "a-b"])
    assert list(PolynomialBasis(2).fit(frame).get_feature_names_out()[:4]) == [
        "heart rate",
        "a-b",
        "(heart rate)^2",
        "(heart rate) (a-b)",
    ]


@pytest.mark.parametrize(
    ("basis", "message"),
    [
        (PolynomialBasis(100), "176,850 terms.*GB"),
        (PolynomialBasis(12) * PolynomialBasis(12), "too large"),
        (PolynomialBasis(-1), "order"),
        (PolynomialBasis(columns=["q"]), "'q', which is not among"),
        (FourierBasis(period=0), "period"),
        (FunctionBasis(np.sum), "one value for each"),
        (FunctionBasis(lambda a: np.where(a > 0, a, np.nan)), r"'f0\(.\)' is nan"),
    ],
)
def test_a_bad_basis_says_why(basis, message):
    with pytest.raises(ValueError, match=message):
        basis.fit_transform(FRAME)


def test_text_is_never_evaluated():
    with pytest.raises(TypeError, match="never evaluated"):
        FunctionBasis("x + 1").fit(FRAME)


def test_corrected_terms_average_to_the_true_ones_under_measurement_noise():
    products = [
        (Factor("power", 0, 4),),
        (Factor("power", 0, 3), Factor("power", 1, 2)),
        (Factor("sin", 0, 3),),
        (Factor("cos", 0, 2, minus=1),),
        (Factor("power", 0), Factor("cos", 1, 2, 5.0)),
    ]
    points, weights = np.polynomial.hermite_e.hermegauss(40)
    state, blur = np.array([0.7, -1.2]), np.array([0.09, 0.25])
    noisy = state[:, None, None] + np.sqrt(blur)[:, None, None] * np.array(np.meshgrid(points, points))
    mean = Program(products, blur)(noisy) @ weights @ weights / weights.sum() ** 2
    assert_allclose(
        mean, [0.7**4, 0.7**3 * 1.44, np.sin(2.1), np.cos(3.8), 0.7 * np.cos(4 * np.pi * 1.2 / 5)]
    )

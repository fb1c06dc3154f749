"""The sums against literal transcriptions, and the ways of asking for the same fit."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from skhocc import HOCCRegressor, NoiseStructureEstimator, nest
from skhocc.basis import AbsoluteBasis, FourierBasis, NetworkBasis, PolynomialBasis
from tests.systems import linear, lorenz

pytestmark = pytest.mark.filterwarnings("ignore::skhocc.IdentificationWarning")


def with_constant(values):
    return np.column_stack([np.ones(len(values)), values])


def all_coefficients(model):
    return np.column_stack([model.intercept_, model.coef_])


@pytest.mark.parametrize("p", [1, 2, 7])
@pytest.mark.parametrize(
    "correlators", [None, FourierBasis(period=40, columns=[0]) + AbsoluteBasis(columns=[1])]
)
def test_as_printed_is_equations_13_and_14(p, correlators):
    X, dt = lorenz(5000, noise="multiplicative", random_state=0).X, 0.001
    x, k = X.to_numpy(), np.arange(p, len(X) - p)
    terms = with_constant(np.abs(x))
    earlier = (terms if correlators is None else with_constant(correlators.fit_transform(x)))[k - p]

    def element(i, j):
        B = (x[k + 1, i] - x[k, i]) / dt * (x[k + p, j] - x[k - p, j]) @ earlier
        return B @ np.linalg.inv(terms[k].T @ earlier)

    expected = [
        (element(i, j) + element(j, i)) / 2 for i, j in [(0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2)]
    ]
    model = NoiseStructureEstimator(
        AbsoluteBasis(), lag=p, structure="full", correlators=correlators, as_printed=True
    ).fit(X)
    assert_allclose(all_coefficients(model), expected, rtol=1e-8, atol=1e-8)


@given(lag=st.integers(0, 6), gaps=st.lists(st.integers(0, 599), max_size=4))
def test_the_default_sums_a_tapered_window_that_crosses_no_gap(lag, gaps):
    X, dt = linear(600).copy(), 0.1
    y = pd.DataFrame(np.random.default_rng(lag).standard_normal(X.shape), X.index, X.columns)
    y += 3  # so that Q is positive throughout
    X.iloc[gaps] = np.nan
    x, r = X.to_numpy(), y.to_numpy()
    weights = np.r_[1, 2 * np.ones(lag), 2 * np.arange(lag, 0, -1) / (lag + 1)]
    k = np.array([k for k in range(lag, 599 - 2 * lag) if not np.isnan(x[k - lag : k + 2 * lag + 2]).any()])
    summed = sum(weight * r[k + distance] for distance, weight in enumerate(weights)) * dt
    products = np.column_stack([r[k] * summed, (r[k] * summed[:, ::-1]).mean(axis=1)])
    earlier, terms = with_constant(x[k - lag]), with_constant((x[k] + x[k + 1]) / 2)
    model = NoiseStructureEstimator(PolynomialBasis(1), lag=lag, structure="full", weights=None).fit(X, y)
    assert_allclose(
        all_coefficients(model), np.linalg.solve(earlier.T @ terms, earlier.T @ products).T, atol=1e-9
    )


@pytest.mark.parametrize("lag", [0, 3])
@pytest.mark.parametrize("rule", ["euler", "trapezoid", "simpson"])
@pytest.mark.parametrize("basis", [AbsoluteBasis(), PolynomialFeatures(2)], ids=repr)
def test_a_pipeline_on_the_residuals_agrees_with_the_nested_form(basis, rule, lag):
    X = lorenz(20_000, noise="multiplicative", random_state=0).X
    drift = HOCCRegressor(PolynomialBasis(2), lag=0, rule=rule).fit(X)
    pipeline = make_pipeline(basis, NoiseStructureEstimator(lag=lag)).fit(X, drift.residuals(X))
    nested = nest(pipeline).set_params(drift=FrozenEstimator(drift)).fit(X)
    assert_allclose(pipeline.predict(X[:50]), nested.predict(X[:50]), rtol=1e-6)
    assert_allclose(pipeline.score(X, drift.residuals(X)), nested.score(X), rtol=1e-6)


def test_arrays_lists_and_multiindexes_give_one_fit():
    parts = [linear(900, seed) for seed in range(3)]
    model = NoiseStructureEstimator(PolynomialBasis(1), lag=2, structure="full")
    expected = all_coefficients(model.fit(parts))
    stacked = pd.concat(parts, keys=range(3))
    assert_allclose(all_coefficients(model.fit(stacked)), expected)
    model.set_params(dt=0.1, drift=None).fit(stacked.to_numpy(), trajectory=np.repeat([0, 1, 2], 900))
    assert_allclose(all_coefficients(model), expected)


@given(exponents=st.tuples(st.integers(-8, 8), st.integers(-8, 8)), slowing=st.sampled_from([1e-3, 1, 60]))
def test_units_and_offsets_change_nothing_even_where_q_is_corrected(exponents, slowing):
    X, scale = linear(400), 10.0 ** np.array(exponents)
    other = ((X + 100) * scale).set_axis(X.index * slowing)
    model = NoiseStructureEstimator(PolynomialBasis(2), structure="full")
    expected = model.fit(X).predict(5 * X[:60])
    assert np.linalg.eigvalsh(expected).min() < 1e-12
    found = model.fit(other).predict((5 * X[:60] + 100) * scale) * slowing / np.outer(scale, scale)
    assert_allclose(found, expected, atol=1e-5)


def test_an_element_holds_its_own_nodes_terms_and_those_of_its_support():
    X = lorenz(5000, random_state=0).X
    model = NoiseStructureEstimator(
        NetworkBasis(2), structure="full", support={"x": ["y"], ("z", "y"): ["x", "x^2", "z^2"]}
    )
    terms = model.fit(X).coefficients().reset_index().groupby("element")["term"].agg(" ".join)
    assert terms.to_dict() == {
        "x": "1 y",
        "y": "1 x y z y^2",
        "z": "1 x y z z^2",
        "x, y": "1 x y z x^2 y^2",
        "x, z": "1 x y z x^2 z^2",
        "y, z": "1 x z^2",
    }

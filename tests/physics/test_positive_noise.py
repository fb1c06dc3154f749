import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.frozen import FrozenEstimator

from skhocc import HOCCRegressor, IdentificationWarning, NoiseStructureEstimator, simulate
from skhocc.basis import FunctionBasis, PolynomialBasis
from tests.physics.systems import growth
from tests.systems import linear

pytestmark = pytest.mark.filterwarnings("error::skhocc.IdentificationWarning")

X = growth()
DRIFT = HOCCRegressor(PolynomialBasis(2)).fit(X)


def noise(basis, **settings):
    return NoiseStructureEstimator(basis, drift=FrozenEstimator(DRIFT), **settings).fit(X)


def quietly(basis, **settings):
    with warnings.catch_warnings(action="ignore"):
        return noise(basis, **settings)


POWER = noise(FunctionBasis(np.log), link="log")


@pytest.mark.parametrize("weights", ["auto", None])
def test_a_line_through_a_parabola_stays_positive_at_every_row(weights):
    line = quietly(PolynomialBasis(1), weights=weights)
    assert line.predict(X).min() > 0
    if weights is None:
        plain = np.polyfit(X["x"][:-1], DRIFT.residuals(X)["x"][:-1] ** 2 * 0.02, 1)
        assert np.mean(np.polyval(plain, X["x"]) < 0) > 0.2
        assert "positive at all of them" in line.summary().notes[-1]


def test_the_log_link_finds_a_power_with_honest_errors():
    fits = [
        NoiseStructureEstimator(FunctionBasis(np.log), drift=DRIFT, link="log").fit(growth(10_000, seed))
        for seed in range(12)
    ]
    scores = [(each.coef_.item() - 2) / each.coef_stderr_.item() for each in fits]
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 1.6
    assert "+ 2 log(x)" in POWER.equations(precision=1)[0]
    assert POWER.equations()[0].startswith("ln Q[x, x] = ")
    value, error = (each.ravel() for each in POWER.predict(X, return_std=True))
    assert_allclose(value, X["x"] ** 2, rtol=0.1)
    assert np.all(error < 0.05 * value)
    assert POWER.score(X) > quietly(PolynomialBasis(1)).score(X) > 0


def test_the_log_link_is_a_gamma_regression_of_a_maps_squares():
    rng, x = np.random.default_rng(0), [0.0]
    for kick in rng.standard_normal(3000):
        x.append(0.3 * x[-1] + np.exp(0.4 * np.tanh(x[-1])) * kick)
    rows = pd.DataFrame({"x": x})
    drift = HOCCRegressor(PolynomialBasis(1), dynamics="map", lag=0).fit(rows)
    found = NoiseStructureEstimator(
        FunctionBasis(np.tanh), drift=FrozenEstimator(drift), link="log", lag=0
    ).fit(rows)
    squares, terms = drift.residuals(rows)["x"][:-1] ** 2, sm.add_constant(np.tanh(x[:-1]))
    expected = sm.GLM(squares, terms, sm.families.Gamma(sm.families.links.Log())).fit().params
    assert_allclose([found.intercept_.item(), found.coef_.item()], expected, atol=2e-3)


def test_terms_that_allow_no_positive_q_are_named():
    with pytest.warns(IdentificationWarning, match="No positive Q comes near"):
        NoiseStructureEstimator(PolynomialBasis(1), fit_intercept=False).fit(linear())


def test_without_a_constant():
    square = noise(PolynomialBasis(2), fit_intercept=False, support={"x": ["x^2"]})
    assert square.coefficients().estimate.to_dict() == pytest.approx({("x", "x^2"): 1}, abs=0.04)


@pytest.mark.parametrize("basis", [FunctionBasis(np.log), PolynomialBasis(1)], ids=repr)
def test_an_ensemble_spreads_by_the_exponential(basis):
    model = noise(basis, link="log")
    ends = simulate(DRIFT, model, x0={"x": 0.3}, n_steps=1, n_paths=4000, random_state=0)["x"].iloc[1::2]
    assert ends.var() == pytest.approx(0.02 * model.predict(pd.DataFrame({"x": [0.3]})).item(), rel=0.1)


def test_a_simulation_says_when_it_meets_a_negative_q():
    line = quietly(PolynomialBasis(1), weights=None)
    simulate(DRIFT, line, x0={"x": 1}, n_steps=2, random_state=0)
    with pytest.warns(IdentificationWarning, match="Q of 'x' is negative"):
        simulate(DRIFT, line, x0={"x": -0.5}, n_steps=2, random_state=0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"link": "exp"}, "link must be"),
        ({"link": "log", "structure": "full"}, "can be negative"),
        ({"fit_intercept": False}, "no terms"),
    ],
)
def test_misuse_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        noise(None, **settings)

"""With nothing set, the equations are right whatever the noise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skhocc import HOCCRegressor, IdentificationWarning
from skhocc.basis import FourierBasis, NetworkBasis, PolynomialBasis
from tests.systems import double_well, drift_error, linear, lorenz, network

TRUE_TERMS = {("x", "x"), ("x", "y"), ("y", "x"), ("y", "y"), ("y", "x z"), ("z", "z"), ("z", "x y")}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("regime", "lags", "rule", "error"),
    [
        ({}, [0], "trapezoid", 0.03),
        ({"noise": "multiplicative"}, [0], "trapezoid", 0.06),
        ({"measurement_noise": 0.5}, [1], "trapezoid", 0.03),
        ({"noise_memory": 0.005}, [16, 32], "trapezoid", 0.035),
        ({"dt": 0.02}, [0], "simpson", 0.007),
    ],
)
def test_lorenz_is_recovered_term_for_term(regime, lags, rule, error):
    system = lorenz(random_state=0, **regime)
    dense, sparse = (HOCCRegressor(PolynomialBasis(2), sparse=each).fit(system.X) for each in (False, True))
    assert dense.lag_ in lags
    assert dense.rule_ == rule
    assert drift_error(sparse, system) < drift_error(dense, system) < error
    assert set(sparse.coefficients().index) == TRUE_TERMS


def test_selection_does_not_depend_on_units():
    X = lorenz(random_state=0).X * [1e-6, 1, 1e5]
    assert set(HOCCRegressor(PolynomialBasis(3), sparse=True).fit(X).coefficients().index) == TRUE_TERMS


def test_selection_on_a_network_keeps_its_links():
    system = network(30, 100_000, random_state=0)
    kept = HOCCRegressor(NetworkBasis(3), sparse=True).fit(system.X).coef_[:, :30] != 0
    assert np.sum((kept & ~np.eye(30, dtype=bool)) != system.links) < 0.08 * system.links.sum()


def test_powers_are_corrected_for_measurement_noise():
    system = double_well(1_000_000, dt=0.04, measurement_noise=0.25, random_state=0)
    corrected = HOCCRegressor(PolynomialBasis(3)).fit(system.X)
    as_printed = HOCCRegressor(PolynomialBasis(3), lag=1, rule="euler").fit(system.X)
    assert corrected.measurement_noise_[0] == pytest.approx(0.0625, rel=0.05)
    assert corrected.coef_[0, 0] == pytest.approx(1, abs=0.04)
    assert as_printed.coef_[0, 0] == pytest.approx(1 + 3 * 0.0625, abs=0.08)


def test_harmonics_are_corrected_for_measurement_noise():
    rng = np.random.default_rng(0)
    angles = np.empty((2000, 200))
    angles[0] = rng.uniform(0, np.pi, 200)
    for row in range(1, 2000):
        angles[row] = angles[row - 1] - 0.02 * np.sin(2 * angles[row - 1]) + rng.normal(0, 0.15, 200)
    seen = [path[:, None] for path in (angles + rng.normal(0, 0.3, angles.shape)).T]
    corrected = HOCCRegressor(FourierBasis(2), dt=0.02, rule="euler").fit(seen)
    as_printed = HOCCRegressor(FourierBasis(2), dt=0.02, rule="euler", lag=1).fit(seen)
    assert corrected.coef_[0, 2] == pytest.approx(-1, abs=0.06)
    assert as_printed.coef_[0, 2] == pytest.approx(-np.exp(2 * 0.09), abs=0.08)


def test_the_evidence_for_the_lag_is_kept():
    model = HOCCRegressor(PolynomialBasis(3)).fit(double_well(noise_memory=0.03, random_state=0).X)
    evidence = model.lag_evidence_
    assert list(evidence.index[evidence.chosen]) == [model.lag_]
    assert evidence.change.loc[: model.lag_].is_monotonic_decreasing
    at_zero = model.lag_coefficients_.query("lag == 0").estimate[1:]
    assert_allclose(
        at_zero,
        HOCCRegressor(PolynomialBasis(3), lag=0)
        .fit(double_well(noise_memory=0.03, random_state=0).X)
        .coef_[0],
    )


def test_an_estimate_that_never_settles_warns_and_spans_its_range():
    hidden_driver = linear(40_000, dt=0.02)[["u"]]
    with pytest.warns(IdentificationWarning, match="does not settle"):
        model = HOCCRegressor(PolynomialBasis(1)).fit(hidden_driver)
    slope = model.coefficients().loc[("u", "u")]
    rivals = model.lag_evidence_.query("in_intervals").index
    slopes = model.lag_coefficients_.query("term == 'u'").set_index("lag").estimate[rivals]
    assert slopes.between(slope.lower, slope.upper).all()
    assert slope.upper < 0


def test_coarse_sampling_is_named():
    with pytest.warns(IdentificationWarning, match="too coarse"):
        HOCCRegressor(PolynomialBasis(2), method="correlations").fit(lorenz(30_000, dt=0.1, random_state=0).X)


def test_a_fixed_lag_that_is_too_short_is_noted():
    model = HOCCRegressor(PolynomialBasis(3), lag=0).fit(double_well(noise_memory=0.03, random_state=0).X)
    assert "correlated beyond the lag" in model.summary().notes[0]
    assert model.summary().diagnostics.residual_memory["x"] > 0.5

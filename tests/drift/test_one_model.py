"""The fit, the score, residuals, forecasts, the noise and regimes all mean the same model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skhocc import HOCCRegressor, NoiseStructureEstimator, PhaseNetworkEstimator, RegimeSegmenter, simulate
from skhocc.basis import PolynomialBasis
from skhocc.preprocessing import velocities
from tests.phase.systems import driven, sine
from tests.systems import autoregression, double_well, held_input, linear, lorenz

pytestmark = pytest.mark.filterwarnings("error::skhocc.IdentificationWarning")

MEASURED = double_well(300_000, dt=0.04, measurement_noise=0.3, random_state=1).X
COLOURED = double_well(100_000, noise_memory=0.03, random_state=0).X
HELD = held_input(np.random.default_rng(0).standard_normal(20_000))
MAP = autoregression(0.6, 0.4, 3, 20_000)
PHASES = driven((1, 1.4), 20_000, sine(1.0), noise=0.3)


def hocc(order=1, **settings):
    return HOCCRegressor(PolynomialBasis(order), **settings)


def with_coefficients(estimator, coef):
    """A copy of a fitted estimator that holds other coefficients, the intercept's first."""
    other, model = clone(estimator), estimator.model_
    solution = replace(model.solution, coef=replace(model.solution.coef, value=np.array(coef, float)))
    other.__dict__.update(estimator.__dict__, model_=replace(model, solution=solution))
    return other


def with_its_choices(estimator):
    automatic = [name for name, value in estimator.get_params(deep=False).items() if str(value) == "auto"]
    assert automatic
    return clone(estimator).set_params(**{name: getattr(estimator, f"{name}_") for name in automatic})


@pytest.mark.parametrize(
    ("estimator", "X", "truth"),
    [
        (hocc(3), MEASURED, [[0, 1, 0, -1]]),
        (hocc(3, lag=1, rule="euler"), MEASURED, [[0, 1, 0, -1]]),
        (hocc(3), COLOURED, [[0, 1, 0, -1]]),
        (hocc(inputs="u"), HELD, [[0, -1, 2]]),
        (hocc(), MAP, [[0, -0.4, 0, 0], [0, 0.4, -0.4, 0], [0, 0, 0.4, -0.4]]),
        (PhaseNetworkEstimator(1), PHASES, [[2 * np.pi, 0, 0, 1, 0], [2.8 * np.pi, 0, 0, 0, 0]]),
        (NoiseStructureEstimator(PolynomialBasis(1), drift=hocc(3)), MEASURED, [[0.5, 0]]),
    ],
    ids=["measured", "as printed", "coloured", "held", "map", "phases", "noise"],
)
def test_the_truth_scores_better_than_any_coefficient_changed_by_a_fifth(estimator, X, truth):
    fitted, truth = clone(estimator).fit(X), np.array(truth, float)
    best = with_coefficients(fitted, truth).score(X)
    for cell in zip(*truth.nonzero(), strict=True):
        for factor in 0.8, 1.2:
            other = truth.copy()
            other[cell] *= factor
            assert with_coefficients(fitted, other).score(X) < best


def test_a_search_prefers_the_drift_that_measurement_noise_has_not_shifted():
    search = GridSearchCV(hocc(3, lag=1), {"measurement_noise": [0, "auto"]}, cv=3).fit(MEASURED)
    assert search.best_params_ == {"measurement_noise": "auto"}
    assert_allclose(search.best_estimator_.coef_, [[1, 0, -1]], atol=0.07)


@pytest.mark.parametrize(
    ("estimator", "X"),
    [
        (hocc(3), MEASURED),
        (hocc(3, rule="euler"), MEASURED),
        (hocc(3, lag=2, rule="euler"), MEASURED),
        (hocc(3, sparse=True), COLOURED),
        (hocc(2), lorenz(20_000, dt=0.02, random_state=0).X),
        (hocc(inputs="u"), HELD),
        (hocc(), MAP + np.random.default_rng(1).normal(0, 0.7, MAP.shape)),
        (NoiseStructureEstimator(PolynomialBasis(2)), MEASURED),
        (NoiseStructureEstimator(PolynomialBasis(2)), COLOURED),
        (PhaseNetworkEstimator(2), PHASES + np.random.default_rng(1).normal(0, 0.1, PHASES.shape)),
    ],
)
def test_refitting_with_the_automatic_choices_fixed_gives_the_same_fit(estimator, X):
    fitted = clone(estimator).fit(X)
    again = with_its_choices(fitted).fit(X)
    assert_allclose(again.coefficients().estimate, fitted.coefficients().estimate, rtol=1e-9)


@pytest.mark.parametrize(("estimator", "X"), [(hocc(3), MEASURED), (hocc(inputs="u"), HELD), (hocc(), MAP)])
def test_the_other_choices_do_not_depend_on_whether_lag_and_rule_were_given(estimator, X):
    fitted = clone(estimator).fit(X)
    again = clone(estimator).set_params(lag=fitted.lag_, rule=fitted.rule_).fit(X)
    assert (again.dynamics_, again.held_) == (fitted.dynamics_, fitted.held_)
    assert_allclose(again.coef_, fitted.coef_, rtol=1e-9)


def test_a_pipeline_refits_with_its_choices_too():
    pipeline = make_pipeline(PolynomialBasis(3), HOCCRegressor()).fit(MEASURED, velocities(MEASURED))
    again = make_pipeline(PolynomialBasis(3), with_its_choices(pipeline[-1]))
    assert_allclose(again.fit(MEASURED, velocities(MEASURED))[-1].coef_, pipeline[-1].coef_, rtol=1e-9)


def test_the_pairs_that_got_general_functions_can_be_fixed():
    X = driven((1, 0.6, 1.7), 12_000, lambda b, a: np.sin(2 * b - a), noise=0.4)
    fitted = PhaseNetworkEstimator(2).fit(X)
    assert fitted.pairwise_.sum() == 2
    assert (
        PhaseNetworkEstimator(2, coupling=fitted.pairwise_)
        .fit(X)
        .coefficients()
        .equals(fitted.coefficients())
    )


@pytest.mark.parametrize(
    ("estimator", "X", "tolerance"),
    [
        (hocc(), MAP, 1e-9),
        (hocc(inputs="x0"), MAP, 1e-9),
        (hocc(inputs="u"), HELD, 0.06),
        (hocc(inputs="v"), linear(dt=0.05), 0.03),
        (hocc(2), lorenz(20_000, dt=0.002, random_state=0).X, 0.03),
        (PhaseNetworkEstimator(1), PHASES, 0.03),
    ],
)
def test_a_one_step_forecast_misses_by_the_models_own_residual(estimator, X, tolerance):
    """Exactly for a map. A flow's implicit step scales the residual by about `1 + J dt / 2`."""
    fitted, X = clone(estimator).fit(X), X.iloc[:1000]
    nodes = list(fitted.node_names_)
    misses = X[nodes].to_numpy()[1:] - fitted.forecast(X, 1).to_numpy()[:-1]
    if isinstance(fitted, PhaseNetworkEstimator):
        misses, residuals = np.angle(np.exp(1j * misses)), np.diff(np.unwrap(X, axis=0), axis=0) / fitted.dt_
        residuals -= (fitted.predict(X)[1:] + fitted.predict(X)[:-1]) / 2
    else:
        residuals = fitted.residuals(X).to_numpy()[:-1]
    assert np.linalg.norm(misses / fitted.dt_ - residuals) < tolerance * np.linalg.norm(residuals)


@pytest.mark.parametrize("repeats", [1, 5], ids=["white", "in steps"])
def test_a_held_input_is_found_and_has_its_gain(repeats):
    X = held_input(np.repeat(np.random.default_rng(1).standard_normal(20_000 // repeats), repeats))
    model = hocc(inputs="u").fit(X)
    assert model.held_ == ["u"]
    assert_allclose(model.coef_, [[-1, 2]], atol=0.01)
    assert NoiseStructureEstimator(drift=FrozenEstimator(model)).fit(X).intercept_ == pytest.approx(
        0.01, rel=0.04
    )


def test_simpsons_rule_follows_a_coarse_path_between_the_jumps_of_its_input():
    X = held_input(np.repeat(np.random.default_rng(1).standard_normal(5000), 4), dt=0.8)
    model = hocc(inputs="u").fit(X)
    assert model.rule_ == "simpson"
    assert_allclose(model.coef_, [[-1, 2]], rtol=0.012)


def test_an_input_that_moves_between_the_rows_is_not_held():
    assert [hocc(inputs="v").fit(linear(5000, seed, dt=0.2)).held_ for seed in range(5)] == [[]] * 5


def test_a_held_input_is_simulated_as_the_exact_solution_holds_it():
    model, u = hocc(inputs="u", fit_intercept=False).fit(HELD), [1.0, -1.0, 3.0]
    (rate, gain), x = model.coef_[0], [0.5]
    for value in u[:-1]:
        x.append(np.exp(0.1 * rate) * x[-1] + gain * value * np.expm1(0.1 * rate) / rate)
    assert_allclose(simulate(model, x0=[0.5], n_steps=2, inputs=u, substeps=100).x, x, atol=1e-6)


@pytest.mark.parametrize("given", [0.09, [0.09], {"x": 0.09}, pd.Series({"x": 0.09})], ids=repr)
def test_a_known_measurement_variance_is_used(given):
    model = hocc(3, measurement_noise=given).fit(MEASURED)
    assert model.measurement_noise_.tolist() == [0.09]
    assert_allclose(model.coef_, [[1, 0, -1]], atol=0.07)


def test_regimes_are_all_read_in_one_way():
    X = pd.concat([autoregression(0.5, weight, 3, 4000) for weight in (0.4, -0.4)], ignore_index=True)
    segmenter = RegimeSegmenter(hocc()).fit(X)
    assert segmenter.change_points_ == pytest.approx([4000], abs=50)
    assert [each.dynamics_ for each in segmenter.estimators_] == ["map", "map"]
    assert set(segmenter.changed_edges().source + segmenter.changed_edges().target) == {"x0x1", "x1x2"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dynamics": "jump"}, "dynamics must be one of"),
        ({"dynamics": "map", "rule": "simpson"}, "takes no rule"),
        ({"held": ["u"]}, "Only inputs can be held"),
        ({"held": ["q"]}, "held names 'q'"),
        ({"held": True}, "held must be"),
        ({"measurement_noise": -1}, "a variance of 0 or more"),
        ({"measurement_noise": np.nan}, "a variance of 0 or more"),
        ({"measurement_noise": "none"}, "a variance of 0 or more"),
        ({"measurement_noise": [1, 2, 3]}, "one for each of 'u', 'v'"),
        ({"measurement_noise": {"q": 1}}, "measurement_noise names 'q'"),
        ({"smoothing": 3}, "smoothing must be"),
    ],
)
def test_a_bad_choice_says_why(settings, message):
    with pytest.raises(ValueError, match=message):
        hocc(**settings).fit(linear())


def test_a_column_that_a_given_y_leaves_out_is_an_input_that_can_be_held():
    y = velocities(HELD[["x"]])
    fitted = hocc().fit(HELD, y)
    assert fitted.held_ == ["u"]
    assert_allclose(with_its_choices(fitted).fit(HELD, y).coef_, fitted.coef_)

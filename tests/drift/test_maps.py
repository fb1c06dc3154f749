"""Systems that jump from row to row, and flows that must not be taken for them."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

from skhocc import HOCCRegressor, NoiseStructureEstimator, simulate
from skhocc.basis import FunctionBasis, PolynomialBasis
from skhocc.preprocessing import velocities
from tests.systems import autoregression, double_well, linear, lorenz

pytestmark = pytest.mark.filterwarnings("error::skhocc.IdentificationWarning")

LINEAR = HOCCRegressor(PolynomialBasis(1))


def iterated(step, start, n_rows, noise=0.0):
    rng, rows = np.random.default_rng(0), [np.array(start, float)]
    for _ in range(n_rows - 1):
        rows.append(step(*rows[-1]) + noise * rng.standard_normal(len(start)))
    return pd.DataFrame(rows, columns=list("xy"[: len(start)]))


HENON = iterated(lambda x, y: np.array([1 - 1.4 * x**2 + y, 0.3 * x]), [0.1, 0.1], 800)


@pytest.mark.parametrize(("own", "weight"), [(-0.5, 0.3), (0.1, 0.4), (0.6, 0.4), (0.85, 0.3)])
def test_an_autoregression_is_least_squares_and_has_its_own_links(own, weight):
    X = autoregression(own, weight, 4, 3000)
    model, rows = LINEAR.fit(X), np.column_stack([np.ones(len(X)), X])
    assert (model.dynamics_, model.rule_, model.lag_) == ("map", "euler", 0)
    assert_allclose(model.coef_ + np.eye(4), np.linalg.lstsq(rows[:-1], X[1:])[0][1:].T, atol=1e-10)
    assert (
        model.edges(0.01).query("significant")[["source", "target"]].sum(axis=1) == ["x0x1", "x1x2", "x2x3"]
    ).all()
    assert make_pipeline(PolynomialBasis(1), HOCCRegressor()).fit(X, velocities(X))[-1].dynamics_ == "map"


@pytest.mark.parametrize("dt", [0.1, 0.5])
def test_a_sampled_chain_is_a_flow(dt):
    matrix = -np.eye(3) + 0.7 * np.eye(3, k=-1)
    assert {LINEAR.fit(linear(3000, seed, dt, matrix)).dynamics_ for seed in range(6)} == {"flow"}


@pytest.mark.parametrize(
    ("order", "X"),
    [
        (2, lorenz(20_000, dt=0.02, noise="multiplicative", random_state=0).X),
        (3, lorenz(5000, dt=0.05, random_state=0).X),
        (5, double_well(50_000, dt=0.2, random_state=0).X),
    ],
)
def test_a_coarse_nonlinear_flow_is_a_flow(order, X):
    assert HOCCRegressor(PolynomialBasis(order)).fit(X).dynamics_ == "flow"


def test_white_noise_is_a_map_that_forgets_at_once():
    model = LINEAR.fit(pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 2))))
    assert model.dynamics_ == "map"
    assert_allclose(model.fixed_points().eigenvalues[0], 0, atol=0.06)
    assert not model.adjacency_.any()


def test_the_henon_map_is_recovered_to_rounding_with_no_other_term():
    model = HOCCRegressor(PolynomialBasis(3), sparse=True).fit(HENON)
    assert list(model.equations()) == [
        "(x[k+1] - x[k])/dt = 1 - 1 x + 1 y - 1.4 x^2  [per sample]",
        "(y[k+1] - y[k])/dt = 0.3 x - 1 y  [per sample]",
    ]
    assert_allclose(simulate(model, x0=HENON.iloc[0], n_steps=20), HENON[:21], atol=1e-7)
    assert_allclose(simulate(model, x0=HENON.iloc[0], n_steps=5, dt=3), HENON[:16:3], atol=1e-7)
    assert_allclose(model.forecast(HENON, 4).xs(4, level="lead")[:-4], HENON[4:], atol=1e-8)


def test_a_map_of_the_users_functions_is_iterated_too():
    X = iterated(lambda x: 0.95 * np.sin([np.pi * x]), [0.3], 500)
    model = HOCCRegressor(FunctionBasis({"x": lambda x: x, "sine": lambda x: np.sin(np.pi * x)})).fit(X)
    assert_allclose(simulate(model, x0=X.iloc[0], n_steps=10), X[:11], atol=1e-8)


def test_the_stability_of_a_fixed_point_is_a_maps():
    points = HOCCRegressor(PolynomialBasis(2), sparse=True).fit(HENON).fixed_points()
    x = np.sort(np.roots([1.4, 0.7, -1]))
    assert_allclose(points.x, x, atol=1e-6)
    for found, at in zip(points.eigenvalues, x, strict=True):
        assert_allclose(found, sorted(np.roots([1, 2.8 * at, -0.3]), key=abs)[::-1], atol=1e-5)
    assert (points.stable.any(), points.certain.all()) == (False, True)


def test_a_rotating_map_has_its_period_in_units_of_time():
    turn = 0.8 * linalg.expm(np.array([[0, -1], [1, 0]]) * 2 * np.pi / 5)
    X = iterated(lambda *state: turn @ state, [0, 0], 5000, noise=1)
    (point,) = HOCCRegressor(PolynomialBasis(1), dt=0.5, dynamics="map").fit(X).fixed_points().itertuples()
    assert (point.stable, point.certain, point.period) == (True, True, pytest.approx(2.5, rel=0.02))
    assert_allclose(np.abs(point.eigenvalues), 0.8, atol=0.02)


def test_the_noise_of_a_map_is_that_of_its_jumps_and_simulates_its_covariance():
    X = autoregression(0.3, 0.5, 2, 30_000).set_axis(np.arange(30_000) * 0.25)
    noise = NoiseStructureEstimator(structure="full").fit(X)
    assert_allclose(noise.intercept_ * 0.25, [1, 1, 0], atol=0.03)
    path = simulate(noise.drift_, noise, x0=X.iloc[0], n_steps=50_000, random_state=0)
    assert_allclose(path.cov(), linalg.solve_discrete_lyapunov([[0.3, 0], [0.5, 0.3]], np.eye(2)), atol=0.05)


@pytest.mark.parametrize("own", [0.6, -0.6])
def test_measurement_noise_is_told_from_a_maps_own(own):
    X = autoregression(own, 0, 1, 100_000) + np.random.default_rng(1).normal(0, 0.7, (100_000, 1))
    drift = HOCCRegressor(PolynomialBasis(1), dynamics="map" if own > 0 else "auto").fit(X)
    assert_allclose([drift.coef_[0, 0] + 1, drift.measurement_noise_[0]], [own, 0.49], rtol=0.08)
    assert_allclose(NoiseStructureEstimator(drift=FrozenEstimator(drift)).fit(X).intercept_, 1, rtol=0.15)


def test_a_map_has_nothing_between_its_steps():
    model = HOCCRegressor(PolynomialBasis(2)).fit(HENON)
    for options in {"dt": 0.5}, {"substeps": 4}:
        with pytest.raises(ValueError, match="is a map"):
            simulate(model, x0=HENON.iloc[0], n_steps=3, **options)
    with pytest.raises(ValueError, match="equal steps"):
        model.set_params(dynamics="map").fit(HENON, time=np.random.default_rng(0).uniform(1, 2, 800).cumsum())


def test_a_map_refuses_rows_at_another_step_and_the_noise_of_a_flow():
    X = autoregression(0.3, 0.5, 2, 2000).set_axis(np.arange(2000) * 0.5)
    model = HOCCRegressor(PolynomialBasis(1)).fit(X)
    with pytest.raises(ValueError, match="equal steps"):
        model.score(X[::2])
    noise = NoiseStructureEstimator(drift=HOCCRegressor(PolynomialBasis(1), dynamics="flow"))
    with warnings.catch_warnings(action="ignore"), pytest.raises(ValueError, match="that of a flow"):
        simulate(model, noise.fit(X), x0=X.iloc[0], n_steps=3)


@pytest.mark.parametrize(
    "settings",
    [{"lag": 1}, {"measurement_noise": 1e-4}, {"fit_intercept": False}, {"correlators": PolynomialBasis(3)}],
    ids=str,
)
def test_other_settings_do_not_turn_a_map_into_a_flow(settings):
    X = iterated(lambda x: np.array([3.7 * x * (1 - x)]), [0.3], 3000, noise=0.005)
    X += np.random.default_rng(1).normal(0, 0.01, X.shape)
    with warnings.catch_warnings(action="ignore"):  # chaos leaves lag 1 with weak correlators
        model = HOCCRegressor(PolynomialBasis(2), **settings).fit(X)
    assert model.dynamics_ == "map"
    assert_allclose(model.coef_, [[2.7, -3.7]], rtol=0.04)


def test_a_map_that_an_input_drives_in_steps_is_a_map():
    u = np.repeat(np.random.default_rng(1).normal(size=300), 10)
    for seed in range(5):
        rng, rows = np.random.default_rng(seed), [np.zeros(2)]
        for value in u[:-1]:
            rows.append([[0.2, 0.5], [-0.4, -0.3]] @ rows[-1] + [value, 0] + rng.standard_normal(2))
        model = HOCCRegressor(PolynomialBasis(1), inputs=[2]).fit(np.column_stack([rows, u]))
        assert_allclose(model.coef_, [[-0.8, 0.5, 1], [-0.4, -1.3, 0]], atol=0.1)

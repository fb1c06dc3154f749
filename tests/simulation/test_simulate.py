"""Paths of fitted models, against exact solutions, SciPy and the data."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, linalg
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from skhocc import HOCCRegressor, NoiseStructureEstimator, PhaseNetworkEstimator, simulate
from skhocc.basis import AbsoluteBasis, FourierBasis, FunctionBasis, NetworkBasis, PolynomialBasis
from skhocc.preprocessing import velocities
from tests.systems import linear, lorenz

pytestmark = pytest.mark.filterwarnings("ignore::skhocc.IdentificationWarning")

X = linear()
FIXED = {"lag": 0, "rule": "trapezoid"}
DRIFT = HOCCRegressor(PolynomialBasis(1), **FIXED).fit(X)
DRIVEN = HOCCRegressor(PolynomialBasis(1), inputs=["v"], **FIXED).fit(X)
NOISE = NoiseStructureEstimator().fit(X)


def exactly(basis, field, low=0.5, high=2.0):
    """A drift fitted to exact values of `field`."""
    states = pd.DataFrame(np.random.default_rng(0).uniform(low, high, (200, 2)), columns=["a", "b"])
    return HOCCRegressor(basis, lag=0, rule="euler", dt=0.01).fit(states, field(states))


@cache
def fitted_lorenz(noise):
    system = lorenz(noise=noise, random_state=0)
    drift = HOCCRegressor(PolynomialBasis(2), sparse=True).fit(system.X)
    return system, drift, NoiseStructureEstimator(AbsoluteBasis(), drift=FrozenEstimator(drift)).fit(system.X)


@pytest.mark.parametrize("noise", ["additive", "multiplicative"])
def test_the_fitted_lorenz_model_shadows_the_true_one_for_a_while(noise):
    system, drift, _ = fitted_lorenz(noise)
    path = simulate(drift, x0=[1, 0.1, 1], n_steps=30_000)
    times = path.index[:2000]
    truth = integrate.solve_ivp(
        lambda _, x: system.drift([x])[0], (0, 2), [1, 0.1, 1], t_eval=times, rtol=1e-7
    )
    assert np.sqrt(np.mean((path.to_numpy()[:2000] - truth.y.T) ** 2)) < 0.2 * truth.y[0].std()
    assert path["x"].iloc[-10_000:].std() > 3


@pytest.mark.parametrize("noise", ["additive", "multiplicative"])
def test_with_its_noise_it_has_the_statistics_of_the_data(noise):
    system, drift, intensity = fitted_lorenz(noise)
    path = simulate(drift, intensity, x0=system.X.iloc[0], n_steps=1_000_000, random_state=0)
    assert np.all(np.abs(path.mean() - system.X.mean()) < 0.15 * system.X.std())
    assert_allclose(path.var(), system.X.var(), rtol=0.1)
    for lag in 30, 100, 300:
        assert_allclose(path.corrwith(path.shift(lag)), system.X.corrwith(system.X.shift(lag)), atol=0.06)


def test_the_error_falls_as_the_square_of_the_substep():
    flow = linalg.expm(2 * np.block([[DRIFT.coef_, DRIFT.intercept_[:, None]], [np.zeros(3)]]))
    errors = [
        np.linalg.norm(simulate(DRIFT, x0=[1, 2], n_steps=20, substeps=each).iloc[-1] - flow[:2] @ [1, 2, 1])
        for each in (2, 4, "auto")
    ]
    assert_allclose(errors[0] / errors[1], 4, rtol=0.05)
    assert errors[2] < 1e-3


@pytest.mark.parametrize(
    "basis",
    [
        NetworkBasis(3),
        AbsoluteBasis(2) + PolynomialBasis(1),
        PolynomialBasis(1) * FourierBasis(2, period=9, per_node=True),
        PolynomialBasis(1) + FunctionBasis(np.tanh),
    ],
    ids=repr,
)
def test_any_basis_is_integrated_as_scipy_integrates_predict(basis):
    drift = HOCCRegressor(basis, dt=0.1).fit(X.to_numpy())
    path = simulate(drift, x0=[0.5, -1], n_steps=10, substeps=20)
    truth = integrate.solve_ivp(lambda _, x: drift.predict([x])[0], (0, 1), [0.5, -1], rtol=1e-7)
    assert_allclose(path.iloc[-1], truth.y[:, -1], atol=1e-4)


def test_compiled_and_uncompiled_terms_give_the_same_noisy_path():
    data = lorenz(5000, random_state=0).X.to_numpy()
    paths = []
    for basis in PolynomialBasis(2), PolynomialFeatures(2):
        drift = HOCCRegressor(basis, dt=0.001, **FIXED).fit(data)
        noise = NoiseStructureEstimator(basis, structure="full", lag=0, dt=0.001).fit(
            data, drift.residuals(data)
        )
        paths.append(simulate(drift, noise, x0=data[99], n_steps=30, substeps=2, random_state=0))
    assert_allclose(*paths, rtol=1e-7)


@pytest.mark.parametrize("basis", [PolynomialBasis(1), PolynomialFeatures(1)], ids=repr)
def test_an_ensemble_spreads_with_the_fitted_covariance(basis):
    mixed = lorenz(5000, random_state=0).X @ np.array([[1, 0.8, -0.5], [0, 0.6, 0.5], [0, 0, 0.7]])
    drift = HOCCRegressor(basis, **FIXED).fit(mixed)
    noise = NoiseStructureEstimator(structure="full").fit(mixed)
    paths = simulate(drift, noise, x0=mixed.iloc[0], n_steps=1, dt=1e-5, n_paths=40_000, random_state=0)
    assert paths.index.names == ["path", "time"]
    assert_allclose(paths.xs(1e-5, level="time").cov() / 1e-5, noise.predict(mixed.iloc[:1])[0], atol=1.2)


def test_the_calculus_is_itos():
    states = np.random.default_rng(0).uniform(0.5, 2, (2000, 1)).repeat(2, axis=0)
    signs = np.random.default_rng(1).choice([-1, 1], states.shape)
    noise = NoiseStructureEstimator(PolynomialBasis(2), lag=0, dt=0.01)
    noise.fit(states, 5 * states * signs, trajectory=np.arange(4000) // 2)
    drift = HOCCRegressor(PolynomialBasis(1), lag=0, rule="euler", dt=0.01).fit(states, -0.2 * states)
    ends = simulate(drift, noise, x0=1, n_steps=1, dt=1, n_paths=20_000, random_state=0).xs(1.0, level="time")
    assert_allclose([ends.mean().item(), np.log(ends).std().item()], [np.exp(-0.2), 0.5], rtol=0.02)


def test_inputs_drive_the_nodes():
    ramp, (own, gain) = np.linspace(0, 3, 31), DRIVEN.coef_[0]
    truth = integrate.solve_ivp(lambda t, u: DRIVEN.intercept_ + own * u + gain * t, (0, 3), [1], rtol=1e-8)
    for inputs in ramp, {"v": ramp}, pd.Series(ramp), pd.DataFrame({"u": np.nan, "v": ramp}):
        path = simulate(DRIVEN, x0=[1], n_steps=30, inputs=inputs)
        assert_allclose(path.iloc[-1], truth.y[:, -1], atol=1e-3)
    held = simulate(DRIVEN, x0={"u": 0}, n_steps=1, dt=100, inputs={"v": 2})
    assert_allclose(held["u"].iloc[-1], -(DRIVEN.intercept_ + 2 * gain) / own)


@pytest.mark.parametrize(
    "wrapped",
    [
        FrozenEstimator(DRIFT),
        GridSearchCV(DRIFT, {"basis__order": [0, 1]}, cv=2).fit(X),
        make_pipeline(PolynomialBasis(1), HOCCRegressor(**FIXED)).fit(X, velocities(X)),
        make_pipeline(StandardScaler(), PolynomialFeatures(1), HOCCRegressor(**FIXED)).fit(X, velocities(X)),
        HOCCRegressor(**FIXED).fit(X, velocities(X)),
    ],
    ids=["frozen", "search", "pipeline", "stock pipeline", "columns as terms"],
)
def test_a_wrapped_drift_runs_like_the_bare_one(wrapped):
    options = {"x0": X.iloc[7], "n_steps": 5, "random_state": 0}
    pd.testing.assert_frame_equal(simulate(wrapped, NOISE, **options), simulate(DRIFT, NOISE, **options))


def test_phases_turn_at_their_frequencies():
    steps = np.random.default_rng(0).normal([0.1, 0.23], 0.01, (5000, 2))
    phases = np.cumsum(steps, axis=0) % (2 * np.pi)
    drift = PhaseNetworkEstimator(order=1).fit(phases)
    noise = NoiseStructureEstimator(drift=FrozenEstimator(drift)).fit(phases)
    assert_allclose(
        simulate(drift, noise, x0=[0, 0], n_steps=1000, random_state=0).iloc[-1], [100, 230], rtol=0.02
    )


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(2000),
        pd.Index(np.arange(2000) / 4, name="age"),
        pd.date_range("2001-03-01", periods=2000, freq="250ms", tz="Europe/Rome", name="time"),
        pd.date_range("2001-03-01", periods=2000, freq="D", tz="Europe/Rome", name="time"),
        pd.timedelta_range(0, periods=2000, freq="h", name="time"),
        *(
            pd.date_range("1900-01-01", periods=2000, freq=each, name="time")
            for each in ("MS", "ME", "B", "W")
        ),
        pd.period_range("1500Q1", periods=2000, freq="Q", name="time"),
    ],
    ids=lambda index: str(getattr(index, "freqstr", index.name)),
)
def test_a_path_continues_the_index_of_its_start(index):
    data = X.set_axis(index)
    drift = HOCCRegressor(PolynomialBasis(1), **FIXED).fit(data)
    path = simulate(drift, x0=data.iloc[5], n_steps=40)
    assert list(path.index) == list(index[5:46])
    assert path.index.name == index.name
    assert list(path.columns) == ["u", "v"]


@given(seed=st.integers(0, 2**31))
def test_a_seed_fixes_the_paths_and_the_start_is_left_alone(seed):
    starts = X.iloc[:3, ::-1].copy()
    first, again, other = (
        simulate(DRIFT, NOISE, x0=starts, n_steps=4, random_state=each) for each in (seed, seed, seed + 1)
    )
    assert first.equals(again)
    assert not first.equals(other)
    assert_array_equal(first.xs(0.0, level="time"), X.iloc[:3])
    assert starts.equals(X.iloc[:3, ::-1])


@pytest.mark.parametrize("basis", [PolynomialBasis(2), PolynomialFeatures(2)], ids=repr)
def test_a_divergence_names_the_time_the_node_and_the_path(basis):
    drift = exactly(basis, lambda x: pd.DataFrame({"a": -x["a"], "b": x["b"] ** 2}))
    with pytest.raises(ValueError, match=r"Node 'b' diverges.* at time 0\.5\d* \(step 5\d\) of path 1"):
        simulate(drift, x0=[[1, 0.1], [1, 2]], n_steps=100)


def test_leaving_the_domain_of_a_function_names_the_time():
    drift = exactly(
        FunctionBasis(np.sqrt), lambda x: pd.DataFrame({"a": np.sqrt(x["a"]), "b": -np.sqrt(x["b"]) - 1})
    )
    with pytest.raises(ValueError, match=r"Node 'b' .*leaves the domain.* at time 0\.6"):
        simulate(drift, x0=[1, 1], n_steps=100)


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ([NOISE], {}, "a drift estimator first"),
        ([DRIFT, DRIFT], {}, "NoiseStructureEstimator second"),
        ([StandardScaler().fit(X)], {}, "fitted skhocc estimator"),
        ([HOCCRegressor()], {}, "not fitted"),
        ([DRIVEN, NOISE], {}, "Fit both to the same columns"),
        ([DRIFT, NoiseStructureEstimator().fit(X.reset_index(drop=True))], {}, "per sample"),
        (
            [make_pipeline(StandardScaler(), HOCCRegressor(PolynomialBasis(1))).fit(X)],
            {},
            "transformed states",
        ),
        ([HOCCRegressor().fit(X**2, velocities(X).add_prefix("d"))], {}, "cannot be matched"),
        ([DRIFT], {"x0": [1, 2, 3]}, "a value for each of 'u', 'v'"),
        ([DRIFT], {"x0": {"u": 1, "w": 2}}, "x0 lacks 'v'"),
        ([DRIFT], {"x0": [1, np.nan]}, "NaN in 'v'"),
        ([DRIFT], {"x0": X.iloc[:3], "n_paths": 2}, "3 starts"),
        ([DRIFT], {"n_steps": -1}, "n_steps"),
        ([DRIFT], {"n_steps": 10**12}, "GB of memory"),
        ([DRIFT], {"dt": 0}, "dt must be"),
        ([DRIFT], {"dt": 1e30}, "substeps must be"),
        ([DRIFT], {"substeps": 0}, "substeps must be"),
        ([DRIFT], {"inputs": [1]}, "has none"),
        ([DRIVEN], {}, "driven by 'v'"),
        ([DRIVEN], {"inputs": np.ones(5)}, "5 steps need 6"),
    ],
)
def test_bad_arguments_are_named(models, options, message):
    with pytest.raises((ValueError, TypeError, NotFittedError), match=message):
        simulate(*models, **{"x0": [1, 2], "n_steps": 5} | options)

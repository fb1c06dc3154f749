"""Known noises, recovered under default settings."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, signal
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV

from skhocc import HOCCRegressor, IdentificationWarning, NoiseStructureEstimator
from skhocc.basis import AbsoluteBasis, FourierBasis, PolynomialBasis
from skhocc.model_selection import TruncationSearch
from tests.systems import double_well, linear, lorenz, relative

pytestmark = pytest.mark.filterwarnings("error::skhocc.IdentificationWarning")


def noise_error(model, system):
    probe = system.states.iloc[::60]
    return relative(np.einsum("kii->ki", model.predict(probe)), system.noise(probe))


def euler_paths(drift, root, start, dt, n_steps, seed, substeps=1):
    """A list of trajectories, all stepped at once; `root` gives a factor of Q for each state."""
    rng, rows, h = np.random.default_rng(seed), [start], dt / substeps
    for _ in range(n_steps * substeps):
        kicks = root(rows[-1]) @ rng.standard_normal((*start.shape, 1)) * np.sqrt(h)
        rows.append(rows[-1] + h * drift(rows[-1]) + kicks[..., 0])
    return list(np.swapaxes(rows[::substeps], 0, 1))


@pytest.mark.parametrize("drift", [HOCCRegressor(PolynomialBasis(2)), None], ids=["order 2", "default"])
@pytest.mark.parametrize(
    ("options", "bound"),
    [
        ({}, 0.005),
        ({"noise": "multiplicative"}, 0.008),
        ({"measurement_noise": 0.5}, 0.015),
        ({"noise_memory": 0.005}, 0.035),
        ({"dt": 0.02}, 0.005),
        ({"dt": 0.05, "n_samples": 100_000}, 0.01),
    ],
    ids=str,
)
def test_lorenz_noise_in_every_regime(options, bound, drift):
    system = lorenz(random_state=1, **options)
    model = NoiseStructureEstimator(AbsoluteBasis() if "noise" in options else None, drift=drift).fit(
        system.X
    )
    assert noise_error(model, system) < bound
    assert_allclose(model.measurement_noise_, options.get("measurement_noise", 0) ** 2, rtol=0.05)


def test_colour_and_measurement_noise_at_once():
    model = NoiseStructureEstimator().fit(
        double_well(noise_memory=0.03, measurement_noise=0.05, random_state=0).X
    )
    assert_allclose([model.intercept_[0], model.measurement_noise_[0]], [0.5, 0.0025], rtol=0.05)
    assert "coloured" in repr(model.summary())


def test_under_strong_measurement_noise_the_default_drift_has_no_needless_terms():
    X = lorenz(measurement_noise=3.0, random_state=2).X
    assert_allclose(NoiseStructureEstimator().fit(X).intercept_, 50, rtol=0.1)


def test_the_default_drift_keeps_the_terms_that_it_needs_under_strong_measurement_noise():
    for seed in range(30, 34):
        X = lorenz(150_000, measurement_noise=3.0, random_state=seed).X
        assert_allclose(NoiseStructureEstimator().fit(X).intercept_, 50, rtol=0.2)


def test_intervals_cover_q_under_noise_a_third_as_slow_as_the_dynamics():
    """The second node of a linear system is the coloured noise of the first, with a total intensity of 1."""
    step, covered = linalg.expm(0.03 * np.array([[-1, 3], [0, -3.0]])), []
    for seed in range(20):
        noise = signal.lfilter(
            [np.sqrt((1 - step[1, 1] ** 2) / 6)],
            [1, -step[1, 1]],
            np.random.default_rng(seed).standard_normal(80_000),
        )
        x = signal.lfilter([step[0, 1] / (1 + step[1, 1])] * 2, [1, -step[0, 0]], noise)
        fit = NoiseStructureEstimator(drift=HOCCRegressor(PolynomialBasis(1)), dt=0.03).fit(x[:, None])
        covered.append(abs(fit.intercept_[0] - 1) < 2 * fit.intercept_stderr_[0] < 0.75)
    assert np.mean(covered) >= 0.85


def test_a_node_without_noise_of_its_own_has_none_and_draws_no_warning():
    spring, rng, rows = (
        linalg.expm(0.002 * np.array([[0, 1], [-1, -0.5]])),
        np.random.default_rng(0),
        [np.zeros((2, 20))],
    )
    for _ in range(20_000):
        rows.append(spring @ rows[-1] + np.outer([0.001, 1], rng.normal(0, np.sqrt(0.002), 20)))
    model = NoiseStructureEstimator(drift=HOCCRegressor(PolynomialBasis(1)), dt=0.05)
    q = model.fit(list(np.array(rows[::25]).transpose(2, 0, 1))).intercept_
    assert q == pytest.approx([0, 1], abs=0.05)
    assert abs(q[0]) < 0.1 * 0.05**2 / 12  # of what the step carries over from the other node


def test_correlated_state_dependent_noise_lies_within_its_stated_errors():
    def root(x):
        a, b = x.T
        shared = 0.3 + 0.2 * a * b
        return np.linalg.cholesky(
            np.array([[1 + 0.3 * b**2, shared], [shared, 0.5 + 0.2 * a**2]]).transpose(2, 0, 1)
        )

    truth = [[1, 0, 0, 0, 0, 0.3], [0.5, 0, 0, 0.2, 0, 0], [0.3, 0, 0, 0, 0.2, 0]]
    model = NoiseStructureEstimator(PolynomialBasis(2), dt=0.01, structure="full")
    paths = euler_paths(lambda x: x @ [[-1, -0.5], [0.5, -1]], root, np.zeros((320, 2)), 0.01, 2000, 0, 2)
    tables = [model.fit(paths[first::16]).coefficients() for first in range(16)]
    scores = np.array([(table["estimate"] - np.ravel(truth)) / table["stderr"] for table in tables])
    assert 0.8 < np.sqrt(np.mean(scores**2)) < 1.25
    assert np.abs(scores.mean(axis=0)).max() < 1
    assert (model.fit(paths).coefficients().loc["x0, x1"].loc[["1", "x0 x1"], "p_value"] < 1e-9).all()


@pytest.mark.parametrize("step", [0.5, 1.0])
def test_a_step_as_long_as_the_relaxation_time_is_corrected(step):
    X = linear(50_000, dt=step, matrix=np.array([[-1.0]]))
    assert_allclose(NoiseStructureEstimator().fit(X).intercept_, 1, rtol=0.025)


def test_uneven_steps():
    times = np.cumsum(np.random.default_rng(0).integers(1, 6, 20_000) * 0.02)
    model = NoiseStructureEstimator(structure="full").fit(linear(times=times))
    assert_allclose(model.intercept_, [1, 1, 0], atol=0.03)


def test_a_drift_with_a_term_for_every_ten_rows_takes_little_of_the_noise():
    decay, shocks = np.exp(-0.1), np.random.default_rng(0).standard_normal((3, 300, 20))
    recordings = signal.lfilter([np.sqrt((1 - decay**2) / 2)], [1, -decay], shocks, axis=1)[:, 100:]
    model = NoiseStructureEstimator(dt=0.1)
    assert_allclose(np.mean([model.fit(X).intercept_ for X in recordings]), 1, atol=0.06)


def test_the_default_drift_grows_until_it_follows_the_field():
    start = np.random.default_rng(0).uniform(-3, 3, (200, 1))
    paths = euler_paths(lambda x: -3 * np.sin(2 * x), lambda x: np.full((1, 1), 0.3), start, 0.02, 100, 0, 8)
    with pytest.warns(IdentificationWarning, match="does not settle"):
        cubic = NoiseStructureEstimator(
            drift=HOCCRegressor(PolynomialBasis(3), lag=0), dt=0.02, baseline=None
        ).fit(paths)
    default = NoiseStructureEstimator(dt=0.02, lag=0).fit(paths)
    assert abs(default.intercept_[0] / 0.09 - 1) < 0.05 < abs(cubic.intercept_[0] / 0.09 - 1)


def test_a_drift_that_lacks_a_term_is_reported_and_not_taken_for_coloured_noise():
    drift = HOCCRegressor(PolynomialBasis(1), lag=0)
    with pytest.warns(IdentificationWarning, match="does not settle"):
        model = NoiseStructureEstimator(drift=drift).fit(double_well(random_state=0).X)
    assert_allclose(model.intercept_, 0.5, rtol=0.02)


@pytest.mark.parametrize("is_wrapped", [True, False])
def test_noise_that_depends_on_the_phase(is_wrapped):
    def root(x):
        return np.sqrt(0.5 + 0.3 * np.sin(x))[:, None] * np.eye(2)

    paths = euler_paths(
        lambda x: [3, 5] + 0.5 * np.sin(x[:, ::-1] - x), root, np.zeros((20, 2)), 0.01, 2000, 0
    )
    paths = [path % (2 * np.pi) for path in paths] if is_wrapped else paths
    model = NoiseStructureEstimator(FourierBasis(per_node=True), dt=0.01).fit(paths)
    assert_allclose(model.coefficients()["estimate"], [0.5, 0.3, 0] * 2, atol=0.015)


def test_searches_find_the_order_and_a_lag_past_the_measurement_noise():
    X = lorenz(100_000, noise="multiplicative", measurement_noise=1.0, random_state=0).X
    drift = FrozenEstimator(HOCCRegressor(PolynomialBasis(2)).fit(X))
    model = NoiseStructureEstimator(AbsoluteBasis(), drift=drift)
    search = GridSearchCV(model, {"basis__order": [0, 1, 3], "lag": [0, 1, 12]}, cv=3).fit(X)
    assert search.best_params_["basis__order"] == 1
    assert search.best_params_["lag"] > 0
    assert TruncationSearch(model, orders=[0, 1, 2]).fit(X).best_order_ == 1


def test_the_score_of_a_constant_is_minus_its_squared_relative_error():
    X = linear(3000)
    y = HOCCRegressor(PolynomialBasis(1)).fit(X).residuals(X)
    model = NoiseStructureEstimator(PolynomialBasis(0)).fit(X, np.sqrt(1.1) * y)
    assert_allclose(model.score(X, y), -0.01)


def test_a_fish_school_is_less_noisy_when_polarised(data):
    X = pd.read_csv(data / "fish.csv", header=None, names=["mx", "my"])
    probe = pd.DataFrame({"mx": [0, 0.9, 0], "my": [0, 0, 0.9]})

    def total(**options):
        model = NoiseStructureEstimator(PolynomialBasis(2), dt=0.12, **options).fit(X)
        return np.trace(model.predict(probe), axis1=1, axis2=2)

    with pytest.warns(IdentificationWarning, match="does not settle"):
        default = total()
    printed, squares = total(as_printed=True, lag=1), total(lag=0)
    for each in default, printed, squares:
        assert each[1:].max() < 0.65 * each[0]
    # Tracking error enters plain squares twice, Eq. 13 at lag 1 once, and the default's sum not at all.
    assert total(lag=1)[0] < 0.8 * printed[0] < 0.5 * squares[0]

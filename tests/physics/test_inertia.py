import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV

from skhocc import HOCCRegressor, NoiseStructureEstimator, RegimeSegmenter, simulate
from skhocc.basis import NetworkBasis, PolynomialBasis
from skhocc.model_selection import TruncationSearch
from tests.physics.systems import FORCES, misses, oscillator, positions
from tests.systems import relative

pytestmark = pytest.mark.filterwarnings("error::skhocc.IdentificationWarning")

LINEAR = HOCCRegressor(PolynomialBasis(1), dynamics="inertial")
CUBIC = HOCCRegressor(PolynomialBasis(3), dynamics="inertial")
X = positions("spring", 3000, 0.2, 0.02)
FITTED = clone(LINEAR).fit(X)


def noise_of(model, rows, *basis):
    return NoiseStructureEstimator(*basis, drift=FrozenEstimator(model)).fit(rows)


@pytest.mark.parametrize(
    ("name", "n_rows", "dt", "blur", "method"),
    [
        ("spring", 3000, 0.5, 0, "likelihood"),
        ("van der Pol", 3000, 0.2, 0.02, "likelihood"),
        ("Rayleigh", 3000, 0.2, 0, "likelihood"),
        ("Duffing", 500, 0.2, 0.05, "likelihood"),
        ("van der Pol", 100_000, 0.05, 0.002, "correlations"),
        ("Rayleigh", 100_000, 0.02, 0, "correlations"),
    ],
)
def test_force_and_noise_are_right_within_their_errors(name, n_rows, dt, blur, method):
    model = clone(CUBIC).fit(rows := positions(name, n_rows, dt, blur))
    errors, stderr = misses(model, name)
    assert model.method_ == method
    assert np.abs(errors / stderr).max() < 3.2
    assert np.linalg.norm(errors) < (0.6 if n_rows < 1000 else 0.2) * np.linalg.norm(FORCES[name])
    noise = noise_of(model, rows)
    assert abs(noise.intercept_[0] - 1) < 0.03 + 3 * noise.intercept_stderr_[0] < 0.5


def test_correlations_solve_the_stated_equation():
    x, dt = positions("spring", 400, 0.2)["x"].to_numpy(), 0.2
    k = np.arange(2, 399)
    earlier = np.column_stack([np.ones(len(k)), x[k - 1], (x[k - 1] - x[k - 2]) / dt])
    terms = np.column_stack([np.ones(len(k)), x[k], (x[k + 1] - x[k - 1]) / (2 * dt)])
    expected = np.linalg.solve(earlier.T @ terms, earlier.T @ (x[k + 1] - 2 * x[k] + x[k - 1]) / dt**2)
    model = clone(LINEAR).set_params(lag=1, rule="trapezoid", dt=dt).fit(x[:, None])
    assert_allclose([*model.intercept_, *model.coef_[0]], expected)


def test_heavy_tails_leave_the_force_right():
    model = clone(CUBIC).set_params(method="likelihood").fit(positions("spring", 4000, 0.3, freedom=4))
    errors, stderr = misses(model, "spring")
    assert np.abs(errors / stderr).max() < 3.2


def test_selection_finds_van_der_pol():
    model = clone(CUBIC).set_params(sparse=True).fit(positions("van der Pol", 2000, 0.1, 0.02))
    assert model.coefficients().estimate["x"].to_dict() == pytest.approx(
        {"x": -1, "x'": 2, "x^2 x'": -2}, rel=0.1
    )
    assert model.equations()[0].startswith("x'' = ")


def test_states_has_better_velocities_than_differences():
    truth, noisy = oscillator("spring", 3000, 0.2), positions("spring", 3000, 0.2, 0.2)
    states = FITTED.states(noisy)
    assert list(states) == ["x", "x'"]
    assert relative(states["x'"], truth["x'"]) < 0.5 * relative(np.gradient(noisy["x"], 0.2), truth["x'"])
    assert_allclose(FITTED.predict(noisy), FITTED.predict(states[["x'", "x"]]))


def test_the_fixed_point_has_the_eigenvalues_of_the_second_order_equation():
    (_, point), (stiffness, damping) = next(FITTED.fixed_points().iterrows()), FITTED.coef_[0]
    assert_allclose([point["x"], point["x'"]], [-FITTED.intercept_[0] / stiffness, 0], atol=1e-6)
    assert_allclose(
        np.sort_complex(point["eigenvalues"]), np.sort_complex(np.roots([1, -damping, -stiffness]))
    )


def test_a_simulation_has_the_stationary_variances_of_its_equation():
    noise, (stiffness, damping) = noise_of(FITTED, X), FITTED.coef_[0]
    run = simulate(FITTED, noise, x0={"x": 0, "x'": 0}, n_steps=100_000, random_state=0)
    assert_allclose(run.var(), noise.intercept_ / (2 * damping) / [stiffness, -1], rtol=0.05)


def test_a_forecast_knows_nothing_after_its_origin():
    spoilt, origin = X.iloc[:600].copy(), X.index[500]
    spoilt.iloc[501:] *= -1
    clean, other = (FITTED.forecast(each, 3).loc[origin] for each in (X.iloc[:600], spoilt))
    assert_allclose(clean, other, atol=0.1)
    ahead = FITTED.forecast(X, 1)["x"].to_numpy()[1:-1]
    assert np.std(ahead - X["x"].to_numpy()[2:]) < 0.5 * X["x"].diff().std()


def driven(n_rows=1500, dt=0.6):
    """x'' = -x - 0.3 x' + u, with about nine samples to the input's shortest period."""
    fine = np.arange(20 * n_rows) * dt / 20
    u = np.sin(np.outer(fine, [0.31, 0.77, 1.13]) + np.arange(3)).sum(axis=1)
    return pd.DataFrame({"x": signal.lsim(([1], [1, 0.3, 1]), u, fine)[1], "u": u}, fine).iloc[::20]


def test_a_smooth_input_is_followed_between_its_samples():
    rows = driven()
    model = clone(LINEAR).set_params(inputs=["u"]).fit(rows)
    assert_allclose(model.coefficients().estimate["x"][["x", "x'", "u"]], [-1, -0.3, 1], atol=0.012)
    run = simulate(model, x0={"x": 0, "x'": 0}, n_steps=len(rows) - 1, inputs=rows[["u"]])
    assert relative(run["x"], rows["x"]) < 0.005


def test_links_between_masses():
    matrix = np.block([[np.zeros((3, 3)), np.eye(3)], [np.eye(3, k=-1) * 0.6 - np.eye(3), -0.5 * np.eye(3)]])
    times, kicks = np.arange(80_000) * 0.02, np.random.default_rng(0).standard_normal((80_000, 3))
    system = matrix, np.eye(6)[:, 3:], np.eye(6)[:3], np.zeros((3, 3))
    rows = pd.DataFrame(signal.lsim(system, kicks, times, interp=False)[1], times, list("abc")).iloc[::10]
    model = clone(LINEAR).set_params(basis=NetworkBasis(2), method="correlations").fit(rows)
    edges = model.edges(0.01)
    assert edges[edges.significant][["source", "target"]].to_numpy().tolist() == [["a", "b"], ["b", "c"]]


@pytest.mark.parametrize("method", ["likelihood", "correlations"])
def test_gaps_and_uneven_times_keep_the_force(method):
    rng, rows = np.random.default_rng(0), positions("spring", 30_000, 0.05)
    uneven = rows.iloc[np.cumsum(rng.integers(2, 6, 6000))]
    for each in uneven, rows.iloc[::4].mask(rng.random((7500, 1)) < 0.05):
        errors, stderr = misses(clone(LINEAR).set_params(method=method).fit(each), "spring")
        assert np.abs(errors / stderr).max() < 3.2
        assert np.abs(errors).max() < 0.12


def test_chunks_give_the_fit_to_the_whole():
    fixed = clone(LINEAR).set_params(lag=2, rule="trapezoid", smoothing=1, outliers=None)
    model = clone(fixed)
    for start in range(0, len(X), 700):
        model.partial_fit(X.iloc[start : start + 700])
    assert_allclose(model.coef_, fixed.fit(X).coef_, rtol=1e-6)


def test_searches_and_regimes_take_it():
    rows, model = positions("Duffing", 20_000, 0.1), clone(CUBIC).set_params(method="correlations")
    assert GridSearchCV(model, {"basis__order": [1, 3]}, cv=3).fit(rows).best_params_ == {"basis__order": 3}
    assert TruncationSearch(model).fit(rows).best_order_ == 3
    rows = pd.concat([rows, positions("spring", 20_000, 0.1)]).set_axis(np.arange(40_000) * 0.1)
    assert_allclose(RegimeSegmenter(model).fit(rows).change_points_, [20_000], atol=200)


def test_a_pickle_predicts_the_same():
    assert_allclose(pickle.loads(pickle.dumps(FITTED)).predict(X), FITTED.predict(X))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: clone(LINEAR).fit(X, X.diff()), "positions alone"),
        (lambda: clone(LINEAR).set_params(lag=0).fit(X), "misjudge the damping"),
        (lambda: clone(LINEAR).fit(oscillator("spring", 3000, 0.2)), "name of another column"),
        (lambda: clone(LINEAR).fit(X.add(X.index, axis=0) % (2 * np.pi)), "wrapped angle"),
        (lambda: simulate(FITTED, x0=X.iloc[0], n_steps=3), "states.X. has the velocities"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_measured_cells_hop_between_their_islands_as_simulated_ones_do(data):
    cells = pd.read_csv(data / "cells.csv.gz", index_col=["cell", "frame"]).dropna().iloc[:8000]
    with warnings.catch_warnings(action="ignore"):
        model = clone(CUBIC).set_params(basis__order=5).fit(cells)
    starts = model.states(cells).groupby("cell").first()
    run = simulate(model, noise_of(model, cells), x0=starts, n_steps=1000, random_state=0)

    def hops(x):
        return np.sign(x[x.abs() > 20]).groupby(level=0).diff().abs().sum() / len(x)

    assert 0.7 < hops(run["x"]) / hops(cells["x"]) < 1.4

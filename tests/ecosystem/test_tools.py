"""scikit-learn's tools cut, resample and transform rows. The result is right, or refused by its cause."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import signal
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingRegressor
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, HalvingGridSearchCV, cross_val_score, cross_validate
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, RobustScaler, SplineTransformer, StandardScaler

from skhocc import (
    ChangePointNetworkEstimator,
    HOCCRegressor,
    IdentificationWarning,
    NoiseStructureEstimator,
    PhaseNetworkEstimator,
    nest,
)
from skhocc.basis import PolynomialBasis
from skhocc.datasets import make_switching_network
from skhocc.model_selection import RunSplit, TruncationSearch
from skhocc.preprocessing import PhaseExtractor, velocities
from tests.systems import ROTATION, autoregression, double_well, linear, lorenz

FRAME = linear()
COLOURED = double_well(100_000, random_state=0, noise_memory=0.03).X


def hocc(order=1, **settings):
    return HOCCRegressor(PolynomialBasis(order), **settings)


def piped(*steps, **settings):
    earlier = [(f"step{position}", step) for position, step in enumerate(steps)]
    return Pipeline([*earlier, ("basis", PolynomialBasis()), ("hocc", HOCCRegressor(**settings))])


def relaxations(n_runs=150, n_rows=25):
    """Short, nearly noiseless runs of dx/dt = x - x^3 at dt = 0.02, stacked, and the run of each row."""
    rng = np.random.default_rng(0)
    start, times = rng.uniform(-2, 2, (n_runs, 1)), 0.02 * np.arange(n_rows)
    exact = start / np.sqrt(start**2 + (1 - start**2) * np.exp(-2 * times))
    states = exact + rng.normal(0, 0.002, exact.shape).cumsum(axis=1)
    return states.reshape(-1, 1), np.repeat(np.arange(n_runs), n_rows)


@pytest.mark.filterwarnings("ignore::skhocc.IdentificationWarning")
@pytest.mark.parametrize("form", ["nested", "Pipeline", "Pipeline on arrays", "scaled, with dt"])
def test_a_search_over_tau_outlasts_the_noise(form):
    X, name, y = COLOURED, "hocc__tau", velocities(COLOURED)
    estimator = piped(StandardScaler(), dt=0.01) if form == "scaled, with dt" else piped()
    if form == "nested":
        estimator, name, y = hocc(), "tau", None
    elif form != "Pipeline":
        X, y = X.to_numpy(), y.to_numpy()
    grid = {name: [0, 0.02, 0.12], "basis__order": [1, 3]}
    search = GridSearchCV(estimator, grid, cv=3, error_score="raise").fit(X, y)
    assert search.best_params_ == {name: 0.12, "basis__order": 3}
    assert len(set(search.cv_results_["mean_test_score"])) == 6


@pytest.mark.parametrize(
    ("estimator", "X", "y"),
    [
        (hocc(tau=0.2), FRAME.to_numpy(), None),
        (make_pipeline(StandardScaler(), hocc(tau=0.2)), FRAME, None),
        (piped(StandardScaler(), tau=0), FRAME.to_numpy(), velocities(FRAME).to_numpy()),
        (piped(StandardScaler(), tau=2), FRAME.to_numpy(), velocities(FRAME).to_numpy()),
        (NoiseStructureEstimator(tau=0.2), FRAME.to_numpy(), None),
    ],
)
def test_tau_needs_the_step(estimator, X, y):
    with pytest.raises(ValueError, match="step has not reached"):
        estimator.fit(X, y)


def test_tau_counts_samples_where_those_are_the_unit_and_is_never_stretched():
    assert hocc(tau=2).fit(FRAME.to_numpy()).lag_ == 2
    with pytest.raises(ValueError, match="less than half the sampling step"):
        hocc(tau=0.01).fit(FRAME)


@pytest.mark.filterwarnings("ignore::skhocc.IdentificationWarning")
@pytest.mark.parametrize("argument", ["trajectory", "time"])
def test_a_search_scores_within_trajectories_with_or_without_routing(argument):
    states, labels = relaxations()
    params = {argument: labels if argument == "trajectory" else np.arange(len(states)) % 25 * 0.02}
    search, scores = GridSearchCV(hocc(dt=0.02), {"basis__order": [1, 2, 3]}, cv=3, error_score="raise"), []
    for routing in False, True:
        with sklearn.config_context(enable_metadata_routing=routing):
            assert search.fit(states, **params).best_params_ == {"basis__order": 3}
        scores.append(search.cv_results_["mean_test_score"])
    assert_allclose(*scores, rtol=0.05, atol=1e-3)


def test_a_score_that_cannot_find_what_the_fit_was_told_is_refused():
    states = np.vstack([autoregression(0.3, 0.5, 2, 20, seed) for seed in range(60)])
    with pytest.raises(ValueError, match="would count as one"):
        cross_val_score(hocc(), states, params={"trajectory": np.arange(1200) // 20}, error_score="raise")
    with pytest.raises(ValueError, match="take turns"):
        hocc().fit(states, trajectory=np.arange(1200) % 2).score(states[:100])
    times = np.random.default_rng(0).uniform(0.05, 0.15, 2000).cumsum()
    with pytest.raises(ValueError, match="uneven times"):
        hocc().fit(linear(times=times).to_numpy(), time=times).score(linear(times=times).to_numpy())
    sampler = ChangePointNetworkEstimator(change_points=[], random_state=0)
    with pytest.raises(ValueError, match="would count as one"):
        sampler.fit(states[:100], trajectory=np.arange(100) // 20).score(states[100:200])


def test_no_fold_of_an_array_trains_across_a_seam():
    states = spiral()
    for X in states, pd.DataFrame(states):
        fits = cross_validate(hocc(dt=0.01), X, cv=RunSplit(4), return_estimator=True)["estimator"]
        assert_allclose([each.coef_ for each in fits], [[[-0.05, 1], [-1, -0.05]]] * 4, atol=1e-4)
    assert [len(train) for train, _ in RunSplit(4, gap=0).split(states)] == [1500, 1000, 1000, 1500]


def spiral():
    path = np.exp((-0.05 - 1j) * 0.01 * np.arange(2000))
    return np.column_stack([path.real, path.imag])


def test_a_forward_y_shows_the_seam_that_any_splitter_leaves():
    states = FRAME.to_numpy()[:400]
    fits = cross_validate(piped(tau=0.1), states, velocities(states, 0.1), cv=3, return_estimator=True)
    expected = cross_validate(
        piped(tau=0.1), FRAME[:400], velocities(FRAME[:400]), cv=3, return_estimator=True
    )
    for fit, other in zip(fits["estimator"], expected["estimator"], strict=True):
        assert_allclose(fit[-1].coef_, other[-1].coef_, atol=0.02)
        assert fit[-1].summary().facts["Rows"] == other[-1].summary().facts["Rows"]


@pytest.mark.parametrize("step", [StandardScaler(), MinMaxScaler(), RobustScaler(), PCA()], ids=repr)
@pytest.mark.parametrize("form", ["frame", "array", "central differences", "those on an array"])
def test_a_y_of_other_states_than_the_estimator_sees_is_refused(step, form):
    X = lorenz(5000, dt=0.005, random_state=0).X
    y = velocities(X) if form in ("frame", "array") else np.gradient(X, 0.005, axis=0)
    X, y = (X.to_numpy(), np.asarray(y)) if "array" in form else (X, y)
    pipeline = make_pipeline(step, hocc(2)).set_output(transform="default" if "array" in form else "pandas")
    with pytest.raises(ValueError, match=r"scaled or mixed|contradicts dt"):
        pipeline.fit(X, y)


@pytest.mark.parametrize("dt", [0.01, 0.3, 1.0])
def test_true_smoothed_and_noisy_derivatives_are_taken(dt):
    angles, rng = dt * np.arange(1000), np.random.default_rng(0)
    X = pd.DataFrame({"u": np.cos(angles), "v": -np.sin(angles)}, angles)
    y = X @ np.array([[0, -1], [1, 0]])
    for states, rates in (X, y), (X, y + rng.normal(0, 1, y.shape)), (X + rng.normal(0, 0.05, y.shape), y):
        assert_allclose(hocc(lag=0, rule="euler").fit(states, rates).coef_, [[0, 1], [-1, 0]], atol=0.15)
    smooth = signal.savgol_filter(FRAME, 15, 2, deriv=1, delta=0.1, axis=0)
    assert hocc(lag=0).fit(FRAME, smooth).coef_[0, 1] > 0.5


def test_a_single_scaled_node_is_told_from_an_odd_step():
    states = FRAME[["u"]].to_numpy()
    y, model = velocities(states, np.pi / 100), hocc(lag=0)
    assert model.fit(states, y).dt_ == pytest.approx(np.pi / 100)
    with pytest.raises(ValueError, match="scaled or mixed"):
        make_pipeline(StandardScaler(), model).fit(states, y)


def test_without_y_a_scaler_leaves_the_eigenvalues():
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), hocc()).fit(FRAME)
    assert_allclose(
        pipeline[-1].fixed_points().eigenvalues[0], hocc().fit(FRAME).fixed_points().eigenvalues[0]
    )


@pytest.mark.parametrize("X", [FRAME, FRAME.to_numpy()], ids=["frame", "array"])
def test_terms_of_scaled_columns_do_not_pass_for_those_of_the_columns(X):
    plain = nest(make_pipeline("passthrough", PolynomialBasis(), HOCCRegressor())).fit(X).term_names_
    scaled = nest(piped(StandardScaler())).fit(X).term_names_
    assert list(scaled) == [f"({name} after StandardScaler)" for name in plain]
    assert list(nest(piped(PolynomialBasis(1))).fit(X).term_names_) == list(plain)


@pytest.mark.parametrize("settings", [{}, {"lag": 2}])
def test_rows_drawn_with_replacement_are_refused(settings):
    with pytest.raises(ValueError, match="shuffled or resampled"):
        BaggingRegressor(piped(**settings), 2, random_state=0).fit(FRAME[:-1], velocities(FRAME)[:-1])


@pytest.mark.filterwarnings("ignore::skhocc.IdentificationWarning")
@pytest.mark.parametrize("form", ["frame", "array", "Pipeline"])
def test_halving_is_refused(form):
    X = linear(6000) if form == "frame" else linear(6000).to_numpy()
    estimator, y = (piped(), velocities(X)) if form == "Pipeline" else (hocc(), None)
    search = HalvingGridSearchCV(estimator, {"basis__order": [1, 2, 3]}, cv=2, error_score="raise")
    with pytest.raises(ValueError, match="shuffled"):
        search.fit(X, y)


@pytest.mark.filterwarnings("error::skhocc.IdentificationWarning")
def test_a_shuffled_array_is_named_but_chaos_and_a_faint_memory_are_not():
    with pytest.warns(IdentificationWarning, match="shuffled or resampled"):
        hocc().fit(np.random.default_rng(0).permutation(FRAME.to_numpy()))
    chaos = [0.2]
    for _ in range(1000):
        chaos.append(4 * chaos[-1] * (1 - chaos[-1]))
    assert_allclose(hocc(2).fit(np.c_[chaos]).coef_, [[3, -4]])
    assert all(
        hocc().fit(autoregression(0.2, 0, 3, 400, seed).to_numpy()).coef_[0, 0] < 0 for seed in range(20)
    )
    assert hocc().fit(autoregression(0, 0.15, 2, 3000).to_numpy()).adjacency_[1, 0]


def test_threads_leave_the_warning_filters_alone():
    with warnings.catch_warnings(action="default"):
        before = list(warnings.filters)
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda _: NoiseStructureEstimator().fit(FRAME), range(8)))
        assert not any(rule[2] is IdentificationWarning for rule in warnings.filters if rule not in before)
        with pytest.warns(IdentificationWarning, match="too coarse"):
            hocc(2, lag=0).fit(lorenz(30_000, dt=0.1, random_state=0).X)


def test_a_fitted_search_over_a_pipeline_is_displayed():
    search = GridSearchCV(piped(), {"hocc__lag": [0, 1]}, cv=2).fit(FRAME, velocities(FRAME))
    assert "HOCCRegressor" in search._repr_mimebundle_()["text/html"]
    assert "coef_" in dir(search.best_estimator_[-1])


def test_a_frozen_transformer_is_a_basis_as_it_was_fitted():
    splines = SplineTransformer(n_knots=3, include_bias=False).fit(3 * FRAME)
    model = HOCCRegressor(FrozenEstimator(splines), lag=0, rule="euler").fit(FRAME)
    assert_allclose(
        model.predict(FRAME), splines.transform(FRAME) @ model.coef_.T + model.intercept_, atol=1e-9
    )
    own = HOCCRegressor(FrozenEstimator(PolynomialBasis(1).fit(FRAME))).fit(FRAME)
    assert_allclose(own.coef_, ROTATION, atol=0.2)
    assert own.edges().significant.all()


def test_a_generator_seeds_the_change_points_and_their_data():
    def fitted():
        X = make_switching_network(n_nodes=4, random_state=np.random.default_rng(0)).X
        return ChangePointNetworkEstimator(tol=0.5, random_state=np.random.default_rng(1)).fit(X)

    assert fitted().edges().equals(fitted().edges())


def test_time_is_routed_through_the_phase_extractor():
    times = 0.02 * np.arange(4000)
    signals = np.cos(
        np.outer(times, [6.0, 8.3]) + np.random.default_rng(0).normal(0, 0.02, (4000, 2)).cumsum(0)
    )
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(PhaseExtractor(), PhaseNetworkEstimator(1)).fit(signals, time=times)
    assert_allclose(pipeline[-1].frequencies_, [6, 8.3], atol=0.1)


def test_truncation_routes_metadata():
    states, labels = relaxations()
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_validate(
            TruncationSearch(hocc(dt=0.02)),
            states,
            params={"trajectory": labels},
            cv=2,
            return_estimator=True,
        )
    assert [each.best_order_ for each in scores["estimator"]] == [3, 3]
    assert np.all(scores["test_score"] > -0.01)

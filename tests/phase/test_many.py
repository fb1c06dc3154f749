"""The shared products and the iteration, against the direct sums."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skhocc import IdentificationWarning, PhaseNetworkEstimator
from skhocc._model.phase import solver, solving
from skhocc._model.phase.layout import Layout
from skhocc._model.phase.products import Coupling, waves_of
from skhocc.datasets import make_oscillators
from tests.phase.systems import driven, sine


def small_network(**options):
    return make_oscillators(
        4, 30_000, dt=0.01, density=0.4, strength=0.5, noise="additive", random_state=3, **options
    )


@pytest.fixture
def iterated(monkeypatch):
    """Fits a small network as if it were large."""

    def fit(X, **options):
        with monkeypatch.context() as patch:
            patch.setattr(solver, "FEWEST_PRODUCTS", 0)
            patch.setattr(solving, "MANY", 0)
            return PhaseNetworkEstimator(**options).fit(X)

    return fit


@given(n_nodes=st.integers(1, 5), order=st.integers(1, 4), seed=st.integers(0, 99))
def test_the_shared_products_give_the_sum_of_the_terms(n_nodes, order, seed):
    design = Layout(order, np.zeros((n_nodes, n_nodes), bool)).design(list("abcde")[:n_nodes])
    rng = np.random.default_rng(seed)
    coef, phases = rng.standard_normal(design.index.shape), rng.uniform(-50, 50, (n_nodes, 9))
    expected = design.combine(coef, design.program(phases))
    assert_allclose(Coupling(coef)(waves_of(phases, order, complex)), expected, atol=1e-11)


@pytest.mark.parametrize("case", ["plain", "gaps and uneven steps", "measurement noise", "sparse"])
def test_the_iteration_reaches_the_direct_solution(iterated, case):
    X, options = small_network().X, {"sparse": case == "sparse"}
    if case == "gaps and uneven steps":
        X = X[np.random.default_rng(0).random(len(X)) < 0.7].copy()
        X.iloc[::1000] = np.nan
    if case == "measurement noise":
        X, options = small_network(measurement_noise=0.1).X, {"lag": 1, "smoothing": 1}
    fast, direct = (
        iterated(X, **options).coefficients(),
        PhaseNetworkEstimator(**options).fit(X).coefficients(),
    )
    assert fast.index.equals(direct.index)
    # The two estimate the measurement noise on different rows, and refit a selection on different matrices.
    tolerance = {"measurement noise": 0.1, "sparse": 0.3}.get(case, 1e-3)
    assert np.all(np.abs(fast["estimate"] - direct["estimate"]) < tolerance * direct["stderr"])
    assert_allclose(fast["stderr"], direct["stderr"], rtol=0.15)


def test_the_iteration_chooses_a_lag_under_measurement_noise(iterated):
    model = iterated(small_network(measurement_noise=0.1).X)
    assert model.lag_ >= 1
    assert_allclose(model.measurement_noise_, 0.01, rtol=0.15)


def test_collinear_terms_fall_back_on_the_direct_sums(iterated):
    X = driven((1, 1.02, 1.7), 5000, sine(3.0), noise=0.1)
    with pytest.warns(IdentificationWarning, match="locked"):
        fast, direct = iterated(X), PhaseNetworkEstimator().fit(X)
    assert_array_equal(fast.predict(X), direct.predict(X))


def test_a_sparse_network_of_twenty_is_found():
    system = make_oscillators(
        20, 40_000, dt=0.01, density=0.25, strength=0.5, noise="additive", random_state=0
    )
    model = PhaseNetworkEstimator().fit(system.X)
    found = pickle.loads(pickle.dumps(model)).adjacency_
    assert found[system.links].mean() >= 0.97
    assert np.mean(~system.links[found]) <= 0.08


def test_the_iteration_smooths_its_correlators_as_the_direct_sums_do(iterated):
    X, options = small_network(measurement_noise=0.1).X, {"lag": 1, "smoothing": 4}
    fast, direct = (
        iterated(X, **options).coefficients(),
        PhaseNetworkEstimator(**options).fit(X).coefficients(),
    )
    assert np.all(np.abs(fast["estimate"] - direct["estimate"]) < 0.1 * direct["stderr"])
    assert_allclose(fast["stderr"], direct["stderr"], rtol=0.15)


def test_the_iterations_intervals_allow_for_the_rule_as_the_direct_ones_do(iterated):
    X = driven((1, 1.3, 0.7), 120_000, sine(1.2), dt=0.01, noise=0.01).iloc[::20]
    fast, direct = (each.model_ for each in (iterated(X, order=1), PhaseNetworkEstimator(1).fit(X)))
    widened = [each.solution.coef.stderr / each.solution.coef.sampling_error for each in (fast, direct)]
    assert widened[1].max() > 1.5
    assert_allclose(*widened, rtol=0.25)


def test_p_values_do_not_depend_on_the_solver(iterated):
    X = small_network().X
    assert_allclose(
        *(np.log(each.edges()["p_value"]) for each in (iterated(X), PhaseNetworkEstimator().fit(X))),
        rtol=0.15,
        atol=0.05,
    )


def test_a_short_record_of_twenty_gives_absent_links_honest_p_values():
    absent = []
    for seed in range(3):
        system = make_oscillators(
            20, 8000, dt=0.01, density=0.25, strength=0.5, noise="additive", random_state=seed
        )
        edges = PhaseNetworkEstimator().fit(system.X).edges()
        absent += edges["p_value"][~system.links.T[~np.eye(20, dtype=bool)]].tolist()
    assert 0.02 < np.mean(np.less(absent, 0.05)) < 0.075

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV

from skhocc import HOCCRegressor, NoiseStructureEstimator, PhaseNetworkEstimator, simulate
from skhocc._simulation.field import Field
from skhocc.basis import FourierBasis, PhaseCouplingBasis
from skhocc.datasets import make_oscillators
from skhocc.datasets._oscillators import _squared
from skhocc.model_selection import TruncationSearch
from tests.phase.systems import driven, sine


def relative_error(estimate, truth):
    return np.linalg.norm(estimate - truth) / np.linalg.norm(truth)


@pytest.fixture(scope="module")
def system():
    return make_oscillators(3, 100_000, dt=0.01, strength=0.5, random_state=0)


@pytest.fixture(scope="module")
def network(system):
    return PhaseNetworkEstimator().fit(system.X)


@pytest.fixture(scope="module")
def pair():
    return driven((1, 1.3), 20_000, sine(0.6), noise=0.3, seed=1)


def test_the_generator_follows_eqs_32_and_33(system):
    states = system.states.iloc[:50].to_numpy()
    coef = system.coef.loc["x1"]
    expected = system.frequencies[1] + sum(
        coef[f"{kind.__name__}({name})"] * kind(k * angle)
        for kind in (np.sin, np.cos)
        for k in (1, 2, 3)
        for name, angle in [(f"{k} x1".removeprefix("1 "), states[:, 1])]
        + [(f"x{j} - x1" if k == 1 else f"{k} (x{j} - x1)", states[:, j] - states[:, 1]) for j in (0, 2)]
    )
    assert_allclose(system.drift(states)[:, 1], expected)
    angle = np.linspace(0, 2 * np.pi, 9)
    a, b1, b2 = 0.3, 0.8, 0.5
    root = a + b1 * (np.sin(angle) + np.cos(angle)) + b2 * (np.sin(2 * angle) + np.cos(2 * angle))
    assert_allclose(Field([_squared(0, a, b1, b2)])(angle[:, None])[:, 0], root**2, atol=1e-12)


@pytest.mark.parametrize("coupling", ["difference", "pairwise"])
def test_each_term_is_what_its_name_says(coupling):
    a, b = phases = np.random.default_rng(0).uniform(-9, 9, (2, 7))
    basis = PhaseCouplingBasis(2, coupling=coupling).fit(phases.T)
    terms = dict(zip(basis.get_feature_names_out(["a", "b"]), basis.transform(phases.T).T, strict=True))
    expected = {"cos(2 a)": np.cos(2 * a), "sin(b - a)": np.sin(b - a), "sin(2 (a - b))": np.sin(2 * (a - b))}
    if coupling == "pairwise":
        expected |= {"sin(2 b - a)": np.sin(2 * b - a), "cos(a + 2 b)": np.cos(a + 2 * b)}
    for name, values in expected.items():
        assert_allclose(terms[name], values, atol=1e-12)
    assert basis.support_.sum(axis=1).tolist() == [8 if coupling == "difference" else 24] * 2


def test_a_fixed_lag_solves_eq_11_with_the_terms_of_eq_29(pair):
    model = PhaseNetworkEstimator(1, lag=0, coupling="difference").fit(pair)
    a, b = pair.to_numpy().T
    terms = np.column_stack([np.ones_like(a), np.sin(a), np.cos(a), np.sin(b - a), np.cos(b - a)])
    expected = np.linalg.solve(terms[:-1].T @ (terms[:-1] + terms[1:]) / 2, terms[:-1].T @ np.diff(a) / 0.02)
    assert model.rule_ == "trapezoid"
    assert_allclose(model.coefficients().loc["a", "estimate"], expected, rtol=1e-8)
    nested = HOCCRegressor(PhaseCouplingBasis(1), lag=0, rule="trapezoid").fit(pair)
    assert_allclose(nested.predict(pair), model.predict(pair), rtol=1e-8)


def test_it_recovers_the_papers_system(system, network):
    probe = system.states.iloc[::50]
    assert (network.coupling_, network.lag_) == ("difference", 0)
    assert relative_error(network.predict(probe), system.drift(probe)) < 0.12
    assert np.all(np.abs(network.frequencies_ - system.frequencies) < 4 * network.frequencies_stderr_)
    assert_array_equal(network.adjacency_, system.links)


def test_the_truncation_search_finds_three_harmonics(system):
    assert TruncationSearch(PhaseNetworkEstimator()).fit(system.X.iloc[:20_000]).best_order_ == 3


def test_the_score_prefers_the_true_order_and_coupling():
    X = driven((1, 1.3), 4000, lambda b, a: 0.5 * np.sin(2 * (b - a)), noise=0.4)
    search = GridSearchCV(PhaseNetworkEstimator(coupling="difference"), {"order": [1, 2, 5]}, cv=2)
    assert search.fit(X).best_params_ == {"order": 2}
    X = driven((1, 0.6), 12_000, lambda b, a: np.sin(2 * b - a), noise=0.4)
    search = GridSearchCV(PhaseNetworkEstimator(2), {"coupling": ["difference", "pairwise"]}, cv=2)
    assert search.fit(X).best_params_ == {"coupling": "pairwise"}


def test_it_serves_the_noise_estimator_and_simulate(system, network):
    noise = NoiseStructureEstimator(FourierBasis(4, per_node=True), drift=FrozenEstimator(network))
    probe = system.states.iloc[::50]
    assert (
        relative_error(np.einsum("kii->ki", noise.fit(system.X).predict(probe)), system.noise(probe)) < 0.04
    )
    path = simulate(network, noise, x0=system.X.iloc[0], n_steps=60_000, random_state=0)
    assert relative_error(PhaseNetworkEstimator().fit(path).predict(probe), network.predict(probe)) < 0.2


def test_the_parts_add_up_to_the_drift(system, network):
    rows = system.X.iloc[:20]
    parts = [network.coupling_function(source, "x0", rows[source], rows["x0"]) for source in ("x1", "x2")]
    total = sum(part["estimate"] for part in [*parts, network.own_function("x0", rows["x0"])])
    assert_allclose(total + network.frequencies_[0], network.predict(rows)[:, 0])


def test_bands_cover_the_coupling_function():
    covered = []
    for seed in range(20):
        X = driven((1, 1.3), 4000, sine(0.6), noise=0.3, seed=seed)
        band = PhaseNetworkEstimator(2, coupling="difference").fit(X).coupling_function("b", "a")
        truth = 0.6 * np.sin(band["difference"])
        covered.append((band["lower"] < truth) & (truth < band["upper"]))
    assert 0.9 < np.mean(covered) < 0.99


def test_strength_and_directionality_name_the_driver(pair):
    edges = PhaseNetworkEstimator().fit(pair).edges().set_index("source")
    assert edges["significant"].to_dict() == {"a": False, "b": True}
    assert edges.loc["b", "strength"] == pytest.approx(0.6 / np.sqrt(2), rel=0.1)
    assert edges.loc["b", "directionality"] == -edges.loc["a", "directionality"] > 0.75


def test_sparse_keeps_the_frequencies_and_the_one_true_term(pair):
    terms = PhaseNetworkEstimator(sparse=True).fit(pair).coefficients().index.tolist()
    assert terms == [("a", "1"), ("a", "sin(b - a)"), ("b", "1")]


def test_the_default_gives_general_functions_to_the_pair_that_needs_them():
    X = driven((1, 0.37, 1.6), 10_000, lambda b, a: 0.5 * np.cos(b) * (1 + np.sin(a)), noise=0.2)
    model = PhaseNetworkEstimator(2).fit(X)
    assert model.coupling_ == "pairwise"
    assert np.argwhere(model.pairwise_).tolist() == [[0, 1], [1, 0]]
    assert np.argwhere(model.adjacency_).tolist() == [[0, 1]]
    surface = model.coupling_function("b", "a")
    truth = 0.5 * np.cos(surface["source_phase"]) * (1 + np.sin(surface["target_phase"]))
    assert relative_error(surface["estimate"], truth) < 0.25
    assert "both phases for 'a & b'" in repr(model.summary())


def test_measurement_noise_does_not_shrink_the_harmonics():
    system = make_oscillators(2, 100_000, noise="additive", measurement_noise=0.15, dt=0.01, random_state=0)
    model, probe = PhaseNetworkEstimator().fit(system.X), system.states.iloc[::50]
    assert_allclose(model.measurement_noise_, 0.15**2, rtol=0.1)
    assert relative_error(model.predict(probe), system.drift(probe)) < 0.12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": 0}, "order"),
        ({"coupling": "sine"}, "coupling"),
        ({"order": 100, "coupling": "pairwise"}, "too large"),
    ],
)
def test_a_failed_fit_leaves_the_model_as_it_was(pair, options, message):
    model = PhaseNetworkEstimator(1).fit(pair.iloc[:2000])
    before = model.predict(pair)
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(pair)
    assert_array_equal(model.predict(pair), before)

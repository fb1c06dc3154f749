import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV

from skhocc import HOCCRegressor, NoiseStructureEstimator, PhaseNetworkEstimator
from skhocc._model.phase import solver
from skhocc.basis import NetworkBasis, PolynomialBasis
from tests.physics.systems import growth
from tests.systems import linear, lorenz, relative

pytestmark = pytest.mark.filterwarnings("error::skhocc.IdentificationWarning")

QUADRATIC = HOCCRegressor(PolynomialBasis(2))
PLAIN = HOCCRegressor(PolynomialBasis(1), lag=0, rule="euler")


def test_noise_that_follows_the_state_is_weighted_with_honest_errors():
    fits = {
        weights: [
            clone(QUADRATIC).set_params(weights=weights).fit(growth(10_000, seed)) for seed in range(16)
        ]
        for weights in ("auto", None)
    }
    assert [each.weights_ for each in fits["auto"]].count("noise") >= 14
    misses = {key: np.array([each.intercept_[0] for each in models]) for key, models in fits.items()}
    assert np.median(np.abs(misses["auto"])) < 0.3 * np.median(np.abs(misses[None]))
    scores = [(each.coef_[0] - [1, -1]) / each.coef_stderr_[0] for each in fits["auto"]]
    assert 0.4 < np.median(np.abs(scores)) < 1
    again = clone(QUADRATIC).set_params(weights="noise").fit(growth(10_000, 0))
    assert_allclose(again.coef_, fits["auto"][0].coef_)


def test_even_noise_and_the_printed_equation_are_left_alone():
    assert clone(QUADRATIC).fit(linear(20_000)).weights_ is None
    assert clone(PLAIN).fit(growth()).weights_ is None


@pytest.mark.parametrize("basis", [PolynomialBasis(2), NetworkBasis(2)], ids=repr)
def test_the_sums_are_those_of_weighted_least_squares(basis):
    X = lorenz(20_000, noise="multiplicative", random_state=0).X + 100
    model = clone(PLAIN).set_params(basis=basis, weights="noise").fit(X)
    terms, weights = sm.add_constant(clone(basis).fit_transform(X))[:-1], model.model_.equation.weights
    design = model.model_.function.design
    by_row = weights(design.combine(weights.coef, design.program(X.to_numpy()[:-1].T)))
    for node, name in enumerate(X):
        found = model.coefficients().estimate[name]
        own = terms.rename(columns={"const": "1"})[found.index]
        assert_allclose(
            found, sm.WLS(np.diff(X[name]) / model.dt_, own, by_row[node]).fit().params, rtol=1e-5
        )


def test_chunks_keep_the_weights_as_the_states_move_on():
    X, model = growth(40_000), clone(QUADRATIC).set_params(basis__order=3, lag=0, rule="trapezoid")
    model.fit(X.iloc[:22_000] + 50).partial_fit(X.iloc[22_000:] + 50)
    whole = clone(model).fit(X + 50)
    drift, error = whole.predict(X + 50, return_std=True)
    assert model.weights_ == "noise"
    assert np.abs((model.predict(X + 50) - drift) / error).max() < 1


def phases(n_nodes=8, n_rows=30_000, dt=0.02):
    """A ring of oscillators, each nearly free of noise on one side of its cycle."""
    rng, path = np.random.default_rng(0), np.zeros((n_rows, n_nodes))
    speeds = np.linspace(2, 5, n_nodes)

    def drift(theta):
        return speeds + 0.2 * np.sin(np.roll(theta, 1, axis=-1) - theta)

    for row, kicks in enumerate(rng.normal(0, dt**0.5, (n_rows - 1, n_nodes))):
        path[row + 1] = path[row] + drift(path[row]) * dt + (0.55 + 0.45 * np.sin(path[row])) * kicks
    return pd.DataFrame(path, np.arange(n_rows) * dt), drift(path)


def test_phases_gain_whether_they_are_summed_or_iterated(monkeypatch):
    X, truth = phases()
    direct, plain = (PhaseNetworkEstimator(1, weights=each).fit(X) for each in ("auto", None))
    monkeypatch.setattr(solver, "FEWEST_PRODUCTS", 0)
    iterated = PhaseNetworkEstimator(1).fit(X)
    errors = [relative(each.predict(X), truth) for each in (direct, iterated, plain)]
    assert direct.weights_ == iterated.weights_ == "noise"
    assert max(errors[:2]) < 0.6 * errors[2]
    assert direct.adjacency_[np.arange(8), np.arange(8) - 1].all()


def test_q_gains_from_them_too():
    misses = {"auto": [], None: []}
    for seed in range(8):
        drift = FrozenEstimator(clone(QUADRATIC).fit(X := growth(10_000, seed)))
        for weights, found in misses.items():
            noise = NoiseStructureEstimator(PolynomialBasis(2), drift=drift, weights=weights).fit(X)
            found.append(np.median(np.abs(noise.predict(X).ravel() / X["x"] ** 2 - 1)))
    assert np.mean(misses["auto"]) < min(0.04, 0.5 * np.mean(misses[None]))


def test_sample_weight_is_weighted_least_squares_in_the_callers_order():
    X, weights = linear(), np.random.default_rng(0).uniform(0.1, 5, 2000)
    expected = sm.WLS(np.diff(X["u"]) / 0.1, sm.add_constant(X[:-1]), weights[:-1]).fit(cov_type="HC1")
    model = clone(PLAIN).fit(X, sample_weight=1e6 * weights)
    assert_allclose(model.coefficients().estimate["u"], expected.params)
    assert_allclose(model.coefficients().stderr["u"], expected.bse, rtol=0.25)
    order = np.argsort(np.arange(2000) % 1000, kind="stable")
    labels, times = np.arange(2000) // 1000, X.index.to_numpy()
    fits = [
        clone(PLAIN).fit(
            X.to_numpy()[rows], sample_weight=weights[rows], time=times[rows], trajectory=labels[rows]
        )
        for rows in (order, slice(None))
    ]
    assert_allclose(fits[0].coef_, fits[1].coef_)


@pytest.mark.parametrize("model", [QUADRATIC, NoiseStructureEstimator(), PhaseNetworkEstimator(1)], ids=repr)
def test_rows_without_weight_leave_no_trace(model):
    X = phases(2, 4000)[0] if isinstance(model, PhaseNetworkEstimator) else linear(4000)
    weights = np.repeat([1, 0, 1], [1500, 300, 2200])
    spoilt, empty = X + np.where(weights, 0, 1e3)[:, None], X.mask(np.outer(weights == 0, [True, True]))
    found, expected = clone(model).fit(spoilt, sample_weight=weights), clone(model).fit(empty)
    assert_allclose(found.coefficients(), expected.coefficients(), rtol=1e-6)
    assert found.score(spoilt, sample_weight=weights) == pytest.approx(expected.score(empty))


def test_a_search_passes_them_on():
    weights = np.linspace(1, 2, 2000)
    search = GridSearchCV(PLAIN, {"basis__order": [1]}, cv=2).fit(linear(), sample_weight=weights)
    assert_allclose(search.best_estimator_.coef_, clone(PLAIN).fit(linear(), sample_weight=weights).coef_)


@pytest.mark.parametrize(
    ("settings", "weights", "message"),
    [
        ({}, -np.ones(2000), "0 or more"),
        ({}, np.full(2000, np.nan), "0 or more"),
        ({}, np.ones(5), "one entry for each"),
        ({"method": "likelihood"}, np.ones(2000), "only by method='correlations'"),
        ({"weights": np.ones(2000)}, None, "sample_weight"),
        ({"weights": "noise", "baseline": {"window": 100}}, None, "baseline"),
        ({"weights": "noise", "correlators": PolynomialBasis(2)}, None, "correlators"),
    ],
)
def test_misuse_is_named(settings, weights, message):
    with pytest.raises(ValueError, match=message):
        clone(QUADRATIC).set_params(**settings).fit(linear(), sample_weight=weights)


@pytest.mark.parametrize(("blur", "weigh"), [(0.1, lambda x: np.exp(-2 * x**2)), (0, lambda x: abs(x) < 1)])
def test_weights_that_follow_the_state_bias_nothing(blur, weigh):
    X = linear(40_000, dt=0.02, matrix=-np.eye(1)) + np.random.default_rng(1).normal(0, blur, (40_000, 1))
    model = HOCCRegressor(PolynomialBasis(1)).fit(X, sample_weight=weigh(X["u"]))
    assert abs(model.coef_.item() + 1) < 3 * model.coef_stderr_.item() < 0.5

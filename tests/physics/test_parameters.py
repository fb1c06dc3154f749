import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from sklearn.base import clone

from skhocc import Constraint, HOCCRegressor, IdentificationWarning, NoiseStructureEstimator, simulate
from skhocc.basis import FunctionBasis, PolynomialBasis
from tests.likelihood.systems import solved
from tests.systems import relative

pytestmark = pytest.mark.filterwarnings("error::skhocc.IdentificationWarning")


def rate(x, K):
    return x / (K + x)


def hill(n, y, K):
    return np.abs(y) ** n / (K**n + np.abs(y) ** n)


def path(most, K, loss):
    """Michaelis and Menten's substrate x, and its product y, which decays."""
    times = np.linspace(0, 12, 150)
    return solved(lambda x, y: (-most * rate(x, K), most * rate(x, K) - loss * y), [10, 0], times)


TRUTH = path(1.5, 2, 0.3)
SUPPORT = {"x": ["rate(x)"], "y": ["rate(x)", "y"]}


def measured(seed):
    return TRUTH + np.random.default_rng(seed).normal(0, 0.05, TRUTH.shape)


def kinetics(start=1.0, **settings):
    basis = PolynomialBasis(1) + FunctionBasis(rate, columns=["x"], parameters={"K": start})
    return HOCCRegressor(basis, **{"support": SUPPORT, "fit_intercept": False} | settings)


FITTED = kinetics().fit(measured(0))


def test_it_agrees_with_least_squares_on_the_solved_path():
    def misfit(values):
        most, K, loss, *start = values
        times = TRUTH.index.to_numpy()
        field = lambda x, y: (-most * rate(x, K), most * rate(x, K) - loss * y)  # noqa: E731
        return (solved(field, start, times) - measured(0)).to_numpy().ravel() / 0.05

    best = optimize.least_squares(misfit, [1.5, 2, 0.3, 10, 0.01], diff_step=1e-4)
    errors = np.sqrt(np.diag(np.linalg.inv(best.jac.T @ best.jac)))
    conserved = Constraint({("x", "rate(x)"): 1, ("y", "rate(x)"): 1}, equals=0)
    model = kinetics(constraints=[conserved]).fit(measured(0))
    found = pd.concat([model.coefficients().loc[[("y", "rate(x)")]], model.parameters()])
    assert np.all(np.abs(found.estimate - best.x[:2]) < 0.3 * errors[:2])
    assert_allclose(found.stderr, errors[:2], rtol=0.2)


@pytest.mark.parametrize("start", [0.01, 300])
def test_a_far_start_ends_in_the_same_place(start):
    assert kinetics(start).fit(measured(0)).parameters_ == pytest.approx(FITTED.parameters_, rel=2e-3)


def test_the_slopes_stay_out_of_sight_and_in_the_errors():
    assert FITTED.term_names_.tolist() == ["x", "y", "rate(x)"]
    assert FITTED.coef_.shape == FITTED.coef_stderr_.shape == (2, 3)
    assert "slope" not in repr(FITTED.summary()) + repr(FITTED.equations()) + repr(FITTED.lag_coefficients_)
    assert f"K = {FITTED.parameters_['K']:.4g}" in FITTED.summary().facts["Parameters"]
    drift, error = pickle.loads(pickle.dumps(FITTED)).predict(TRUTH, return_std=True)
    shares = rate(TRUTH["x"], FITTED.parameters_["K"])
    assert_allclose(drift[:, 0], FITTED.coef_[0, 2] * shares)
    assert np.all(error[:60, 0] < 0.6 * FITTED.coef_stderr_[0, 2] * shares[:60])
    assert relative(simulate(FITTED, x0=TRUTH.iloc[0], n_steps=149), TRUTH) < 0.01
    assert FITTED.edges().query("significant").source.tolist() == ["x"]
    assert FITTED.basis.right.parameters == {"K": 1.0}


def switch(seed, n_rows=6000, dt=0.05):
    """A noisy gene x, switched on by an input y."""
    rng, times = np.random.default_rng(seed), np.arange(n_rows) * dt
    y, x = 1.6 + np.sin(0.31 * times) + 0.5 * np.sin(0.83 * times), np.zeros(n_rows)
    forces = 2 * hill(3, (y[1:] + y[:-1]) / 2, 1.5) * (1 - np.exp(-dt)) + rng.normal(
        0, 0.2 * dt**0.5, n_rows - 1
    )
    for row, force in enumerate(forces):
        x[row + 1] = np.exp(-dt) * x[row] + force
    return pd.DataFrame({"x": x, "y": y}, times)


GENE = HOCCRegressor(
    PolynomialBasis(1, columns=["x"]) + FunctionBasis(hill, columns=["y"], parameters={"K": 1, "n": 1}),
    inputs=["y"],
)


def test_intervals_by_correlations_cover_two_constants():
    tables = pd.concat(clone(GENE).fit(switch(seed)).parameters() for seed in range(15))
    scores = (tables.estimate - [1.5, 3] * 15) / tables.stderr
    assert 0.65 < np.sqrt(np.mean(scores**2)) < 1.4


def test_selection_keeps_the_saturating_term_and_refits_its_constant():
    model = clone(GENE).set_params(basis__left=PolynomialBasis(2), sparse=True).fit(switch(0, 30_000))
    assert model.coefficients().loc["x"].index.tolist() == ["x", "hill(y)"]
    assert model.parameters_ == pytest.approx({"K": 1.5, "n": 3}, rel=0.03)


def test_a_constant_whose_terms_are_dropped_is_nan():
    rows = switch(0).assign(y=np.random.default_rng(1).uniform(0, 3, 6000))
    rows["x"] = switch(0)["x"] - switch(1)["x"]
    model = clone(GENE).set_params(sparse=True).fit(rows)
    assert model.coefficients().loc["x"].index.tolist() == ["x"]
    assert model.parameters().isna().all(axis=None)


def test_a_pipeline_is_told_that_it_cannot_fit_them():
    with pytest.warns(IdentificationWarning, match="starting values"):
        terms = FunctionBasis(rate, parameters={"K": 2}).fit_transform(np.array([[2.0]]))
    assert terms == 0.5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: FunctionBasis(rate, parameters={"k": 1}).fit(TRUTH), "names 'k', but no function"),
        (lambda: FunctionBasis(rate, parameters={"K": "1"}).fit(TRUTH), "starting values"),
        (lambda: FunctionBasis(rate, columns=["x"]).fit(TRUTH), "parameters="),
        (
            lambda: HOCCRegressor(FunctionBasis(lambda x, V: V * x, parameters={"V": 2})).fit(TRUTH),
            "determine 'V'",
        ),
        (lambda: kinetics().partial_fit(TRUTH), "partial_fit cannot"),
        (lambda: NoiseStructureEstimator(kinetics().basis, drift=kinetics()).fit(measured(0)), "link='log'"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def bump(u, L):
    return u * np.exp(-((u / L) ** 2))


@pytest.mark.parametrize("sparse", [False, True])
def test_a_constant_is_found_where_noise_alone_moves_the_state(sparse):
    kicks, path = np.random.default_rng(0).normal(0, 0.025**0.5, (10_000, 4)), [np.zeros(4)]
    for kick in kicks:
        path.append(path[-1] + 0.025 * (3 * bump(path[-1], 1.2) - 2 * path[-1]) + kick)
    runs = [pd.DataFrame({"u": each}, np.arange(10_001) * 0.025) for each in np.transpose(path)]
    model = HOCCRegressor(PolynomialBasis(1) + FunctionBasis(bump, parameters={"L": 3}), sparse=sparse).fit(
        runs
    )
    value, error = model.parameters().loc["L"].iloc[:2]
    assert abs(value - 1.2) < 3 * error < 0.7


@pytest.mark.parametrize(("scale", "offset"), [(1e6, 0), (1, 1e6)])
def test_the_units_of_a_constant_do_not_matter(scale, offset):
    def fitted(scale, offset):
        starts = {"c": offset, "w": scale}
        basis = FunctionBasis(
            {"step": lambda y, c, w: np.tanh((y - c) / w)}, columns=["y"], parameters=starts
        )
        rows = switch(0).assign(y=lambda each: scale * (each["y"] - 1) + offset)
        return clone(GENE).set_params(basis__right=basis).fit(rows).parameters().loc["c"]

    found, expected = fitted(scale, offset), fitted(1, 0)
    assert (found.estimate - offset) / scale == pytest.approx(expected.estimate, abs=0.1 * expected.stderr)
    assert found.stderr / scale == pytest.approx(expected.stderr, rel=0.05)

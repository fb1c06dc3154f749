import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from skhocc import Constraint, HOCCRegressor
from skhocc._inference.constraints import Constraints
from skhocc.basis import NetworkBasis, PolynomialBasis
from skhocc.preprocessing import velocities
from tests.likelihood.systems import solved
from tests.physics.systems import exchange
from tests.systems import network

pytestmark = pytest.mark.filterwarnings("error::skhocc.IdentificationWarning")

X = exchange(6000, seed=1)
METHODS = pytest.mark.parametrize("method", ["correlations", "likelihood"])
CONSERVED = Constraint({("a", "a"): 1, ("b", "a"): 1}, equals=0)


def fitted(*constraints, rows=X, order=1, **settings):
    return HOCCRegressor(PolynomialBasis(order), constraints=list(constraints), **settings).fit(rows)


def by_enumeration(matrix, lower, upper, point, covariance):
    """The nearest of the points that hold some of the constraints as equalities, and break none."""
    best = np.inf, None
    for sides in product(range(3), repeat=len(matrix)):
        rows = np.flatnonzero(sides)
        if np.isfinite(values := np.where(np.equal(sides, 1), lower, upper)[rows]).all():
            gain = covariance @ matrix[rows].T
            move = gain @ np.linalg.pinv(matrix[rows] @ gain) @ (values - matrix[rows] @ point)
            sums = matrix @ (point + move)
            if np.all((sums > lower - 1e-8) & (sums < upper + 1e-8)):
                best = min(
                    best, (move @ np.linalg.solve(covariance, move), point + move), key=lambda each: each[0]
                )
    return best[1]


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(1, 4))
def test_the_nearest_point_is_that_of_enumeration(seed, n_constraints, size):
    rng = np.random.default_rng(seed)
    matrix, root = rng.integers(-1, 2, (n_constraints, size)) * 1.0, rng.normal(size=(size + 2, size))
    lower = rng.integers(-2, 2, n_constraints) * 1.0
    upper, point = lower + rng.choice([0, 1, np.inf], n_constraints), 3 * rng.normal(size=size)
    constraints = Constraints(sparse.csr_array(matrix), lower, upper)
    expected = by_enumeration(matrix, lower, upper, point, root.T @ root)
    assert constraints.are_possible == (expected is not None)
    if expected is not None:
        assert_allclose(constraints.nearest(point, root), expected, atol=1e-7)


def test_a_fixed_coefficient_is_least_squares_on_what_it_leaves():
    model = fitted(Constraint(("a", "b"), equals=1), lag=0, rule="euler")
    rows, rates = X.to_numpy()[:-1], np.diff(X["a"]) / 0.05
    expected = np.linalg.lstsq(np.column_stack([rows[:, 0], np.ones(len(rows))]), rates - rows[:, 1])[0]
    assert_allclose([*model.coef_[0], model.intercept_[0]], [expected[0], 1, expected[1]])
    assert model.coefficients().loc["a", "b"].iloc[:4].tolist() == [1, 0, 1, 1]
    assert_allclose(model.coef_[1], fitted(lag=0, rule="euler").coef_[1])
    assert model.edges().p_value.max() < 1e-6


@METHODS
def test_a_tie_lends_the_quiet_equations_precision_and_its_intervals_cover(method):
    tables = pd.concat(
        fitted(CONSERVED, rows=exchange(800, seed), method=method)
        .coefficients()
        .loc[[("a", "a"), ("a", "b")]]
        for seed in range(25)
    )
    scores = (tables.estimate - [-2, 1] * 25) / tables.stderr
    assert 0.7 < np.sqrt(np.mean(scores**2)) < 1.35
    tied, free = (fitted(*each, method=method).coefficients() for each in ([CONSERVED], []))
    assert_allclose(tied.loc[("a", "a")].iloc[:2], tied.loc[("b", "a")].iloc[:2] * [-1, 1], rtol=1e-9)
    assert tied.stderr["a", "a"] < 0.5 * free.stderr["a", "a"]


@METHODS
def test_a_bound_acts_only_where_it_binds(method):
    free = fitted(method=method)
    assert_allclose(fitted(Constraint(("a", "b"), lower=0), method=method).coef_, free.coef_, atol=2e-3)
    bound = fitted(Constraint(("a", "b"), lower=0, upper=0.3), method=method)
    assert_allclose(bound.coef_, fitted(Constraint(("a", "b"), equals=0.3), method=method).coef_, atol=0.01)
    row = bound.coefficients().loc["a", "b"]
    assert row.lower < row.estimate == row.upper == pytest.approx(0.3)


@METHODS
def test_selection_obeys_them(method):
    known = [
        CONSERVED,
        Constraint(("a", "a b"), equals=0.05),
        Constraint({("a", "b^2"): 1, ("b", "b^2"): 1}, equals=0),
        Constraint(("b", "a^2"), lower=0),
        Constraint({("a", "b"): 1, ("a", "1"): 1}, lower=0),
    ]
    found = fitted(*known, order=2, sparse=True, method=method).coefficients().estimate
    assert set(found.index) == {*product("ab", "ab"), ("a", "a b")}
    assert_allclose([found["a", "a"] + found["b", "a"], found["a", "a b"]], [0, 0.05], atol=1e-12)


@METHODS
def test_a_tie_keeps_a_term_that_is_too_faint_alone(method):
    tie = Constraint({("a", "1"): 1, ("b", "a"): -0.01}, equals=0)
    found = fitted(tie, sparse=True, method=method).coefficients().estimate
    assert found["a", "1"] == pytest.approx(0.01 * found["b", "a"])
    assert found["b", "a"] == pytest.approx(2, abs=0.15)


def test_they_identify_what_the_data_cannot():
    rows = X.assign(c=X["a"] + X["b"])
    known = [Constraint((node, "a"), equals=0) for node in "ab"]
    model = fitted(*known, rows=rows, inputs=["c"], held=[], method="correlations")
    a, b = fitted(method="correlations").coef_.T
    assert_allclose(model.coef_, np.transpose([0 * a, b - a, a]), atol=1e-6)
    assert np.isfinite(model.coef_stderr_).all()


def test_an_epidemic_on_the_likelihoods_own_path():
    rows = solved(lambda s, i: (-0.4 * s * i, 0.4 * s * i - 0.1 * i), [0.98, 0.02], np.arange(70.0))
    rows += np.random.default_rng(0).normal(0, 0.01, rows.shape)
    model = fitted(Constraint({("x", "x y"): 1, ("y", "x y"): 1}, equals=0), rows=rows, order=2, sparse=True)
    found = model.coefficients().estimate
    assert model.method_ == "likelihood"
    assert found.to_dict() == pytest.approx(
        {("x", "x y"): -0.4, ("y", "x y"): 0.4, ("y", "y"): -0.1}, abs=0.01
    )


def test_many_bounds_in_a_network():
    rows = network(20, 20_000, random_state=0).X
    known = [Constraint((a, b), lower=0) for a, b in product(rows, rows) if a != b]
    model = HOCCRegressor(NetworkBasis(), constraints=known).fit(rows)
    links = model.coef_[:, :20][~np.eye(20, dtype=bool)]
    assert links.min() == 0 < links.max()


def test_chunks_pipelines_and_pickles_obey_them():
    model = HOCCRegressor(PolynomialBasis(1), constraints=[CONSERVED], lag=0, rule="trapezoid")
    whole, chunked = clone(model).fit(X), clone(model)
    for start in range(0, len(X), 1000):
        chunked = pickle.loads(pickle.dumps(chunked.partial_fit(X.iloc[start : start + 1000])))
    assert_allclose(chunked.coef_, whole.coef_, rtol=0.01)
    assert abs(chunked.coef_[:, 0].sum()) < 1e-12
    pipeline = make_pipeline(PolynomialBasis(1), model.set_params(basis=None)).fit(X, velocities(X))
    assert_allclose(pipeline[-1].coef_, whole.coef_, rtol=1e-6)


@pytest.mark.parametrize(
    ("known", "message"),
    [
        ([Constraint(("a", "a"), lower=1), Constraint(("a", "a"), upper=0)], "contradict.*upper=0.*lower=1"),
        ([CONSERVED, Constraint(("a", "a"), lower=1e-9), Constraint(("b", "a"), lower=0)], "contradict"),
        ([Constraint({("a", "a"): 0}, equals=1)], "contradict"),
        ([Constraint(("z", "a"), equals=0)], "node 'z', but the nodes are 'a', 'b'"),
        ([Constraint(("a", "a^2"), equals=0)], "has '1', 'a', 'b'"),
        ([CONSERVED] * 10_001, "limited to 10,000"),
    ],
)
def test_impossible_ones_are_named(known, message):
    with pytest.raises(ValueError, match=message):
        fitted(*known)


@pytest.mark.parametrize(
    ("weights", "ends"),
    [
        ("a", {"equals": 0}),
        ({}, {"equals": 0}),
        ({("a", "a"): "1"}, {"equals": 0}),
        (("a", "a"), {}),
        (("a", "a"), {"equals": 0, "lower": 0}),
        (("a", "a"), {"lower": 1, "upper": 0}),
        (("a", "a"), {"equals": np.nan}),
    ],
)
def test_a_malformed_one_is_refused_at_once(weights, ends):
    with pytest.raises(ValueError, match=r"weights|Give a number|No value"):
        Constraint(weights, **ends)

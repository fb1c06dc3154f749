"""The fit at a fixed lag and rule, against independent answers."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from linearmodels.iv import IV2SLS
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer

from skhocc import HOCCRegressor, nest
from skhocc._model.step import RULES
from skhocc._moments import sums
from skhocc.basis import FunctionBasis, NetworkBasis, PolynomialBasis
from skhocc.preprocessing import velocities
from tests.systems import ROTATION, linear, lorenz, network, relative

X = lorenz(6000, dt=0.005, random_state=0).X
NETWORK = network(6, 5000, random_state=0).X


def with_intercept(model):
    return np.column_stack([model.intercept_, model.coef_])


def equation_11(parts, dt, p, terms):
    """Eqs. 8 and 11 as printed, summed over unbroken parts."""
    B = C = 0
    for x in parts:
        Y = terms(x)
        for k in range(p, len(x) - 1):
            B = B + np.outer((x[k + 1] - x[k]) / dt, Y[k - p])
            C = C + np.outer(Y[k], Y[k - p])
    return B @ np.linalg.inv(C)


@pytest.mark.parametrize("lag", [0, 1, 7])
def test_euler_is_equation_11(lag):
    model = HOCCRegressor(PolynomialBasis(2), lag=lag, rule="euler").fit(X)
    assert (
        relative(
            with_intercept(model),
            equation_11([X.to_numpy()], 0.005, lag, PolynomialFeatures(2).fit_transform),
        )
        < 1e-8
    )


@given(st.lists(st.integers(0, 299), max_size=12), st.integers(0, 3))
def test_no_difference_or_lag_crosses_a_gap(gaps, lag):
    states = linear(300).to_numpy().copy()
    states[gaps, 0] = np.nan
    parts = [part[~np.isnan(part[:, 0])] for part in np.split(states, sorted(gaps))]
    expected = equation_11(
        [part for part in parts if len(part)], 0.1, lag, PolynomialFeatures(2).fit_transform
    )
    model = HOCCRegressor(PolynomialBasis(2), lag=lag, dt=0.1, rule="euler").fit(states)
    assert relative(with_intercept(model), expected) < 1e-8


@pytest.mark.parametrize("order", [2, 3], ids=["as many correlators as terms", "more correlators"])
def test_euler_is_two_stage_least_squares(order):
    correlators = None if order == 2 else PolynomialBasis(order)
    model = HOCCRegressor(PolynomialBasis(2), lag=3, rule="euler", correlators=correlators).fit(X)
    scaled = (X - X.mean()) / X.std()
    terms, earlier = (
        PolynomialFeatures(each, include_bias=False).fit_transform(scaled) for each in (2, order)
    )
    result = IV2SLS(np.diff(X.z)[3:] / 0.005, np.ones(len(X) - 4), terms[3:-1], earlier[:-4]).fit()
    assert relative(model.predict(X)[3:-1, 2], result.fitted_values.to_numpy()[:, 0]) < 1e-8
    assert relative(model.coef_stderr_[2, -1] * X.z.var(), result.std_errors.iloc[-1]) < 0.25


def test_too_few_correlators_are_refused():
    with pytest.raises(ValueError, match="4 independent correlators for 10 terms"):
        HOCCRegressor(PolynomialBasis(2), correlators=PolynomialBasis(1)).fit(X)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("lag", [0, 4])
def test_the_two_forms_agree_across_gaps(rule, lag):
    gappy = X.drop(X.index[1000:1010])
    gappy.iloc[3000] = np.nan
    pipeline = make_pipeline(PolynomialBasis(3), HOCCRegressor(lag=lag, rule=rule)).fit(
        gappy, velocities(gappy)
    )
    nested = nest(pipeline).fit(gappy)
    assert relative(with_intercept(pipeline[-1]), with_intercept(nested)) < 1e-8
    assert relative(pipeline[-1].coef_stderr_, nested.coef_stderr_) < 1e-6


@pytest.mark.parametrize("uneven", [False, True])
@pytest.mark.parametrize(("rule", "order"), [("euler", 1), ("trapezoid", 2), ("simpson", 4)])
def test_each_rule_converges_at_its_order(rule, order, uneven):
    def error(dt):
        times = np.arange(0, 8, dt)
        times += uneven * 0.1 * dt * np.sin(2.4 * np.arange(len(times)))
        path = solve_ivp(lambda _, x: ROTATION @ x, (0, 9), [1, 0], t_eval=times, rtol=1e-13, atol=1e-14)
        model = HOCCRegressor(PolynomialBasis(1), lag=0, rule=rule).fit(path.y.T, time=times)
        return relative(model.coef_, ROTATION)

    assert np.log2(error(0.1) / error(0.05)) == pytest.approx(order, abs=0.35)


def test_irregular_sampling_recovers_the_drift():
    times = np.cumsum(np.random.default_rng(0).exponential(0.05, 8000) + 1e-5)
    model = HOCCRegressor(PolynomialBasis(1)).fit(linear(times=times))
    assert np.all(np.abs(model.coef_ - ROTATION) < 3 * model.coef_stderr_)
    assert model.coef_stderr_.max() < 0.08


@pytest.mark.parametrize("form", ["nested", "pipeline"])
@pytest.mark.parametrize(("factor", "shift"), [(1e-8, 0), (1e8, 0), (1, 1000)])
def test_units_and_offsets_do_not_matter(form, factor, shift):
    def drift(frame):
        pipeline = make_pipeline(PolynomialBasis(3), HOCCRegressor())
        return (
            nest(pipeline).fit(frame) if form == "nested" else pipeline.fit(frame, velocities(frame))
        ).predict(frame)

    moved = X.assign(y=factor * X.y + shift * X.y.std())
    assert relative(drift(moved) / [1, factor, 1], drift(X)) < 1e-6


@pytest.mark.parametrize("shift", [0, 300])
def test_the_shared_block_gives_each_nodes_own_fit(shift):
    model, states = (
        HOCCRegressor(NetworkBasis(3), lag=2, rule="euler").fit(NETWORK + shift),
        NETWORK.to_numpy(),
    )
    for node in range(6):

        def terms(x, node=node):
            return np.column_stack([np.ones(len(x)), x, x[:, node] ** 2, x[:, node] ** 3])

        expected = terms(states) @ equation_11([states], 0.01, 2, terms)[node]
        assert relative(model.predict(NETWORK + shift)[:, node], expected) < 1e-6


def test_a_per_node_basis_equals_its_support_in_a_pipeline_and_itself_as_correlators():
    settings, basis = {"lag": 1, "rule": "trapezoid"}, NetworkBasis(3).fit(NETWORK)
    nested = HOCCRegressor(basis, **settings).fit(NETWORK)
    last = HOCCRegressor(support=basis.support_, **settings).fit(
        basis.transform(NETWORK), velocities(NETWORK)
    )
    explicit = HOCCRegressor(basis, correlators=basis, **settings).fit(NETWORK)
    for other in last, explicit:
        assert_allclose(other.coef_, nested.coef_, atol=1e-9)
        assert_allclose(other.coef_stderr_, nested.coef_stderr_, atol=1e-9)


def test_a_second_pass_gives_the_errors_where_block_matrices_are_too_large(monkeypatch):
    X = network(6, 40_000, random_state=1).X
    kept = HOCCRegressor(NetworkBasis(3), lag=1, rule="trapezoid").fit(X)
    monkeypatch.setattr(sums, "MOST_BLOCK_CELLS", 0)
    streamed = HOCCRegressor(NetworkBasis(3), lag=1, rule="trapezoid").fit(X)
    assert_allclose(streamed.coef_, kept.coef_, atol=1e-10)
    assert_allclose(streamed.coef_stderr_, kept.coef_stderr_, rtol=0.1)


def test_support_by_mask_frame_or_names_is_a_fit_on_those_terms():
    model = HOCCRegressor(
        PolynomialBasis(2), lag=2, rule="euler", fit_intercept=False, support={"z": ["z", "x y"]}
    ).fit(X)
    expected = equation_11([X.to_numpy()], 0.005, 2, lambda s: np.column_stack([s[:, 2], s[:, 0] * s[:, 1]]))[
        2
    ]
    assert_allclose(model.coef_[2], [0, 0, expected[0], 0, expected[1], 0, 0, 0, 0], rtol=1e-8)
    mask, coef = model.coef_ != 0, model.coef_
    for support in mask, pd.DataFrame(mask, list("xyz"), model.term_names_).iloc[::-1, ::-1]:
        assert_allclose(model.set_params(support=support).fit(X).coef_, coef)


def test_an_input_drives_the_nodes_and_has_no_equation():
    full = HOCCRegressor(PolynomialBasis(2), lag=1, rule="trapezoid").fit(X)
    driven = HOCCRegressor(PolynomialBasis(2), lag=1, rule="trapezoid", inputs=["y"]).fit(X)
    assert list(driven.node_names_) == list(driven.residuals(X).columns) == ["x", "z"]
    assert_allclose(driven.coef_, full.coef_[[0, 2]], atol=1e-9)


def test_tau_is_the_lag_in_units_of_time():
    model = HOCCRegressor(PolynomialBasis(1), tau=0.02).fit(X)
    assert (model.lag_, model.tau_) == (4, pytest.approx(0.02))


@pytest.mark.parametrize("stock", [PolynomialFeatures(2), SplineTransformer(n_knots=4)])
def test_stock_transformers_work_in_both_forms_and_redundant_terms_are_named(stock, recwarn):
    frame = linear()
    pipeline = make_pipeline(stock, HOCCRegressor(lag=0, rule="euler")).fit(frame, velocities(frame))
    nested, terms = nest(pipeline).fit(frame), stock.fit_transform(frame)
    expected = terms @ np.linalg.lstsq(terms[:-1], velocities(frame).iloc[:-1])[0]
    assert relative(pipeline.predict(frame), expected) < 1e-8
    assert relative(nested.predict(frame), expected) < 1e-8
    assert list(nested.dropped_terms_) in (["1"], ["u_sp_5", "v_sp_5"])
    assert not recwarn


def test_a_term_that_is_nonzero_in_few_rows_is_kept():
    frame = linear(20_000)
    peak = np.sort(frame.u)[-4]
    basis = PolynomialBasis(1) + FunctionBasis({"peak": lambda u: u > peak}, columns="u")
    assert HOCCRegressor(basis, lag=0, rule="euler").fit(frame).coef_[:, 2].all()


def test_residuals_are_velocities_less_the_drift_over_the_step():
    model = HOCCRegressor(PolynomialBasis(2), lag=0, rule="trapezoid").fit(X)
    drift = pd.DataFrame(model.predict(X), X.index, X.columns)
    pd.testing.assert_frame_equal(
        model.residuals(X), X.diff().shift(-1) / 0.005 - (drift + drift.shift(-1)) / 2
    )


@pytest.mark.usefixtures("one_thread")
def test_the_nested_form_never_holds_the_term_matrix():
    states = lorenz(random_state=0).X.to_numpy()
    tracemalloc.start()
    HOCCRegressor(PolynomialBasis(4), dt=0.001).fit(states)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.25 * len(states) * 35 * 8


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lag": -1}, "lag must be"),
        ({"lag": 0.5}, "use tau"),
        ({"lag": 1, "tau": 0.1}, "not both"),
        ({"lag": 10**6}, "1000000 earlier"),
        ({"rule": "midpoint"}, "rule must be one of"),
        ({"dt": 0}, "dt must be"),
        ({"sparse": 0.1}, "sparse must be"),
        ({"inputs": ["q"]}, "inputs names 'q'"),
        ({"inputs": list("xyz")}, "no node"),
        ({"support": np.ones((3, 2))}, r"shape \(3, 9\)"),
        ({"support": {"x": ["q"]}}, "support names 'q'"),
    ],
)
def test_a_bad_parameter_says_why(settings, message):
    with pytest.raises(ValueError, match=message):
        HOCCRegressor(PolynomialBasis(2), **settings).fit(X)

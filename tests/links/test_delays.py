"""Earlier values in the equations: fitted, found, missed, and run forward."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal
from sklearn.base import clone
from sklearn.preprocessing import PolynomialFeatures
from statsmodels.tsa.api import VAR

from skhocc import (
    HOCCRegressor,
    IdentificationWarning,
    NoiseStructureEstimator,
    RegimeSegmenter,
    plot,
    simulate,
)
from skhocc._model.choices.delays import Scan
from skhocc._runs import read_runs
from skhocc._runs.delays import Delays, delayed
from skhocc.basis import FunctionBasis
from skhocc.model_selection import TruncationSearch
from skhocc.preprocessing import velocities
from tests.dirty import damage
from tests.links.systems import dead_time, delay_equation, diffusing, hocc, lagged, lagged_weights

pytestmark = pytest.mark.filterwarnings("error::skhocc.IdentificationWarning", "error::RuntimeWarning")

plt.switch_backend("agg")
WEIGHTS = lagged_weights(3, 2)
HOUR = pd.Timedelta("1h")
MAP = lagged(WEIGHTS, 3000)
FLOW = delay_equation("linear", 12, 20_000, 0.1, 0.5)


@given(st.lists(st.integers(1, 12), min_size=1, max_size=4), st.sets(st.integers(1, 6), min_size=1))
def test_delayed_columns_are_shifted_within_each_trajectory(lengths, rows):
    labels = np.repeat(np.arange(len(lengths)), lengths)
    column = pd.Series(np.arange(len(labels)) ** 2.0)
    runs = delayed(read_runs(column.to_frame(), trajectory=labels), Delays.of((0, each) for each in rows))
    expected = pd.concat([column.groupby(labels).shift(each) for each in sorted(rows)], axis=1)
    assert_array_equal(runs.values[:, 1:], expected.mask(expected.isna().any(axis=1)))
    assert runs.count(0, 0) == len(expected.dropna())


@given(st.sets(st.integers(9, 98), min_size=1), st.sets(st.integers(0, 9), min_size=1), st.booleans())
def test_a_scan_reads_each_row_at_each_delay(rows, delays, is_mean):
    rows, delays, none = np.array(sorted(rows)), np.array(sorted(delays)), np.empty(0)
    scan = Scan(read_runs(np.arange(200.0).reshape(2, -1).T), rows, none, none, none)
    assert_array_equal(scan.earlier([1], delays, is_mean)[0], 100 + rows - delays[:, None] + is_mean / 2)


def test_a_delayed_map_has_the_coefficients_and_forecasts_of_statsmodels():
    model, theirs = hocc(delays=2).fit(MAP), VAR(MAP.to_numpy()).fit(3)
    assert (model.dynamics_, model.term_names_[4], model.delays_["x2"]) == ("map", "x1[k-1]", [1, 2])
    assert_allclose(model.coef_ + np.eye(3, 9), np.hstack(theirs.coefs), atol=1e-9)
    assert_allclose(model.residuals(MAP)[2:-1], theirs.resid, atol=1e-9)
    assert_allclose((MAP + model.predict(MAP))[2:-1], theirs.fittedvalues, atol=1e-9)
    assert np.isnan(model.predict(MAP)[:2]).all()
    expected, ahead = theirs.forecast(MAP.to_numpy(), 8), model.forecast(MAP, 8)
    assert_allclose(ahead.loc[2999], expected, atol=1e-9)
    assert ahead.loc[:1].isna().all(axis=None)
    for history in MAP, MAP.to_numpy()[-3:]:
        assert_allclose(simulate(model, x0=history, n_steps=8)[1:], expected, atol=1e-9)
    constant = theirs.forecast(MAP.to_numpy()[[5, 5, 5]], 4)
    assert_allclose(simulate(model, x0=MAP.iloc[5], n_steps=4)[1:], constant, atol=1e-9)


@pytest.mark.parametrize("basis", [hocc().basis, FunctionBasis(lambda x: x)], ids=["compiled", "foreign"])
def test_a_delay_equation_follows_the_method_of_steps(basis):
    model = HOCCRegressor(basis, delays={"x": 12}, fit_intercept=False).fit(FLOW)
    (own, old), times = model.coef_[0], np.arange(13) * 0.1
    assert_allclose([own, old], [-0.5, -0.8], atol=0.06)
    first = (1 + old / own) * np.exp(own * times) - old / own
    paths = simulate(model, x0=[1.0], n_steps=40, n_paths=2).x
    assert_allclose(paths.loc[1][:1.21], first, atol=1e-3)
    assert_allclose(
        np.gradient(paths[1], 0.1)[30], own * paths[1].iloc[30] + old * paths[1].iloc[18], atol=3e-3
    )


@pytest.mark.parametrize("basis", [None, PolynomialFeatures(1, include_bias=False)])
def test_the_noise_of_a_delay_equation_simulates_its_variance(basis):
    noise = NoiseStructureEstimator(basis, drift=hocc(delays={"x": [12]})).fit(FLOW)
    assert_allclose(noise.predict(FLOW[:5]).ravel(), 0.25, rtol=0.05)
    paths = simulate(noise.drift_, noise, x0=FLOW[:13], n_steps=600, n_paths=60, random_state=0)
    assert paths.x.var() == pytest.approx(FLOW.x.var(), rel=0.15)


@pytest.mark.parametrize(
    ("estimator", "X", "expected"),
    [
        (hocc(), FLOW, {"x": [12]}),
        (hocc(2, sparse=True), delay_equation("logistic", 17, 2000, 0.1, 0.003), {"x": [17]}),
        (hocc(inputs="u"), dead_time(9), {"u": [9]}),
        (hocc(inputs="u"), dead_time(0), {}),
        (hocc(), diffusing(-np.eye(2), 4000, 0.1), {}),
        (hocc(), damage.trending(diffusing(-np.eye(2), 4000, 0.1)), {}),
        (hocc(), diffusing(-np.eye(2), 2500, 0.1) + np.random.default_rng(1).normal(0, 0.2, (2500, 2)), {}),
        (hocc(), MAP, {f"x{j}": [d for d in (1, 2) if WEIGHTS[d, :, j].any()] for j in range(3)}),
    ],
    ids=["linear", "logistic", "dead time", "prompt", "none", "trend", "measured", "map"],
)
def test_the_delays_are_found_and_can_be_given_again(estimator, X, expected):
    model = clone(estimator).set_params(delays="auto").fit(X)
    assert model.delays_ == {name: rows for name, rows in expected.items() if rows}
    assert_allclose(clone(estimator).set_params(delays=model.delays_).fit(X).coef_, model.coef_)


@pytest.mark.parametrize("rows", [6, 25])
def test_a_missing_dead_time_is_named_and_then_gives_the_gain(rows):
    X = dead_time(rows)
    with pytest.warns(IdentificationWarning) as caught:
        hocc(inputs="u").fit(X)
    assert any(f"delays={{'u': [{rows}]}}" in str(each.message) for each in caught)
    model = pickle.loads(pickle.dumps(hocc(inputs="u", delays={"u": [rows]}).fit(X)))
    assert_allclose(model.coef_, [[-1, 0, 2]], atol=0.03)
    assert (model.held_, model.edges().delay[0], model.edges().sign[0]) == (["u"], rows, 1)
    assert_allclose(model.fixed_points(inputs={"u": 0.5}).y, 1, atol=0.02)
    assert_allclose(simulate(model, x0=X[:101], n_steps=500, inputs=X.u[100:601]).y, X.y[100:601], atol=0.03)
    assert np.nanmax(np.abs(model.forecast(X, 30).y.xs(30, level="lead") - X.y.shift(-30))) < 0.04
    assert model.states(X).shape == X.shape


@pytest.mark.filterwarnings("ignore:.*does not settle")
def test_coloured_noise_does_not_pass_for_a_dead_time():
    for seed in range(10):
        u, kicks = (
            signal.lfilter([1], [1, -each], np.random.default_rng([seed, at]).standard_normal(12_000))
            for at, each in enumerate([0.98, 0.75])
        )
        y = signal.lfilter([0, 1], [1, -0.95], 0.02 * u + 0.04 * kicks)
        assert hocc(inputs="u", held=["u"]).fit(pd.DataFrame({"y": y, "u": u})).lag_ > 1


def test_delays_reach_across_chunks_and_partitions():
    estimator = hocc(delays={"x": [12, 100]}, lag=0, rule="trapezoid", dynamics="flow", baseline=None)
    chunked, expected = clone(estimator), clone(estimator).fit(FLOW).coef_
    for start in range(0, len(FLOW), 700):
        chunked.partial_fit(FLOW.iloc[start : start + 700])
    assert_allclose(chunked.coef_, expected, atol=1e-8)
    assert_allclose(estimator.fit(dd.from_pandas(FLOW, npartitions=5)).coef_, expected, atol=1e-8)


def test_a_dirty_cell_costs_little_and_is_listed_once():
    X = damage.missing(FLOW.assign(other=diffusing(-np.eye(1), len(FLOW), 0.1).x0), share=0.1)
    X.iloc[5000, 0] = 40
    model = hocc(delays={"x": [12]}).fit(X)
    assert_allclose(model.coef_[0, [0, 2]], [-0.5, -0.8], atol=0.07)
    assert model.outliers_.row.tolist() == [5000]


def test_what_stands_on_a_fit_takes_its_delays():
    stamped = FLOW.set_axis(pd.date_range("2001", periods=len(FLOW), freq="5min"))
    assert hocc(delays={"x": pd.Timedelta("1h")}).fit(stamped).delays_ == {"x": [12]}
    model = hocc(delays={"x": [12]}).fit(FLOW)
    assert model.score(FLOW) > hocc(delays={"x": [12]}, support={"x": ["x[k-12]"]}, lag=0).fit(FLOW).score(
        FLOW
    )
    line = plot.drift(model, FLOW, along="x[k-12]").lines[0]
    assert np.polyfit(*line.get_data(), 1)[0] == pytest.approx(model.coef_[0, 1])
    plt.close("all")
    X = pd.concat([MAP, lagged(WEIGHTS * [[[1]], [[-1]], [[-1]]], 3000, 1)], ignore_index=True)
    segmenter = RegimeSegmenter(hocc(delays=2)).fit(X)
    assert segmenter.change_points_ == pytest.approx([3000], abs=60)
    assert len(segmenter.changed_edges(0.01)) == np.count_nonzero(WEIGHTS[1:])


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (lambda: hocc(delays=-1).fit(MAP), "delays must be"),
        (lambda: hocc(delays={"x0": [1.5]}).fit(MAP), "delays must be"),
        (lambda: hocc(delays=[1, 2]).fit(MAP), "delays must be"),
        (lambda: hocc(delays={"q": 1}).fit(MAP), "delays names 'q'"),
        (lambda: hocc(delays={"x0": 5000}).fit(MAP), "leaves too few rows"),
        (lambda: hocc(delays=10**9).fit(MAP), "is limited to"),
        (lambda: hocc(delays={"x0": "3h"}).fit(MAP), "got '3h'"),
        (lambda: hocc(delays={"x0": HOUR / 3}, dt=HOUR).fit(MAP), "half the sampling step"),
        (lambda: hocc(delays="auto").fit(MAP, time=np.arange(3000) ** 1.1), "even steps"),
        (lambda: hocc(delays=2).fit(MAP).score(MAP[:2]), "for a delay of 2"),
        (lambda: hocc(delays=2).fit(MAP).states(MAP[:2]), "for a delay of 2"),
        (lambda: simulate(hocc(delays=2).fit(MAP), x0=MAP[::5], n_steps=1), "1 apart"),
        (lambda: simulate(hocc(delays=2).fit(MAP), x0=MAP.drop(2998), n_steps=1), "without a gap"),
        (
            lambda: simulate(hocc(delays=2).fit(MAP), x0=pd.concat({0: MAP, 1: MAP}), n_steps=1),
            "one trajectory",
        ),
        (lambda: hocc(delays=1).fit(MAP, velocities(MAP)), "nested form"),
        (lambda: hocc(delays=1).fit(MAP, time=np.arange(3000) ** 1.5), "even steps"),
        (lambda: hocc(delays=1, method="likelihood").fit(MAP), "not of nodes"),
        (lambda: hocc(delays=2).fit(MAP).fixed_points(), "a node is delayed"),
        (lambda: hocc(delays=2).fit(MAP).predict(MAP[::2]), "count steps of 1"),
        (lambda: simulate(hocc(delays=2).fit(MAP), x0=MAP[:2], n_steps=1), "takes 3 rows"),
        (lambda: simulate(hocc(delays=2).fit(MAP), x0=MAP[:3], n_steps=1, dt=2), "count steps of 1"),
    ],
)
def test_what_delays_cannot_do_is_refused(job, message):
    with pytest.raises(ValueError, match=message):
        job()


def test_rows_without_a_past_give_nan():
    model = hocc(delays=2).fit(MAP)
    assert np.isnan(model.predict(MAP[:2])).all()
    assert model.residuals(MAP[:2]).isna().all(axis=None)
    assert model.forecast(MAP[:2], 2).isna().all(axis=None)


@pytest.mark.parametrize("delays", ["auto", 2])
def test_the_order_is_searched_with_the_delays(delays):
    assert TruncationSearch(hocc(delays=delays), orders=[1, 2]).fit(MAP).best_order_ == 1


@pytest.mark.parametrize("form", ["dict", "mask"])
def test_a_support_of_present_terms_admits_their_past(form):
    mask = np.array([[1, 0, 0], [1, 1, 1], [1, 1, 1]], bool)
    support = mask if form == "mask" else {"x0": ["x0"]}
    limited, free = (hocc(delays=2, support=each).fit(MAP) for each in (support, None))
    assert_array_equal(limited.coef_ != 0, np.tile(mask, 3))
    assert_allclose(limited.coef_[1:], free.coef_[1:])


@pytest.mark.filterwarnings("ignore::skhocc.IdentificationWarning")
def test_a_short_delayed_map_is_no_flow():
    assert {hocc(2, delays=2).fit(lagged(WEIGHTS, 250, seed)).dynamics_ for seed in range(5)} == {"map"}


def test_the_past_stays_within_the_trajectories_of_an_array():
    states, labels = MAP.to_numpy(), np.arange(3000) // 100
    model = hocc(delays=2).fit(states, trajectory=labels)
    assert_array_equal(np.isnan(model.predict(states, trajectory=labels)[:, 0]), np.arange(3000) % 100 < 2)
    with pytest.raises(ValueError, match="would count as one"):
        model.predict(states)


@pytest.mark.filterwarnings("ignore::skhocc.IdentificationWarning")
def test_short_chunks_wait_until_they_outlast_the_delay():
    model = hocc(delays={"x0": 50 * HOUR}, dt=HOUR, dynamics="map", lag=0)
    for start in range(0, 200, 20):
        model.partial_fit(MAP[start : start + 20])
    assert_allclose(model.coef_, clone(model).fit(MAP[:200]).coef_)

"""Which cells are set aside, and which are left alone."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

from skhocc import ChangePointNetworkEstimator
from skhocc._runs import read_runs
from skhocc._runs.cleaning import Cleaning
from skhocc._runs.outliers import Outliers
from tests.dirty import damage
from tests.dirty.damage import hocc, ring
from tests.likelihood.systems import solved
from tests.systems import lorenz

pytestmark = pytest.mark.filterwarnings("ignore::skhocc.IdentificationWarning", "error::RuntimeWarning")

RNG = np.random.default_rng(0)
NOISE, EVENTS = RNG.standard_normal(20_000), RNG.random(20_000) < 0.004


def marked(X, **settings):
    return Outliers.of(Cleaning(**settings)(read_runs(pd.DataFrame(X)))).table


@pytest.mark.parametrize(
    ("spoil", "reasons"),
    [
        (damage.spiky, {"spike", "burst"}),
        (damage.bursts, {"burst"}),
        (damage.stuck, {"stuck"}),
        (damage.filled, {"stuck"}),
        (damage.floored, {"clipped"}),
        (lambda X: X.mask(damage.chosen(X, 0.01), -999), {"code"}),
        (lambda X: X.mask(damage.stretches(X, 300, 0), -32768), {"burst"}),
    ],
)
def test_the_damaged_cells_are_those_listed(spoil, reasons):
    X = spoil(ring())
    table, is_listed = marked(X), np.zeros(X.shape, bool)
    is_listed[table.row, X.columns.get_indexer(table.column)] = True
    assert set(table.reason) == reasons
    assert np.sum(is_listed != (ring() != X).to_numpy()) <= 0.03 * len(table)


@pytest.mark.parametrize(
    "X",
    [
        ring(),
        ring().round(1),
        np.exp(ring()),
        lorenz(20_000, random_state=0).X.round(2),
        signal.lfilter([1], [1, -0.97], 0.1 * NOISE + 4 * EVENTS * np.sign(NOISE)),
        np.convolve(EVENTS, [0.1, 0.6, 1, 0.5, -0.2, -0.1], "same") + 0.01 * NOISE,
        np.cumsum(RNG.random(20_000) < 0.03) % 2 + 0.02 * NOISE,
        np.maximum(NOISE - 0.3, 0) ** 2,
        RNG.poisson(np.exp(ring().a)),
        solved(lambda x: [x * (1 - x)], [0.01], np.linspace(0, 50, 500)).round(5),
        solved(lambda x, y: (y, 10 * (1 - x**2) * y - x), [2, 0], np.linspace(0, 400, 2000), 1e-6),
    ],
    ids=[
        "plain",
        "rounded",
        "skewed",
        "chaotic",
        "jumps",
        "neuron",
        "switch",
        "rain",
        "counts",
        "at rest",
        "stiff",
    ],
)
def test_what_is_real_is_left_alone(X):
    assert marked(X).empty


def test_an_input_keeps_its_pulses_and_loses_its_glitches():
    pulses = 5 * EVENTS + 0.1 * RNG.standard_normal(20_000)
    node = signal.lfilter([0, 1], [1, -0.95], 0.2 * pulses + 0.2 * NOISE)
    glitchy = ring().a.to_numpy() + 20 * np.roll(EVENTS, 77)
    table = marked(np.column_stack([node, pulses, EVENTS, glitchy]), inputs=(1, 2, 3))
    assert set(table.column) == {"x3"}
    assert set(table.row) >= set(np.flatnonzero(np.roll(EVENTS, 77)))


@given(st.integers(0, 399), st.floats(8, 1e9), st.sampled_from([-1, 1]), st.floats(-6, 6))
def test_one_spike_is_found_anywhere_at_any_size_and_in_any_unit(row, size, sign, exponent):
    X = ring(400).copy()
    X.iloc[row, 2] += sign * size
    assert marked(X * 10**exponent)[["row", "column"]].to_numpy().tolist() == [[row, "c"]]


def test_a_code_in_a_skewed_column_is_the_same_as_nan():
    flow = 400 * np.exp(1.5 * ring()[["a"]])
    coded, blank = (hocc().fit(flow.mask(damage.chosen(flow, 0.02), code)) for code in (-999, np.nan))
    assert_array_equal(coded.coef_, blank.coef_)
    assert f"{len(coded.outliers_)} (code) in 'a'" in str(coded.summary())


def test_screening_can_be_turned_off():
    X = damage.spiky(ring())
    model = hocc(outliers=None, lag=0, dynamics="map", fit_intercept=False).fit(X)
    assert model.outliers_.empty
    assert_allclose(model.coef_.T, np.linalg.lstsq(X[:-1], np.diff(X, axis=0) / damage.DT)[0])
    with pytest.raises(ValueError, match="outliers must be 'auto', None"):
        hocc(outliers=True).fit(X)


def test_residuals_are_missing_only_for_the_node_of_a_bad_cell():
    X = ring(2000).copy()
    X.iloc[100, 1], X.iloc[200, 2] = np.nan, 50
    assert np.argwhere(hocc().fit(X).residuals(X).isna())[:-4].tolist() == [
        [99, 1],
        [100, 1],
        [199, 2],
        [200, 2],
    ]


def test_the_sampler_for_short_series_refuses_a_code():
    with pytest.raises(ValueError, match="'a' holds -999"):
        ChangePointNetworkEstimator().fit(ring(30).replace(ring(30).a.iloc[7], -999))


@pytest.mark.parametrize("as_array", [False, True])
def test_the_list_of_cells_can_be_given(as_array):
    X = damage.floored(damage.stuck(ring())) + 20 * damage.chosen(ring(), 0.001, 5)
    X = X.to_numpy() if as_array else X
    model = hocc().fit(X)
    assert_array_equal(hocc(outliers=model.outliers_).fit(X).coef_, model.coef_)
    own = hocc(outliers=pd.DataFrame({"row": [3, 8], "column": [0, 2]})).fit(X).outliers_
    assert (own.row.tolist(), set(own.reason)) == ([3, 8], {"given"})


def test_a_lone_reading_is_a_spike_however_many_cells_beside_it_are_missing():
    X = ring(2000).copy()
    X.iloc[500:503, 0] = 40, np.nan, np.nan
    assert marked(X).reason.tolist() == ["spike"]

"""Hindcasts: one path from each row."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg

from skhocc import HOCCRegressor, simulate
from skhocc.basis import FourierBasis, PolynomialBasis
from skhocc.preprocessing import velocities
from tests.systems import linear

X = linear()
DRIFT = HOCCRegressor(PolynomialBasis(1), fit_intercept=False).fit(X)
DRIVEN = HOCCRegressor(PolynomialBasis(1), inputs=["v"]).fit(X)


def test_a_linear_forecast_is_the_matrix_exponential():
    forecast = DRIFT.forecast(X, 4)
    assert forecast.index.names == ["origin", "lead"]
    for lead in 1, 4:
        found = forecast.xs(lead, level="lead")
        assert found.index.equals(X.index)
        assert_allclose(found, X @ linalg.expm(DRIFT.coef_ * 0.1 * lead).T, atol=1e-3)


def test_origins_may_be_thinned_single_or_missing():
    whole = DRIFT.forecast(X.iloc[:40], 3, substeps=5)
    for rows in slice(None, None, 10), slice(39, None):
        assert_allclose(DRIFT.forecast(X.iloc[:40].iloc[rows], 3, substeps=5), whole.loc[X.index[:40][rows]])
    assert DRIFT.forecast(X.iloc[:2].shift(), 2).isna().all(axis=1).tolist() == [
        True,
        True,
        False,
        False,
    ]


@given(origin=st.integers(0, 29), gap=st.integers(0, 29))
def test_inputs_come_from_later_rows_and_stop_at_a_gap(origin, gap):
    whole = X.iloc[:30].assign(v=np.linspace(-1, 1, 30))  # a curve's slopes would depend on the rows around
    data = whole.copy()
    data.iloc[gap] = np.nan
    found = DRIVEN.forecast(data, 5, substeps=3).loc[data.index[origin]]
    known = 0 if origin == gap else min(5, (gap if gap > origin else 30) - origin - 1)
    inputs = whole["v"].iloc[origin : origin + known + 1]
    assert_allclose(
        found.iloc[:known],
        simulate(DRIVEN, x0=X.iloc[origin], n_steps=known, substeps=3, inputs=inputs).iloc[1:],
    )
    assert found[known:].isna().all(axis=None)


def test_trajectories_keep_their_labels_and_their_own_inputs():
    parts = [X.iloc[:6], X.iloc[50:56].set_axis(X.index[:6])]
    stacked = pd.concat(parts, keys=["a", "b"], names=["run"])
    expected = DRIVEN.forecast(stacked, 2)
    assert expected.index.names == ["run", "origin", "lead"]
    assert_allclose(DRIVEN.forecast(parts, 2), expected)
    interleaved = stacked.sort_index(level="time")
    assert_allclose(DRIVEN.forecast(interleaved, 2).sort_index(), expected)
    labelled = DRIVEN.forecast(interleaved.droplevel("run"), 2, trajectory=["a", "b"] * 6)
    assert_allclose(labelled.sort_index(), expected)


def test_bad_requests_are_named():
    with pytest.raises(ValueError, match="steps"):
        DRIFT.forecast(X, 0)
    with pytest.raises(ValueError, match="GB of memory"):
        DRIFT.forecast(X, 10**9)
    with pytest.raises(ValueError, match="evenly sampled at the model's step"):
        DRIVEN.forecast(X[::3], 2)
    with pytest.raises(ValueError, match="nest"):
        HOCCRegressor().fit(X, velocities(X)).forecast(X, 2)
    growth = HOCCRegressor(PolynomialBasis(2), lag=0, rule="euler").fit(X, X**2)
    with pytest.raises(ValueError, match=r"Node 'v' diverges.* at lead 3 from time 7\.5"):
        growth.forecast(pd.DataFrame({"u": [0, 0], "v": [0, 4]}, [7, 7.5]), 5)


@pytest.mark.filterwarnings("ignore::skhocc.IdentificationWarning")
def test_the_annual_cycle_improves_hindcasts_of_el_nino(data):
    frame = pd.read_csv(data / "enso.csv", index_col=0, parse_dates=True)[["Nino34", "WWV", "month"]]
    state = PolynomialBasis(1, columns=["Nino34", "WWV"])

    def skill(basis):
        forecast = HOCCRegressor(basis, inputs=["month"]).fit(frame).forecast(frame, 6)
        return forecast["Nino34"].xs(6, level="lead").corr(frame["Nino34"].shift(-6))

    assert 0.6 < skill(state) < 0.65
    assert skill(state + state * FourierBasis(period=12, columns=["month"])) > 0.75

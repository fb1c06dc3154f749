"""Files as people save them give the clean result, or an error that names the column and the cause."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

from skhocc import HOCCRegressor
from skhocc.basis import PolynomialBasis
from skhocc.preprocessing import velocities
from tests.systems import linear

FRAME = linear(400).round(6)
DATED = FRAME.set_axis(pd.date_range("2020", periods=400, freq="D", name="date"))
SEMICOLONS = FRAME.to_csv(sep=";", decimal=",")


def fit(X, **settings):
    return HOCCRegressor(PolynomialBasis(1), lag=1, rule="trapezoid", **settings).fit(X)


def read(text, **arguments):
    return pd.read_csv(io.StringIO(text), **arguments)


def with_empty_rows(text):
    lines = text.splitlines()
    return "\n".join([*lines[:50], ",,", "", *lines[50:], ",,", ",,"])


@pytest.mark.parametrize(
    "frame",
    [
        read(SEMICOLONS, sep=";", decimal=",", index_col="time"),
        read(with_empty_rows(FRAME.to_csv()), index_col="time"),
        read(FRAME.to_csv(), index_col=0, dtype_backend="numpy_nullable"),
        FRAME.astype(object),
    ],
)
def test_a_file_read_rightly_gives_the_clean_result(frame):
    assert_allclose(fit(frame).coef_, fit(FRAME).coef_, rtol=1e-9)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (read(SEMICOLONS), "'time;u;v'.*sep=';'"),
        (read(FRAME.to_csv(sep="\t")), "separator"),
        (read(SEMICOLONS, sep=";", index_col=0), "'u' holds text.*decimal="),
        (read(FRAME.reset_index(drop=True).to_csv()), "'Unnamed: 0'.*index_col=0"),
        (read(FRAME.to_csv().replace("\n", ",\n"), index_col=0), "'Unnamed: 3' is empty"),
        (read(FRAME.to_csv()), "'time' advances like a clock"),
        (read(FRAME.to_csv(index=False, header=False)), "header=None"),
        (read(DATED.to_csv()), "'date' holds text.*to_datetime"),
        (read(DATED.to_csv(), index_col=0), "index 'date'.*text"),
        (read(DATED.to_csv(), parse_dates=["date"]), "'date' holds times"),
        (FRAME.assign(row=range(400)), "'row' advances like a clock"),
        (FRAME.assign(seconds=(np.arange(400) / 30).round(2)), "'seconds' advances like a clock"),
        (FRAME.assign(age=np.cumsum(np.abs(FRAME.u))), "'age' advances like a clock"),
        (FRAME.assign(month=np.arange(400) % 12 + 1), "'month'.*inputs="),
        (FRAME.assign(subject=np.arange(400) // 100), "'subject'.*label"),
        (FRAME.assign(level=3.0), "'level' is constant"),
        (FRAME.assign(copy=FRAME.v), "'copy' duplicates column 'v'"),
        (FRAME.assign(u=FRAME.u.mask(FRAME.index == FRAME.index[7], np.inf)), "'u'.*infinity at row 7"),
        (FRAME.assign(u=FRAME.u.astype(object).mask(FRAME.index == FRAME.index[7], "n.d.")), "'u'.*'n.d.'"),
        (FRAME.set_axis(["u", "u"], axis=1), "Several columns are named 'u'"),
        (FRAME.iloc[:2], "at least 2"),
    ],
)
def test_a_file_read_wrongly_names_the_column_and_the_cause(frame, message):
    with pytest.raises(ValueError, match=message):
        fit(frame)


def test_a_clock_among_the_nodes_is_caught_in_a_pipeline_too():
    frame = FRAME.reset_index()
    with pytest.raises(ValueError, match="'time' of y is constant"):
        make_pipeline(PolynomialBasis(), HOCCRegressor()).fit(frame, velocities(frame))


def test_a_failed_fit_changes_neither_the_data_nor_the_model():
    model, bad = fit(FRAME), FRAME.assign(level=1.0)
    before, copy = model.predict(FRAME), bad.copy()
    with pytest.raises(ValueError, match="constant"):
        model.fit(bad)
    assert_allclose(model.predict(FRAME), before)
    pd.testing.assert_frame_equal(bad, copy)

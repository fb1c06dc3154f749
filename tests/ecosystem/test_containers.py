"""Other containers, clocks and labels give the model that a plain frame gives."""

from datetime import timedelta

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
import xarray
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skhocc import HOCCRegressor, NoiseStructureEstimator, plot, simulate
from skhocc.basis import PolynomialBasis
from skhocc.preprocessing import velocities
from tests.systems import linear

plt.switch_backend("agg")
FRAME = linear()
PER_ROW = FRAME.reset_index(drop=True)
DAILY = FRAME.set_axis(pd.date_range("2001-03-01", periods=len(FRAME), name="day"))


def hocc(order=1, **settings):
    return HOCCRegressor(PolynomialBasis(order), **settings)


def containers(frame):
    columns = frame.reset_index()
    return [
        polars.from_pandas(columns),
        pyarrow.Table.from_pandas(columns, preserve_index=False),
        xarray.DataArray(frame),
        xarray.Dataset(frame),
    ]


@pytest.mark.parametrize("frame", [FRAME, DAILY], ids=["numbers", "dates"])
@pytest.mark.parametrize("kind", range(4), ids=["polars", "Arrow", "DataArray", "Dataset"])
def test_other_containers_keep_their_names_and_time_in_both_forms(frame, kind):
    X, expected = containers(frame)[kind], hocc().fit(frame)
    model = hocc().fit(X)
    piped = make_pipeline(PolynomialBasis(1), HOCCRegressor()).fit(X, velocities(X))
    assert model.equations() == piped[-1].equations() == expected.equations()
    assert_allclose(piped.predict(X), expected.predict(frame))
    assert model.score(X) == pytest.approx(expected.score(frame))
    assert hocc().fit([X, X]).dt_ == pytest.approx(expected.dt_)


def test_a_time_column_that_a_scaler_has_changed_is_no_clock():
    with pytest.raises(ValueError, match="advances like a clock"):
        make_pipeline(StandardScaler(), hocc()).set_output(transform="polars").fit(containers(FRAME)[0])


def test_a_polars_row_starts_the_clock_and_trials_may_be_stacked_in_xarray():
    model = hocc().fit(xarray.concat([xarray.DataArray(FRAME)] * 2, "trial"))
    assert simulate(model, x0=containers(FRAME)[0][-1], n_steps=1).index[0] == FRAME.index[-1]


def test_a_round_start_is_no_depth():
    times = 0.01 * np.arange(1, 2000)
    with pytest.raises(ValueError, match="first row of data"):
        hocc().fit(pd.DataFrame({"1.0": np.cos(times), "0.5": 0.5 + np.sin(times)}))


def test_the_folds_of_a_polars_table_keep_their_gaps():
    assert_allclose(cross_val_score(hocc(), containers(DAILY)[0]), cross_val_score(hocc(), DAILY))


def test_a_polars_table_without_times_counts_samples_and_two_clocks_are_refused():
    table = polars.from_pandas(PER_ROW)
    assert hocc().fit(table, velocities(table)).equations() == hocc().fit(PER_ROW).equations()
    with pytest.raises(ValueError, match="holds times"):
        hocc().fit(containers(DAILY.assign(sent=DAILY.index))[0])


@pytest.mark.parametrize(
    "time",
    [FRAME.index.to_numpy()[:, None], FRAME.index.to_frame(), polars.Series(FRAME.index.to_numpy())],
    ids=["column vector", "frame", "polars"],
)
def test_time_may_be_any_single_column(time):
    assert_allclose(hocc().fit(FRAME.to_numpy(), time=time).coef_, hocc().fit(FRAME).coef_)


@pytest.mark.parametrize(
    ("freq", "unit", "dt"), [("5min", "minute", 5), ("3M", "month", 3), ("2D", "day", 2), ("6h", "hour", 6)]
)
def test_periods_with_a_multiple_have_rates_per_single_period(freq, unit, dt):
    X = FRAME.set_axis(pd.period_range("1500", periods=len(FRAME), freq=freq))
    model = hocc().fit(X)
    assert (model.time_unit_, model.dt_) == (unit, dt)
    assert_allclose(model.coef_ * dt, hocc().fit(PER_ROW).coef_)
    assert simulate(model, x0=X.iloc[0], n_steps=9).index.equals(X.index[:10])


@pytest.mark.parametrize("dt", [timedelta(minutes=5), pd.Timedelta("2D"), np.timedelta64(250, "ms")], ids=str)
def test_a_timedelta_as_dt_or_tau_means_what_such_stamps_do(dt):
    stamped = FRAME.set_axis(pd.date_range("2001", periods=len(FRAME), freq=pd.Timedelta(dt)))
    expected = hocc(lag=2).fit(stamped)
    for X in PER_ROW, stamped:
        assert hocc(dt=dt, tau=2 * dt).fit(X).equations() == expected.equations()
    noise = NoiseStructureEstimator(drift=hocc(), dt=dt).fit(PER_ROW)
    assert_allclose(noise.intercept_, NoiseStructureEstimator(drift=hocc()).fit(stamped).intercept_)
    assert simulate(expected, x0=stamped.iloc[0], n_steps=3, dt=2 * dt).index.equals(stamped.index[:7:2])
    with pytest.raises(ValueError, match="Give it as a number"):
        hocc(tau=dt).fit(FRAME)


def test_an_index_of_arrow_dates_counts_days():
    X = DAILY.set_axis(DAILY.index.astype("date32[pyarrow]"))
    assert hocc().fit(X).equations() == hocc().fit(DAILY).equations()


@pytest.mark.parametrize("unit", ["ns", "s"])
@pytest.mark.parametrize("freq", ["D", "B", "MS", "12h"])
def test_a_simulation_goes_on_past_2262(freq, unit):
    X = FRAME[:400].set_axis(pd.date_range("2220-01-01", periods=400, freq=freq, unit=unit))
    n_steps = 1000 if freq == "MS" else 40_000
    times = simulate(hocc().fit(X), x0=X.iloc[0], n_steps=n_steps).index
    assert times[-1].year > 2262
    assert times.as_unit("s").equals(pd.date_range("2220-01-01", periods=n_steps + 1, freq=freq, unit="s"))


@pytest.mark.filterwarnings("ignore::skhocc.IdentificationWarning")
def test_a_running_count_is_a_node_but_the_labels_of_uneven_tracks_are_not():
    rng = np.random.default_rng(0)
    events = rng.poisson(0.03, len(FRAME)).cumsum()
    rate = hocc().fit(FRAME.assign(deaths=events)).predict(FRAME.assign(deaths=events))[:, 2].mean()
    assert rate == pytest.approx(events[-1] / 200, rel=0.05)
    with pytest.raises(ValueError, match="like a label"):
        hocc().fit((FRAME + rng.normal(0, 5, (200, 2))[events]).assign(track=events))
    with pytest.raises(ValueError, match="like a label"):
        hocc().fit(FRAME.assign(day=np.arange(len(FRAME)) // 24))


@pytest.mark.parametrize("labels", [["0.1", "0.3"], [0.1, 0.3]], ids=repr)
def test_columns_may_be_named_by_depth(labels):
    model = hocc(fit_intercept=False).fit(FRAME.set_axis(labels, axis=1))
    assert model.equations(1)[0].startswith("d(0.1)/dt = ")
    assert " (0.3)  [" in model.equations(1)[0]
    assert model.coef_covariance(labels[1]).equals(model.coef_covariance(1))


@pytest.mark.parametrize("labels", [[20, 10], [("a", 1), ("a", 2)]], ids=repr)
def test_labels_name_their_columns_everywhere(labels):
    X = FRAME.set_axis(pd.Index(labels), axis=1)
    model, last = hocc().fit(X), labels[1]
    assert_allclose(model.coef_covariance(last), hocc().fit(FRAME).coef_covariance("v"))
    assert_allclose(hocc(inputs=last).fit(X).coef_, hocc(inputs="v").fit(FRAME).coef_)
    assert hocc(measurement_noise={last: 0.01}).fit(X).measurement_noise_.tolist() == [0, 0.01]
    assert not hocc(support={last: []}).fit(X).coef_[1].any()
    assert_allclose(simulate(model, x0=X.iloc[0, ::-1], n_steps=0), X[:1])
    for ax in plot.drift(model, X, last, labels[0]), plot.lag(model, last):
        assert model.node_names_[1] in ax.get_ylabel()
    assert len(plot.coefficients(model, last).get_yticks()) == 3
    plt.close("all")


def test_an_integer_that_is_a_label_and_another_columns_position_is_refused():
    model = hocc().fit(FRAME.set_axis([1, 2], axis=1))
    with pytest.raises(ValueError, match="'x1' for that label, or 'x2' for that position"):
        model.coef_covariance(1)
    assert model.coef_covariance(2).equals(model.coef_covariance("x2"))


@pytest.mark.parametrize(
    ("names", "columns"),
    [(["stable", "period"], ["stable_", "period_"]), (["a", "a_lower"], ["a", "a_lower_"])],
)
def test_a_node_does_not_take_a_column_of_the_fixed_points(names, columns):
    points, plain = hocc().fit(FRAME.set_axis(names, axis=1)).fixed_points(), hocc().fit(FRAME).fixed_points()
    assert points.columns.is_unique
    assert_allclose(points[[*columns, "period"]], plain[["u", "v", "period"]])


def test_a_column_does_not_take_the_name_of_another_term():
    X = pd.concat([FRAME, linear(seed=1)], axis=1).set_axis(["a", "b", "a b", "1"], axis=1)
    model = hocc(2).fit(X)
    assert list(model.term_names_[:6]) == ["a", "b", "(a b)", "(1)", "a^2", "a b"]
    assert model.coefficients().index.is_unique

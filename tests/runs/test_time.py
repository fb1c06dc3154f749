import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skhocc._runs import read_runs
from skhocc.preprocessing import velocities


def noise(index):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(len(index), 2)), index, ["a", "b"])


def bounds(runs):
    return list(zip(runs.starts.tolist(), runs.stops.tolist(), strict=True))


@pytest.mark.parametrize(
    ("index", "dt", "unit"),
    [
        (pd.RangeIndex(60), 1, "sample"),
        (pd.Index(np.arange(60) * 0.25), 0.25, "time unit"),
        (pd.Index(np.arange(60) * 10, name="year"), 10, "unit of year"),
        (pd.date_range("2020", periods=60, freq="250ms"), 0.25, "second"),
        (pd.date_range("2020-03-28", periods=60, freq="h", tz="Europe/Paris"), 3600, "second"),
        (pd.timedelta_range("0s", periods=60, freq="2min"), 120, "second"),
        (pd.date_range("2020-03-01", periods=60, freq="D", tz="Europe/Paris"), 1, "day"),
        (pd.date_range("2020", periods=60, freq="B"), 1, "business day"),
        (pd.date_range("2020", periods=60, freq="W"), 1, "week"),
        (pd.date_range("2020", periods=60, freq="MS"), 1, "month"),
        (pd.date_range("2020", periods=60, freq="ME"), 1, "month"),
        (pd.date_range("2020", periods=60, freq="MS") + pd.Timedelta(days=14.5), 1, "month"),
        (pd.date_range("2020", periods=60, freq="QS"), 1, "quarter"),
        (pd.date_range("1950", periods=60, freq="YE"), 1, "year"),
        (pd.period_range("2020", periods=60, freq="M"), 1, "month"),
        (pd.Index(pd.date_range("2020", periods=60, freq="MS").date), 1, "month"),
        (pd.Index((np.arange(600) / 30).round(2)), 1 / 30, "time unit"),
        (pd.Index((1979 + (np.arange(600) + 0.5) / 12).round(2)), 1 / 12, "time unit"),
        (pd.Index((np.arange(200_000) * 0.01).astype("float32")), 0.01, "time unit"),
        (pd.Index(1.7e9 + np.arange(600) * 0.001), 0.001, "time unit"),
    ],
)
def test_even_sampling_is_one_run_with_its_step_and_unit(index, dt, unit):
    runs = read_runs(noise(index))
    assert (runs.dt, runs.unit, runs.steps) == (pytest.approx(dt, rel=1e-3), unit, None)
    assert bounds(runs) == [(0, len(index))]


def test_dt_is_the_length_of_one_step_whatever_the_index():
    monthly = noise(pd.date_range("2020", periods=30, freq="MS"))
    assert_allclose(velocities(monthly, dt=1 / 12), 12 * velocities(monthly))


def test_nan_jumps_repeats_and_restarts_each_end_a_run():
    frame = noise(pd.Index([*range(10), *range(15, 25), *range(24, 34), *range(10)]) * 0.5)
    frame.iloc[4, 1] = np.nan
    assert bounds(read_runs(frame).complete()) == [(0, 4), (5, 10), (10, 20), (20, 30), (30, 40)]


def test_a_missing_month_is_a_gap():
    assert bounds(read_runs(noise(pd.date_range("2020", periods=30, freq="MS").delete(7)))) == [
        (0, 7),
        (7, 29),
    ]


def test_uneven_stamps_use_their_real_steps():
    times = np.cumsum(np.random.default_rng(0).uniform(0.5, 1.5, 100))
    frame = noise(pd.Index(times))
    assert_allclose(velocities(frame).iloc[:-1], np.diff(frame, axis=0) / np.diff(times)[:, None])


def test_a_change_of_sampling_rate_loses_no_rows():
    assert velocities(noise(pd.Index([*range(60), *range(60, 140, 2)]))).notna().all(axis=1).sum() == 99


def test_every_way_to_name_trajectories_gives_the_same_velocities():
    parts = [noise(pd.Index(np.arange(size) * 0.5, name="t")) + size for size in (7, 12, 9)]
    expected = np.vstack([part.diff().shift(-1) / 0.5 for part in parts])
    stacked = pd.concat(parts, keys=["p", "q", "r"], names=["subject"])
    subject, time = (stacked.index.get_level_values(level) for level in (0, 1))
    assert_allclose(velocities(stacked), expected)
    assert_allclose(np.vstack(velocities(parts)), expected)
    assert_allclose(np.vstack(velocities([part.to_numpy() for part in parts], dt=0.5)), expected)
    assert_allclose(velocities(stacked.to_numpy(), time=time, trajectory=subject), expected)
    assert_allclose(velocities(stacked.sort_index(level="t")).sort_index(), expected)


def test_short_replicates_are_not_mistaken_for_shuffled_rows():
    assert len(read_runs(noise(pd.Index(np.tile([0.0, 1, 2], 20)))).starts) == 20


@pytest.mark.parametrize(
    ("index", "message"),
    [
        (pd.Index(np.arange(50)[::-1]), "backwards"),
        (pd.RangeIndex(50, 0, -1), "backwards"),
        (pd.date_range("2020", periods=50, freq="MS")[::-1], "backwards"),
        (pd.Index(np.random.default_rng(0).permutation(50)), "shuffled"),
        (pd.Index(np.random.default_rng(0).permutation(np.tile(np.arange(21.0), 5))), "shuffled"),
        (pd.Index(np.repeat(np.arange(25), 2)), "repeat"),
        (pd.Index([f"2020-01-{day:02}" for day in range(1, 30)]), "text, such as '2020-01-01'"),
        (
            pd.to_datetime([f"01/{month}/{year}" for year in (2000, 2001) for month in range(1, 13)]),
            "swapped",
        ),
        (pd.Index([0, 1, np.nan, 3, 4]), "Time is missing"),
    ],
)
def test_time_that_cannot_be_read_names_its_cause(index, message):
    with pytest.raises(ValueError, match=message):
        read_runs(noise(index))


@given(st.lists(st.booleans(), min_size=8, max_size=60).filter(any), st.integers(0, 3), st.integers(0, 2))
def test_a_row_is_usable_exactly_if_its_margins_are_present(present, before, after):
    values = np.where(present, np.arange(len(present)), np.nan)[:, None]
    expected = [
        before <= row < len(present) - after and all(present[row - before : row + after + 1])
        for row in range(len(present))
    ]
    runs = read_runs(values).complete()
    window = runs.window(np.array([0]), len(present) + 1, before, after)
    assert_array_equal(window.weights[0], [*expected, False])
    assert runs.count(before, after) == sum(expected)
    assert np.isfinite(window.values).all()


@pytest.mark.parametrize(("rate", "digits", "start"), [(145, 5, 0), (128, 6, 3), (30, 4, 0), (145, 5, 100)])
def test_stamps_with_few_digits_are_even_and_keep_their_gaps(rate, digits, start):
    times = np.delete(start + np.arange(25_000) / rate, np.arange(1000, 1100))
    runs = read_runs(np.zeros((len(times), 1)), time=[float(f"{each:.{digits}g}") for each in times])
    assert (runs.steps, bounds(runs)) == (None, [(0, 1000), (1000, len(times))])
    assert runs.dt == pytest.approx(1 / rate, rel=2e-4)

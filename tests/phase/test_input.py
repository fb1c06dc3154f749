import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skhocc import PhaseNetworkEstimator
from tests.phase.systems import distorted, driven, sine, spikes

PHASES = driven((1, 1.3), 3000, sine(0.6), noise=0.3)


def fitted(X, **options):
    return PhaseNetworkEstimator(2, **options).fit(X)


@settings(max_examples=8)
@given(cut=st.floats(-10, 10), turns=st.integers(-1000, 1000))
def test_wrapping_anywhere_gives_the_same_model(cut, turns):
    wrapped = (PHASES - cut) % (2 * np.pi) + cut + 2 * np.pi * turns
    assert_allclose(fitted(wrapped).predict(wrapped), fitted(PHASES).predict(PHASES), atol=1e-8)


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_the_unit_of_time_only_scales_the_rates(unit):
    model, scaled = fitted(PHASES), fitted(PHASES.set_axis(PHASES.index * unit))
    assert_allclose(scaled.frequencies_ * unit, model.frequencies_)
    assert_allclose(scaled.edges()["p_value"], model.edges()["p_value"], rtol=1e-6)


def test_nothing_crosses_a_gap_and_the_input_is_left_alone():
    X = PHASES % (2 * np.pi)
    X.iloc[1500] = np.nan
    X.iloc[1501:] += [2 * np.pi, -4 * np.pi]
    kept = X.copy()
    pieces = fitted([PHASES.iloc[:1500], PHASES.iloc[1501:]])
    assert_allclose(fitted(X).frequencies_, pieces.frequencies_)
    assert X.equals(kept)


def test_trials_shorter_than_a_cycle_are_phases_too():
    trials = [PHASES.iloc[start : start + 30] % (2 * np.pi) for start in range(0, 3000, 30)]
    assert_allclose(fitted(trials).frequencies_, fitted(PHASES).frequencies_, rtol=0.01)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.rad2deg(PHASES) % 360, "in degrees"),
        ((np.rad2deg(PHASES) + 180) % 360 - 180, "in degrees"),
        (np.rad2deg(PHASES), "deg2rad"),
        (PHASES / (2 * np.pi) % 1, "in cycles"),
        (distorted(PHASES), "PhaseExtractor"),
        (3 * np.sin(PHASES), "PhaseExtractor"),
        (8 * np.sin(PHASES), "PhaseExtractor"),
        (500 * distorted(PHASES), "PhaseExtractor"),
        (10 * spikes(PHASES), "PhaseExtractor"),
        (PHASES.assign(b=distorted(PHASES)["b"]), "'b' never goes round"),
        (PHASES.iloc[::20] % (2 * np.pi), "too coarsely"),
        (PHASES.iloc[::45], "too coarsely"),
        (PHASES.reset_index(), "clock"),
    ],
)
def test_what_is_not_a_phase_in_radians_is_refused(X, message):
    with pytest.raises(ValueError, match=message):
        fitted(X)


def test_a_perfect_clock_can_drive_but_is_not_driven():
    X = driven((1, 1.3), 3000, noise=0.3).assign(b=lambda frame: 8.0 * frame.index)
    assert not fitted(X).adjacency_.any()
    X["a"] += 0.3 * np.cos(X["b"])
    assert fitted(X).adjacency_.tolist() == [[False, True], [False, False]]


def test_an_oscillator_that_noise_holds_in_place_is_still_a_phase():
    X = driven((0.05, 1.3), 10_000, lambda _, a: -2 * np.sin(a), noise=0.5)
    assert not fitted(X).adjacency_.any()
    with pytest.raises(ValueError, match="check_phases=False"):
        fitted(X[["a"]])


def test_one_oscillator_has_a_frequency_and_no_links():
    model = fitted(pd.Series(PHASES["b"]))
    assert_allclose(model.frequencies_, 2 * np.pi * 1.3, rtol=0.02)
    assert model.edges().empty

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import signal

from skhocc import IdentificationWarning
from skhocc.preprocessing import PhaseExtractor
from tests.phase.systems import distorted, driven, spikes

PHASES = driven((1, 1.3), 3000, noise=0.1)
SIGNALS = pd.DataFrame({"a": distorted(PHASES)["a"], "b": spikes(PHASES)["b"]})


def error(found, truth=PHASES):
    """In radians, apart from a constant shift."""
    return (found - truth).std()


def test_the_default_suits_the_method_to_the_signal():
    extractor = PhaseExtractor()
    found = extractor.fit_transform(SIGNALS)
    assert extractor.methods_.tolist() == ["hilbert", "peaks"]
    assert found.index.equals(SIGNALS.index)
    assert error(found).max() < 0.08
    assert found.iloc[[0, -1]].isna().all(axis=None)
    assert found.iloc[150:-150].notna().all(axis=None)


def test_the_protophase_is_the_angle_of_scipys_analytic_signal():
    found = PhaseExtractor("hilbert", band=None, correct=False).fit_transform(SIGNALS[["a"]])["a"]
    expected = np.unwrap(np.angle(signal.hilbert(SIGNALS["a"] - SIGNALS["a"].mean())))
    assert error(found, expected) < 0.01


def test_the_correction_undoes_the_waveform():
    raw, corrected = (
        PhaseExtractor(band=None, correct=each).fit_transform(SIGNALS)["a"] for each in (False, True)
    )
    assert error(corrected, PHASES["a"]) < 0.25 * error(raw, PHASES["a"])


def test_a_band_picks_one_rhythm_out_of_two():
    mixed = pd.DataFrame({"a": np.cos(PHASES["a"]) + 2 * np.cos(30 * PHASES.index)})
    found = PhaseExtractor(band=(0.6, 1.6)).fit_transform(mixed)
    assert error(found["a"], PHASES["a"]) < 0.05
    assert_allclose(PhaseExtractor(band={0: (0.6, 1.6)}, dt=0.02).fit_transform(mixed.to_numpy()), found)
    with pytest.warns(IdentificationWarning, match="runs backwards"):
        PhaseExtractor("hilbert", band=None).fit_transform(mixed + 1.5 * np.cos(PHASES[["a"]]))


@given(scale=st.sampled_from([1e-8, 3.0, 1e8]), offset=st.floats(-1000, 1000))
def test_phases_do_not_depend_on_the_signals_unit(scale, offset):
    found = PhaseExtractor().fit_transform(scale * (SIGNALS + offset))
    assert_allclose(found, PhaseExtractor().fit_transform(SIGNALS), atol=1e-6)


def test_each_run_is_treated_on_its_own():
    parts = [SIGNALS.iloc[:1400], 5 * SIGNALS.iloc[1500:] + 3]
    alone = pd.concat(map(PhaseExtractor().fit(parts).transform, parts))
    assert_allclose(PhaseExtractor().fit_transform(pd.concat(parts)), alone)
    assert_allclose(pd.concat(PhaseExtractor().fit_transform(parts)), alone)


def test_uneven_samples_keep_their_times():
    kept = np.random.default_rng(0).random(len(PHASES)) < 0.6
    found = PhaseExtractor().fit_transform(SIGNALS.loc[kept, ["a"]])
    assert error(found["a"], PHASES["a"]) < 0.06


@pytest.mark.parametrize("shape", ["events", "inverted", "with a second wave"])
def test_markers_are_found_in(shape):
    phase = PHASES[["b"]]
    marked = {
        "events": (phase // (2 * np.pi)).diff().fillna(0),
        "inverted": -spikes(phase),
        "with a second wave": spikes(phase) + 0.4 * spikes(phase - 2) + 0.2 * np.sin(phase / 9),
    }[shape]
    assert error(PhaseExtractor("peaks").fit_transform(marked), phase).item() < 0.09


def test_a_missed_beat_is_left_out_and_still_counted():
    marked = SIGNALS[["b"]].copy()
    is_lost = np.abs(PHASES["b"] - 2 * np.pi * 30) < 2
    marked[is_lost] = 0
    found = PhaseExtractor().fit_transform(marked)["b"]
    assert found[is_lost].isna().all()
    assert error(found, PHASES["b"]) < 0.08


def test_a_pause_in_the_oscillation_is_left_out():
    amplitude = np.minimum(np.abs(PHASES.index - 30) / 2, 1)
    found = PhaseExtractor("hilbert").fit_transform(np.cos(PHASES[["a"]]).mul(amplitude, axis=0))["a"]
    assert found.loc[29.7:30.3].isna().all()
    assert found.loc[5:29].notna().all()


def test_too_few_cycles_give_no_phase():
    with pytest.warns(IdentificationWarning, match="five clear cycles"):
        assert PhaseExtractor().fit_transform(SIGNALS.iloc[:70]).isna().all(axis=None)


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"band": (0.1, 0.2)}, SIGNALS.to_numpy(), "only numbered"),
        ({"band": (0.1, 0.2)}, SIGNALS.reset_index(drop=True), "only numbered"),
        ({"band": (1, 30)}, SIGNALS, "half the sampling rate"),
        ({"band": (2, 1)}, SIGNALS, "low < high"),
        ({"band": "alpha"}, SIGNALS, "low < high"),
        ({"band": {"c": (1, 2)}}, SIGNALS, "not among the columns"),
        ({"method": {"a": "wavelet"}}, SIGNALS, "method must be"),
        ({}, SIGNALS.reset_index(), "clock"),
    ],
)
def test_bad_settings_are_named(options, X, message):
    with pytest.raises(ValueError, match=message):
        PhaseExtractor(**options).fit(X)

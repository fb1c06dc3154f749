"""The extractor's own choices: bands, leaks and an average reference."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal
from sklearn.pipeline import make_pipeline

from skhocc import IdentificationWarning, PhaseNetworkEstimator, plot
from skhocc.preprocessing import PhaseExtractor
from tests.phase.systems import FREQUENCIES, driven, sine

pytestmark = pytest.mark.filterwarnings("error::skhocc.IdentificationWarning")

PHASE = driven((1,), 10_000, noise=0.3)
RNG = np.random.default_rng(0)


def error(found, truth):
    """The spread of the difference, in radians, which a lost cycle does not change."""
    return np.sqrt(-2 * np.log(np.abs(np.nanmean(np.exp(1j * np.asarray(found - truth)), axis=0))))


@pytest.mark.parametrize(
    "dirt",
    [
        1.5 * RNG.standard_normal(PHASE.shape),
        0.1 * RNG.standard_normal(PHASE.shape).cumsum(axis=0) + 0.3 * RNG.standard_normal(PHASE.shape),
        0.6 * np.cos(31 * PHASE.index.to_numpy()[:, None]),
        1.3 * np.cos(2 * PHASE + 1),
    ],
    ids=["white noise", "a wandering baseline", "a faster rhythm", "a louder overtone"],
)
def test_the_rhythm_is_found_under(dirt):
    extractor = PhaseExtractor()
    found = extractor.fit_transform(signals := np.cos(PHASE) + dirt)
    assert_allclose(extractor.frequencies_, 1, rtol=0.02)
    assert error(found, PHASE) < 0.4
    assert found.notna().to_numpy().mean() > 0.9
    assert_allclose(PhaseExtractor(band=extractor.band_).fit_transform(signals), found)


def test_a_rhythm_that_speeds_up_stays_in_its_band():
    phase = pd.DataFrame({"a": np.cumsum(np.linspace(0.05, 0.25, 10_000))})
    assert error(PhaseExtractor().fit_transform(np.cos(phase)), phase) < 0.05


def test_a_band_carries_over_to_another_sampling_step():
    signals = np.cos(PHASE) + 0.5 * RNG.standard_normal(PHASE.shape)
    extractor = pickle.loads(pickle.dumps(PhaseExtractor().fit(signals)))
    assert error(extractor.transform(signals.iloc[::3]), PHASE.iloc[::3]) < 0.25


@pytest.mark.parametrize("memory", [0, 0.95])
def test_noise_is_said_to_have_no_rhythm(memory):
    with pytest.warns(IdentificationWarning, match="no rhythm"):
        PhaseExtractor().fit_transform(
            signal.lfilter([1], [1, -memory], RNG.standard_normal((5000, 1)), axis=0)
        )


def sources(frequencies, seed):
    """b drives a, and every amplitude wanders."""
    phases = driven(frequencies, 12_000, sine(0.25), noise=0.25, seed=seed)
    noise = np.random.default_rng(seed + 100).standard_normal(phases.shape)
    return np.cos(phases) * (1 + 0.02 * signal.lfilter([1], [1, -0.98], noise, axis=0))


def links(signals, **settings):
    edges = make_pipeline(PhaseExtractor(**settings), PhaseNetworkEstimator(1)).fit(signals)[-1].edges(0.01)
    return (edges.source + edges.target)[edges.significant].tolist()


def test_leaks_are_measured_and_make_no_links():
    mixing = np.eye(4) + np.random.default_rng(1).uniform(0.05, 0.2, (4, 4)) * ~np.eye(4, dtype=bool)
    clean, units = sources(FREQUENCIES, 0), np.array([1, 10, 1e-3, 1])
    signals = clean.dot(mixing.T).set_axis(clean.columns, axis=1) * units + 5
    extractor = PhaseExtractor().fit(signals)
    left = (np.eye(4) - extractor.crosstalk_) @ (units[:, None] * mixing)
    assert_allclose(left / np.diag(left)[:, None], np.eye(4), atol=0.04)
    assert len(links(signals, crosstalk=None)) > 5
    assert links(signals) == links(signals, crosstalk=extractor.crosstalk_) == ["ba"]
    signals.iloc[3000:3500, 2], signals.iloc[7000, 1] = np.nan, -999
    assert links(signals) == ["ba"]


def test_an_average_reference_makes_no_links():
    clean = sources((*FREQUENCIES, 0.7, 1.25), 1)
    signals = clean.sub(clean.mean(axis=1), axis=0)
    assert PhaseExtractor().fit(signals).average_reference_
    assert len(links(signals, crosstalk=None)) > 10
    assert links(signals) == ["ba"]


def test_channels_without_leaks_are_left_alone():
    extractor = PhaseExtractor().fit(sources(FREQUENCIES, 2))
    assert not extractor.crosstalk_.any()
    assert not extractor.average_reference_


@pytest.mark.parametrize("crosstalk", [np.eye(4), np.zeros((2, 2)), "none"])
def test_a_malformed_crosstalk_is_named(crosstalk):
    with pytest.raises(ValueError, match="crosstalk must be"):
        PhaseExtractor(crosstalk=crosstalk).fit(sources(FREQUENCIES, 0))


def test_the_plot_shows_the_band_the_rhythm_and_the_phase():
    plt.switch_backend("agg")
    extractor = PhaseExtractor().fit(signals := np.cos(PHASE))
    left, right = plot.rhythm(make_pipeline(extractor), signals, "a")
    band = left.patches[0].get_bbox().intervalx
    assert_allclose(band, extractor.band_["a"])
    assert band[0] < left.lines[1].get_xdata()[0] < band[1]
    phase = left.figure.axes[-1].lines[0].get_ydata()
    assert np.nanmax(np.abs(np.cos(phase) - right.lines[0].get_ydata())) < 0.3
    plt.close("all")

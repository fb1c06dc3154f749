"""Each kind of dirt, through each estimator and each way of passing the rows."""

import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

from skhocc import HOCCRegressor, NoiseStructureEstimator, PhaseNetworkEstimator, RegimeSegmenter
from skhocc._runs import cells
from skhocc.basis import FunctionBasis, NetworkBasis, PolynomialBasis
from skhocc.datasets import make_oscillators, make_rewired_network
from skhocc.preprocessing import PhaseExtractor, velocities
from tests.dirty import damage
from tests.dirty.damage import BASELINES, CELLS, DT, LINKS, assert_right, hocc, ring
from tests.likelihood.systems import PREDATORS, assert_recovers, blurred, predators
from tests.systems import autoregression, double_well, drift_error, lorenz, relative

pytestmark = pytest.mark.filterwarnings("error::skhocc.IdentificationWarning", "error::RuntimeWarning")


def in_chunks(X, size=2500):
    model = hocc()
    for start in range(0, len(X), size):
        model.partial_fit(X.iloc[start : start + size])
    return model


WAYS = {
    "pipeline": lambda X: make_pipeline(PolynomialBasis(1), HOCCRegressor()).fit(X, velocities(X))[-1],
    "chunks": in_chunks,
    "dask": lambda X: hocc().fit(dd.from_pandas(X, npartitions=3)),
}


@pytest.mark.parametrize("spoil", CELLS + BASELINES)
def test_the_drift_its_links_and_the_noise_are_right(spoil):
    X = spoil(ring())
    before, noise = X.copy(), NoiseStructureEstimator(drift=hocc()).fit(X)
    assert_right(noise.drift_)
    assert noise.drift_.adjacency_[LINKS].all()
    assert noise.drift_.edges(0.001).significant.sum() == LINKS.sum()
    assert_allclose(noise.intercept_, 1, atol=0.06)
    pd.testing.assert_frame_equal(X, before)


@pytest.mark.filterwarnings("ignore::skhocc.IdentificationWarning")
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "spoil", [damage.missing, damage.filled, damage.spiky, damage.trending, damage.cycling]
)
def test_every_way_of_passing_the_rows_is_served(spoil, way):
    assert_right(WAYS[way](spoil(ring())))


@pytest.mark.parametrize("way", WAYS)
def test_every_way_lists_the_same_cells(way):
    X = damage.spiky(ring(), share=0.0005)
    listed = WAYS[way](X).outliers_
    assert_array_equal(listed.row, np.nonzero((ring() != X).to_numpy())[0])
    assert_array_equal(listed.time, X.index[listed.row])
    assert_array_equal(listed.value, X.to_numpy()[ring() != X])


def test_a_pipeline_without_the_states_loses_the_rows_of_spikes():
    basis, clean = FunctionBasis([np.tanh]), ring()
    fits = [
        make_pipeline(basis, HOCCRegressor(lag=0)).fit(X, velocities(X))[-1]
        for X in (clean, damage.spiky(clean, share=0.001))
    ]
    assert relative(fits[1].coef_, fits[0].coef_) < 0.05


@pytest.mark.parametrize("spoil", [damage.missing, damage.slower])
def test_shared_and_measurement_noise_make_no_links_across_bridges(spoil):
    X = ring(100_000, shared=0.7)
    noise = NoiseStructureEstimator(drift=hocc(), structure="full").fit(spoil(X))
    assert_right(noise.drift_, 0.05)
    assert_allclose(noise.intercept_, [1] * 4 + [0.7] * 6, atol=0.05)
    noisy = hocc().fit(spoil(blurred(X, 0.2)))
    assert_right(noisy, 0.08)
    assert_allclose(noisy.measurement_noise_, 0.04, rtol=0.2)


def test_a_nonlinear_drift_loses_little_to_dirt():
    system = double_well(random_state=0)
    X = system.X.assign(other=double_well(random_state=1).X.to_numpy())
    clean, dirty = (hocc(3).fit(each) for each in (X, damage.missing(damage.spiky(X))))
    assert relative(dirty.predict(X)[:, 0], clean.predict(X)[:, 0]) < 0.02


def test_bridges_that_would_bias_a_precise_fit_are_not_taken():
    system = lorenz(30_000, dt=0.04, random_state=0)
    clean, gappy = (hocc(2).fit(X) for X in (system.X, damage.missing(system.X, share=0.08)))
    assert drift_error(gappy, system) < 2 * drift_error(clean, system)


def test_a_state_that_forgets_is_not_bridged():
    X = damage.missing(autoregression(0.3, 0.4, 3, 30_000), share=0.05)
    model = hocc(method="correlations").fit(X)
    assert_allclose(model.coef_, 0.4 * np.eye(3, k=-1) - 0.7 * np.eye(3), atol=0.03)
    with pytest.raises(ValueError, match=r"'x1' is missing in 67% .* moves too much"):
        hocc(method="correlations").fit(damage.slower(autoregression(0.3, 0.4, 3, 3000)))


def test_the_likelihood_takes_columns_that_are_never_seen_together():
    X = blurred(predators(), 0.03).mask((np.arange(200)[:, None] + [0, 1]) % 2 == 0)
    assert_recovers(hocc(2, sparse=True).fit(X), PREDATORS)


@pytest.mark.parametrize(("n_rows", "quantum"), [(20_000, 1.5), (4000, 1.2)])
def test_intervals_cover_under_coarse_rounding(n_rows, quantum, recwarn):
    fits = [hocc().fit(((ring(n_rows, seed) + 0.3) / quantum).round() * quantum) for seed in range(6)]
    assert np.mean([np.abs(each.coef_ - damage.RATES) < 2 * each.coef_stderr_ for each in fits]) > 0.87
    assert not any(len(each.outliers_) for each in fits)


def test_tracks_of_five_frames_give_the_noise_under_localisation_error():
    tracks = blurred(ring(30_000), 0.1).to_numpy().reshape(-1, 5, 4)
    assert_allclose(NoiseStructureEstimator(drift=hocc(dt=DT)).fit(tracks).intercept_, 1, atol=0.1)


def test_chunks_revise_a_lag_that_the_first_could_not_show():
    X = blurred(ring(60_000), 0.04)
    assert hocc().fit(X.iloc[:600]).lag_ == 0
    assert_right(in_chunks(X, 600), 0.045)


def test_sums_that_later_chunks_show_to_be_biased_are_dropped():
    model, X = hocc().fit(ring(2000)), blurred(ring(30_000), 0.2).set_axis(ring(30_000).index + 100)
    assert_right(model.partial_fit(X))
    assert "the first 2,000 were dropped" in model.summary().facts["Rows"]


def test_memory_does_not_grow_with_dirty_rows(monkeypatch):
    monkeypatch.setattr(cells, "MOST_HELD_BYTES", 1 << 16)
    peaks = []
    for n_rows in 400_000, 1_600_000:
        X = damage.missing(ring.__wrapped__(n_rows).iloc[:, :2], share=0.02).to_numpy()
        tracemalloc.start()
        hocc(lag=0, baseline=None).fit(X)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


def test_phases_with_holes_and_spikes():
    phases = make_oscillators(3, 60_000, random_state=0).X % (2 * np.pi)
    dirty = damage.missing((phases + 2 * damage.chosen(phases, 0.002, 1)) % (2 * np.pi), share=0.1)
    clean, model = (PhaseNetworkEstimator().fit(X) for X in (phases, dirty))
    assert relative(model.edges().strength, clean.edges().strength) < 0.06
    assert len(model.outliers_) > 250


def test_trials_may_have_their_own_frequencies():
    rng, trials = np.random.default_rng(0), []
    for detuning in rng.normal(0, 0.5, 40):
        steps = 0.05 * (2 + np.array([0, detuning])) + rng.normal(0, 0.12, (1500, 2))
        trials.append(np.cumsum(steps, axis=0) + rng.uniform(0, 6, 2))
    model = PhaseNetworkEstimator(dt=0.05, baseline={"window": 1500}).fit(trials)
    assert np.all(np.abs(model.frequencies_ - 2) < 3 * model.frequencies_stderr_)
    assert not model.edges().significant.any()


@pytest.mark.parametrize(
    "drop", [damage.missing, lambda X: X[~damage.chosen(X, 0.03)[:, 0]]], ids=["cells", "rows"]
)
def test_the_extractor_bridges_gaps_that_are_short_against_a_cycle(drop):
    phases = np.cumsum(np.random.default_rng(0).normal([0.05, 0.08], 0.01, (8000, 2)), axis=0)
    X = drop(pd.DataFrame(np.cos(phases), np.arange(8000) / 50))
    X.loc[60:63] = np.nan
    found = PhaseExtractor(correct=False).fit_transform(X)
    assert found.loc[60:63].isna().all(axis=None)
    assert found.notna().mean(axis=None) > 0.85
    assert np.nanmax(np.abs(np.sin((found - phases[np.rint(X.index * 50).astype(int)]) / 2))) < 0.1


def test_dirt_neither_hides_a_change_nor_makes_one():
    X = make_rewired_network(lengths=(30_000, 20_000), random_state=0).X
    segmenter = RegimeSegmenter(HOCCRegressor(NetworkBasis())).fit(damage.missing(damage.spiky(X), share=0.1))
    assert_allclose(segmenter.change_points_, [30_000], atol=1000)
    assert len(segmenter.outliers_) == pytest.approx(
        sum(len(each.outliers_) for each in segmenter.estimators_), rel=0.02
    )


@pytest.mark.parametrize("fill", [-999, -32768, None])
@pytest.mark.parametrize("way", ["chunks", "dask"])
def test_a_sensor_that_is_dead_for_a_whole_piece_is_known_from_the_others(way, fill):
    X = ring().copy()
    X.iloc[6000:14_000, 1] = fill or X.iloc[5999, 1]
    assert_right(model := WAYS[way](X))
    assert len(model.outliers_) == 8000


def test_spikes_beside_dropped_rows_are_found():
    X = damage.spiky(ring(), share=0.003)[~damage.chosen(ring(), 0.2, 1)[:, 0]]
    assert set(hocc().fit(X).outliers_.time) >= set(X.index[(ring().loc[X.index] != X).any(axis=1)])


def test_rates_that_leave_empty_rows_are_bridged():
    assert_right(hocc().fit(ring().mask(np.arange(20_000)[:, None] % [2, 3, 2, 3] > 0)))


def test_chunks_wait_for_a_sensor_that_starts_late():
    assert_right(in_chunks(ring().assign(b=ring().b.iloc[4000:])))


@pytest.mark.parametrize("spoil", [damage.missing, damage.cycling])
def test_a_pipeline_scores_dirty_rows_and_prefers_the_right_drift(spoil):
    X, y = spoil(ring()), velocities(spoil(ring()))
    right, wrong = (
        make_pipeline(PolynomialBasis(1), HOCCRegressor(support=each)).fit(X, y)
        for each in (None, np.eye(4) > 0)
    )
    assert right.score(X, y) > wrong.score(X, y)


def test_a_forecast_starts_from_no_glitch():
    X = ring(3000).copy()
    X.iloc[[5, 900], 0] = -999, 40
    assert np.flatnonzero(hocc().fit(X).forecast(X, 1).isna().any(axis=1)).tolist() == [5, 900]


def test_a_forced_double_well_is_as_precise_as_with_its_force_known():
    rng, x = np.random.default_rng(0), 1.0
    times = np.arange(40_000) * 0.01
    kicks = 0.01 * np.sin(1.5 * times) + rng.normal(0, 0.07, len(times))
    model = hocc(3).fit(pd.DataFrame([x := x + 0.01 * (x - x**3) + each for each in kicks], times))
    assert_allclose(model.baseline_["periods"], [2 * np.pi / 1.5], rtol=0.005)
    assert np.all(np.abs(model.coef_ - [1, 0, -1]) < 3 * model.coef_stderr_)
    assert model.coef_stderr_.max() < 0.13


def test_the_extractor_passes_over_spikes_that_are_no_rhythm():
    phases = np.cumsum(np.random.default_rng(0).normal([0.05, 0.08], 0.01, (8000, 2)), axis=0)
    clean = pd.DataFrame(np.cos(phases))
    found, expected = (PhaseExtractor().fit_transform(X) for X in (damage.spiky(clean, share=0.003), clean))
    assert np.nanmax(np.abs(found - expected)) < 0.05

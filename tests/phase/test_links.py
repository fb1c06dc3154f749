import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

from skhocc import IdentificationWarning, PhaseNetworkEstimator
from skhocc._model.equation import DriftEquation
from skhocc._model.phase.layout import Layout
from skhocc._model.phase.significance import _Restricted
from skhocc._moments import Blocks, Whitening, sum_moments
from skhocc._runs import read_runs
from skhocc.preprocessing import PhaseExtractor
from tests.phase.systems import FREQUENCIES, SETTINGS, driven, extracted, sine


def p_values(phases):
    return PhaseNetworkEstimator().fit(phases).edges().set_index(["source", "target"])["p_value"]


def test_scores_are_partial_correlators_times_the_residuals_without_the_source():
    X = driven((1, 1.3), 401, sine(0.6))
    runs, layout = read_runs(X), Layout(1, np.zeros((2, 2), bool))
    equation = DriftEquation(Whitening.unchanged(layout.design(runs.names, [0])), (0,), runs.dt)
    moments = sum_moments(runs, equation, Blocks(np.arange(0, 400, 100), 100))
    a, b = X.to_numpy()[:-1].T
    kept = np.column_stack([np.ones(400), np.sin(a), np.cos(a)])
    others = np.column_stack([np.diff(X["a"]) / runs.dt, np.sin(b - a), np.cos(b - a)])
    rest = others - kept @ np.linalg.lstsq(kept, others)[0]
    expected = (rest[:, :1] * rest[:, 1:]).reshape(4, 100, 2).sum(axis=1)
    assert_allclose(_Restricted(moments, np.arange(5)).scores(np.array([3, 4])), expected, rtol=1e-6)


@pytest.mark.filterwarnings("ignore::skhocc.IdentificationWarning")
@pytest.mark.parametrize("setting", SETTINGS)
def test_thirty_cycles_of_signals_give_few_false_links_and_find_the_true_one(setting):
    pull = sine(0.06 * 2 * np.pi)
    phases = (extracted(driven(FREQUENCIES, 1500, pull, seed=seed), setting, seed=seed) for seed in range(10))
    rejected = pd.concat(map(p_values, phases), axis=1) < 0.05
    assert rejected.loc["b", "a"].mean() >= 0.7
    assert rejected.drop(("b", "a")).to_numpy().mean() <= 0.08


def test_a_strong_link_between_marker_phases_has_no_echo():
    phases = (driven((1, 1.17), 15_000, sine(0.63), noise=0.3, seed=seed) for seed in range(4))
    found = pd.concat([p_values(extracted(each, "markers")) for each in phases], axis=1)
    assert found.loc["b", "a"].max() < 1e-6
    assert np.sum(found.loc["a", "b"] < 0.05) <= 1


@pytest.mark.parametrize(
    ("frequencies", "pull"),
    [((1, 1.05, 1.7), sine(2.0)), ((1, 0.51, 1.7), lambda b, a: 2 * np.sin(2 * b - a))],
    ids=["1:1", "2:1"],
)
def test_a_locked_pair_is_reported_as_such_and_never_as_a_link(frequencies, pull):
    with pytest.warns(IdentificationWarning, match="locked: 'a & b'"):
        model = PhaseNetworkEstimator().fit(driven(frequencies, 10_000, pull, noise=0.2))
    locked = model.edges().query("locked")
    assert locked[["source", "target"]].to_numpy().tolist() == [["a", "b"], ["b", "a"]]
    assert locked[["strength", "p_value"]].isna().all(axis=None)
    assert not model.adjacency_.any()
    assert np.isnan(model.frequencies_).tolist() == [True, True, False]
    with pytest.warns(IdentificationWarning, match="locked"):
        model.coupling_function("b", "a")


@pytest.mark.parametrize("band", [None, {"RSP": (0.1, 0.5)}])
def test_breathing_drives_the_heart(data, band):
    signals = pd.read_csv(data / "heart_and_breath.csv")[["ECG", "RSP"]]
    signals.index = pd.to_timedelta(10 * signals.index, unit="ms")
    network = make_pipeline(PhaseExtractor(band=band), PhaseNetworkEstimator()).fit(signals)[-1]
    edges = network.edges().set_index("source")
    assert edges["significant"].to_dict() == {"ECG": False, "RSP": True}
    assert edges.loc["RSP", "strength"] > max(0.25, 3 * edges.loc["ECG", "strength"])
    assert_allclose(network.frequencies_ / (2 * np.pi), [1.44, 0.27], rtol=0.03)

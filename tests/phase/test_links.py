import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from statsmodels.stats import multivariate

from skhocc import IdentificationWarning, PhaseNetworkEstimator
from skhocc._model.equation import DriftEquation
from skhocc._model.phase.layout import Layout
from skhocc._model.phase.significance import SourceTests
from skhocc._model.phase.solver import solve
from skhocc._moments import Blocks, Whitening
from skhocc._runs import read_runs
from skhocc.preprocessing import PhaseExtractor
from tests.phase.systems import FREQUENCIES, SETTINGS, driven, extracted, sine


def p_values(phases):
    return PhaseNetworkEstimator().fit(phases).edges().set_index(["source", "target"])["p_value"]


def test_an_absent_source_is_tested_by_its_partial_correlators_times_the_residuals():
    X = driven((1, 1.3), 2001, sine(0.1))
    runs, layout = read_runs(X), Layout(1, np.zeros((2, 2), bool))
    equation = DriftEquation(Whitening.unchanged(layout.design(runs.names)), (0, 1), runs.dt)
    solved = solve(runs, layout, equation, Blocks(np.arange(0, 2000, 100), 100))
    found = SourceTests(solved, layout, np.ones((2, 2)), np.inf).around(
        layout.pairwise, ~np.eye(2, dtype=bool)
    )
    a, b = X.to_numpy()[:-1].T
    kept = np.column_stack([np.ones(2000), np.sin(a), np.cos(a)])
    others = np.column_stack([np.diff(X["a"]) / runs.dt, np.sin(b - a), np.cos(b - a)])
    rest = others - kept @ np.linalg.lstsq(kept, others)[0]
    scores = (rest[:, :1] * rest[:, 1:]).reshape(20, 100, 2).sum(axis=1)
    assert_allclose(found[0, 1], multivariate.test_mvmean(scores).pvalue, rtol=1e-5)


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
def test_a_locked_pair_is_reported_as_such_and_tested_if_its_terms_allow(frequencies, pull):
    with pytest.warns(IdentificationWarning, match="locked: 'a & b'"):
        model = PhaseNetworkEstimator().fit(driven(frequencies, 10_000, pull, noise=0.2))
    locked = model.edges().query("locked")
    assert locked[["source", "target"]].to_numpy().tolist() == [["a", "b"], ["b", "a"]]
    assert np.argwhere(model.adjacency_).tolist() == [[0, 1]] * (frequencies[1] > 1)
    assert locked["p_value"].isna().all() == (frequencies[1] < 1)
    assert np.isnan(model.frequencies_).tolist() == [True, True, False]
    with pytest.warns(IdentificationWarning, match="locked"):
        model.coupling_function("b", "a")


@pytest.mark.parametrize("band", ["auto", None, {"RSP": (0.1, 0.5)}])
def test_breathing_drives_the_heart(data, band):
    signals = pd.read_csv(data / "heart_and_breath.csv")[["ECG", "RSP"]]
    signals.index = pd.to_timedelta(10 * signals.index, unit="ms")
    network = make_pipeline(PhaseExtractor(band=band), PhaseNetworkEstimator()).fit(signals)[-1]
    edges = network.edges().set_index("source")
    assert edges["significant"].to_dict() == {"ECG": False, "RSP": True}
    assert edges.loc["RSP", "strength"] > max(0.25, 3 * edges.loc["ECG", "strength"])
    assert_allclose(network.frequencies_ / (2 * np.pi), [1.44, 0.27], rtol=0.03)


def test_a_heartbeat_in_the_breathing_channel_is_no_link(data):
    signals = pd.read_csv(data / "heart_and_breath_8min.csv.gz", index_col="time")
    edges = make_pipeline(PhaseExtractor(), PhaseNetworkEstimator()).fit(signals)[-1].edges()
    assert edges.set_index("source")["significant"].to_dict() == {"ECG": False, "RSP": True}


@pytest.mark.filterwarnings("ignore::skhocc.IdentificationWarning")
def test_free_oscillators_that_stay_together_by_chance_are_seldom_linked():
    found = pd.concat([p_values(driven((1, 1), 3000, noise=0.1, seed=seed)) for seed in range(30)])
    assert np.mean(found < 0.05) < 0.1

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

from skhocc import HOCCRegressor, IdentificationWarning, PhaseNetworkEstimator, RegimeSegmenter
from skhocc.basis import NetworkBasis, PolynomialBasis
from skhocc.preprocessing import velocities
from tests.systems import autoregression, network

LINEAR = HOCCRegressor(PolynomialBasis(1))


def switching(weights, lengths, seed=0, noise=1.0, blur=0.0):
    """du = (-u + weight v) dt + dW and dv = -v dt + dW, in steps of 0.1."""
    rng, weight = np.random.default_rng(seed), np.repeat(weights, lengths)
    kicks = np.sqrt(0.1) * rng.standard_normal((len(weight), 2)) * np.reshape(noise, (-1, 1))
    rows, u, v = [], 0.0, 0.0
    for w, (first, second) in zip(weight.tolist(), kicks.tolist(), strict=True):
        rows.append((u, v))
        u, v = u + 0.1 * (w * v - u) + first, v - 0.1 * v + second
    index = pd.date_range("2024", periods=len(rows), freq="100ms")
    return pd.DataFrame(rows + blur * rng.standard_normal((len(rows), 2)), index, ["u", "v"])


def test_changes_are_located_in_rows_and_in_time_and_the_link_is_named():
    X = switching([0, 1, -1], [8000, 12_000, 6000])
    model = RegimeSegmenter(LINEAR).fit(X)
    changes = model.changes_
    assert np.abs(model.change_points_ - [8000, 20_000]).max() < 300
    assert changes.time.tolist() == X.index[model.change_points_].tolist()
    assert [each.coef_[0, 1] for each in model.estimators_] == pytest.approx([0, 1, -1], abs=0.3)
    assert model.changed_edges()[["row", "source", "target"]].to_numpy().tolist() == [
        [row, "v", "u"] for row in changes.row
    ]
    assert model.edges().query("source == 'v'").significant.tolist() == [False, True, True]


def test_the_intervals_hold_the_true_change():
    changes = pd.concat(
        RegimeSegmenter(LINEAR, n_changes=1).fit(switching([0, 1], [3000, 5000], seed)).changes_
        for seed in range(30)
    )
    assert np.mean((changes.row_lower <= 3000) & (changes.row_upper >= 3000)) >= 0.86
    assert (changes.row_upper - changes.row_lower).median() < 600


def test_a_short_episode_is_found_although_the_ends_agree():
    found = RegimeSegmenter(LINEAR).fit(switching([0, 1.5, 0], [14_000, 2000, 14_000])).change_points_
    assert np.abs(found - [14_000, 16_000]).max() < 300


@pytest.mark.parametrize(
    "settings",
    [{}, {"blur": 0.3}, {"noise": np.repeat([1, 3, 0.5], [3000, 4000, 3000])}],
    ids=["clean", "measured", "louder"],
)
def test_fixed_equations_give_no_change(settings):
    assert (
        sum(
            len(RegimeSegmenter(LINEAR).fit(switching([1], [10_000], seed, **settings)).change_points_)
            for seed in range(10)
        )
        <= 1
    )


def test_coloured_noise_in_a_nonlinear_network_gives_no_change():
    model = RegimeSegmenter(HOCCRegressor(NetworkBasis())).fit(
        network(10, 100_000, noise_memory=0.03, random_state=0).X
    )
    assert (len(model.change_points_), len(model.estimators_), len(model.changed_edges())) == (0, 1, 0)


def test_a_change_is_found_under_measurement_noise_across_gaps_and_in_any_unit():
    X = switching([0, 1], [9000, 11_000], blur=0.3) * [1e-6, 1e5] + [0, 1e7]
    X.iloc[4000:4500] = np.nan
    model = RegimeSegmenter(LINEAR).fit(X)
    assert model.change_points_ == pytest.approx([9000], abs=400)
    assert all(each.lag_ >= 1 for each in model.estimators_)


def test_it_ends_a_pipeline():
    X = switching([0, 1], [5000, 5000])
    model = make_pipeline(PolynomialBasis(1), RegimeSegmenter(HOCCRegressor())).fit(X, velocities(X))[-1]
    assert model.change_points_ == pytest.approx([5000], abs=300)
    assert list(model.estimators_[1].node_names_) == ["u", "v"]


def test_a_coupling_that_switches_on_between_oscillators_is_named():
    rng, phases = np.random.default_rng(0), np.zeros((30_000, 2))
    for row in range(1, len(phases)):
        a, b = phases[row - 1]
        phases[row] = (
            phases[row - 1]
            + 0.05 * np.array([1.0, 2.3 + 0.4 * (row > 18_000) * np.sin(a - b)])
            + 0.07 * rng.standard_normal(2)
        )
    model = RegimeSegmenter(PhaseNetworkEstimator(order=2, dt=0.05)).fit(
        pd.DataFrame(phases % (2 * np.pi), columns=["a", "b"])
    )
    assert model.change_points_ == pytest.approx([18_000], abs=300)
    assert model.changed_edges()[["source", "target"]].to_numpy().tolist() == [["a", "b"]]


def test_too_few_rows_say_so():
    with pytest.warns(IdentificationWarning, match="too few to look for changes"):
        RegimeSegmenter(LINEAR).fit(switching([1], [40]))
    with pytest.raises(ValueError, match="room for only"):
        RegimeSegmenter(LINEAR, n_changes=40).fit(switching([1], [1000]))


@pytest.mark.parametrize("seed", range(4))
def test_a_change_of_damping_is_not_taken_for_coloured_noise(seed):
    parts = [autoregression(own, 0, 1, 10_000, 2 * seed + part) for part, own in enumerate([0.95, 0.7])]
    segmenter = RegimeSegmenter(HOCCRegressor(PolynomialBasis(1))).fit(np.vstack(parts))
    assert segmenter.change_points_ == pytest.approx([10_000], abs=150)

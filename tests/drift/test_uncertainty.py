import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.pipeline import make_pipeline

from skhocc import HOCCRegressor, IdentificationWarning
from skhocc._inference import Estimate
from skhocc.basis import NetworkBasis, PolynomialBasis
from skhocc.datasets import make_double_well
from skhocc.preprocessing import velocities
from tests.systems import ROTATION, double_well, linear, lorenz, network

NOISES = [{}, {"measurement_noise": 0.05}, {"noise_memory": 0.03}]


@pytest.mark.filterwarnings("ignore::skhocc.IdentificationWarning")
@pytest.mark.parametrize("noise", NOISES)
def test_intervals_cover_the_truth(noise):
    covered = []
    for seed in range(100):
        table = (
            HOCCRegressor(PolynomialBasis(3))
            .fit(make_double_well(30_000, random_state=seed, **noise).X)
            .coefficients()
        )
        covered.append((table.lower <= [0, 1, 0, -1]) & (table.upper >= [0, 1, 0, -1]))
    assert 0.87 <= np.mean(covered) <= 0.99


@pytest.mark.filterwarnings("ignore::skhocc.IdentificationWarning")
def test_a_hundred_rows_give_wide_intervals_that_still_cover():
    tables = pd.concat(
        HOCCRegressor(PolynomialBasis(1)).fit(linear(100, seed, dt=0.3)).coefficients() for seed in range(60)
    )
    truth = np.tile(np.column_stack([[0, 0], ROTATION]).ravel(), 60)
    assert np.mean((tables.lower <= truth) & (truth <= tables.upper)) > 0.89
    assert (tables.upper - tables.lower).median() > 0.5


@pytest.mark.filterwarnings("ignore::skhocc.IdentificationWarning")
def test_errors_of_fixed_points_and_eigenvalues_match_their_scatter():
    points = [
        HOCCRegressor(PolynomialBasis(3), lag=0)
        .fit(make_double_well(30_000, random_state=seed).X)
        .fixed_points()
        .iloc[-1]
        for seed in range(40)
    ]
    points = pd.DataFrame(points)
    rates, upper = (np.concatenate(list(points[name])).real for name in ("eigenvalues", "eigenvalues_upper"))
    assert points.x.std() == pytest.approx((points.x_upper - points.x).mean() / 2, rel=0.3)
    assert rates.std() == pytest.approx(np.mean(upper - rates) / 2, rel=0.3)


def test_the_lorenz_system_has_its_three_unstable_fixed_points():
    points = (
        HOCCRegressor(PolynomialBasis(2), sparse=True).fit(lorenz(dt=0.02, random_state=0).X).fixed_points()
    )
    wing = np.sqrt(72)
    assert_allclose(points[["x", "y", "z"]], [[-wing, -wing, 27], [0, 0, 0], [wing, wing, 27]], atol=0.1)
    assert_allclose(points.eigenvalues[1], [11.828, -8 / 3, -22.828], rtol=0.02)
    assert points.period[0] == pytest.approx(2 * np.pi / 10.1945, rel=0.01)
    assert not points.stable.any()


def test_a_fixed_point_follows_the_input():
    model = HOCCRegressor(PolynomialBasis(1), inputs="v").fit(linear())
    expected = -(model.intercept_[0] + 2 * model.coef_[0, 1]) / model.coef_[0, 0]
    assert model.fixed_points(inputs={"v": 0.5}).u[0] == pytest.approx(
        expected + 1.5 * model.coef_[0, 1] / model.coef_[0, 0]
    )


def test_the_error_of_a_prediction_follows_from_the_covariance():
    X = double_well(random_state=0).X
    model, probe = HOCCRegressor(PolynomialBasis(3)).fit(X), X.iloc[:5]
    terms, covariance = np.vander(probe.x, 4, increasing=True), model.coef_covariance("x")
    assert_allclose(
        model.predict(probe, return_std=True)[1][:, 0] ** 2, np.diag(terms @ covariance @ terms.T)
    )
    assert_allclose(np.sqrt(np.diag(covariance)), [*model.intercept_stderr_, *model.coef_stderr_[0]])


def test_the_joint_test_is_hotellings():
    draws = np.random.default_rng(0).normal(0.2, 1, (30, 4))
    mean, influence = draws.mean(axis=0), (draws - draws.mean(axis=0)) / np.sqrt(30 * 29)
    squared = 30 * mean @ np.linalg.solve(np.cov(draws.T), mean)
    assert Estimate(mean, influence, influence[:0], 29).joint_p_value() == pytest.approx(
        stats.f.sf(squared * 26 / (29 * 4), 4, 26)
    )


@pytest.mark.parametrize("noise", NOISES)
def test_links_are_found_with_few_false(noise):
    system = network(20, random_state=0, **noise)
    found = HOCCRegressor(NetworkBasis(3)).fit(system.X).adjacency_
    assert found[system.links].mean() >= 0.97
    assert np.mean(~system.links[found]) <= 0.1


def test_edges_test_all_terms_of_a_source_and_feed_networkx():
    model = HOCCRegressor(PolynomialBasis(2)).fit(lorenz(random_state=0).X)
    edges = model.edges()
    graph = nx.from_pandas_edgelist(edges[edges.significant], create_using=nx.DiGraph, edge_attr="strength")
    assert len(edges) == 6
    assert set(graph.edges) == {("y", "x"), ("x", "y"), ("z", "y"), ("x", "z"), ("y", "z")}


def test_the_strength_of_a_linear_link_is_its_weight_times_the_spread_of_its_source():
    frame = linear()
    model = HOCCRegressor(PolynomialBasis(1)).fit(frame)
    assert model.edges().strength[0] == pytest.approx(abs(model.coef_[1, 0]) * frame.u.std(), rel=0.05)


def test_the_last_step_of_a_pipeline_sends_the_user_to_nest():
    last = make_pipeline(PolynomialBasis(), HOCCRegressor()).fit(linear(), velocities(linear()))[-1]
    for method in last.edges, last.fixed_points:
        with pytest.raises(ValueError, match="nest"):
            method()


def test_terms_that_cannot_be_told_apart_are_named_not_given_values():
    frame = linear(matrix=np.array([[-1.0, 1, 0], [0, -1, 0], [1, 0, -1]]))
    with pytest.warns(IdentificationWarning, match="unidentified: 'u', 'v', 'total'"):
        model = HOCCRegressor(PolynomialBasis(1), inputs="total").fit(frame.assign(total=frame.u + frame.v))
    assert np.isinf(model.coef_stderr_).tolist() == [[True, True, False, True]] * 3
    assert "? u + ? v" in model.equations()[0]
    assert model.edges().set_index("source").p_value.notna().groupby("source").all().to_dict() == {
        "total": False,
        "u": False,
        "v": False,
        "w": True,
    }


def test_too_few_rows_for_the_basis_leave_all_terms_unidentified():
    with pytest.warns(IdentificationWarning, match="too few"):
        model = HOCCRegressor(PolynomialBasis(3), sparse=True).fit(linear(9))
    assert np.isinf(model.coef_stderr_).all()
    assert np.isinf(model.predict(linear(9), return_std=True)[1]).all()

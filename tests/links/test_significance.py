"""The link test against least squares and known networks: its level, its power, its sign and its groups."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.pipeline import make_pipeline

from skhocc import HOCCRegressor, IdentificationWarning, NoiseStructureEstimator, plot
from skhocc._inference.links import _Inverses, simes
from skhocc.basis import PolynomialBasis
from skhocc.preprocessing import velocities
from tests.links.systems import cyclic, diffusing, hocc, lagged, lagged_weights, links_of, named, table_of
from tests.systems import autoregression

pytestmark = pytest.mark.filterwarnings("ignore::skhocc.IdentificationWarning", "error::RuntimeWarning")

plt.switch_backend("agg")
CHAIN = -np.eye(5) + np.diag([0.8, -0.8, 0.8, -0.8], -1)
LINKS = np.eye(5, k=-1) > 0


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_simes_with_equal_weights_is_the_least_of_benjamini_and_hochbergs_values(p_values):
    joint = simes(np.array(p_values), np.full(len(p_values), 1 / len(p_values)))
    assert joint == pytest.approx(stats.false_discovery_control(p_values).min())


def test_a_links_first_part_is_the_slope_of_a_fit_without_its_other_terms():
    X = autoregression(0.5, 0.3, 2, 400) + 3
    solution = hocc(2, lag=0, dynamics="map").fit(X).model_.solution
    parts = _Inverses(solution).in_turn(1, np.array([[1, 3, 4]]))  # x0, x0^2 and x0 x1
    others = np.column_stack([np.ones(399), X.x1[:-1], X.x1[:-1] ** 2])
    own = X.x0[:-1] - others @ np.linalg.lstsq(others, X.x0[:-1])[0]
    assert abs(parts.value[0, 0]) == pytest.approx(
        abs(own @ np.diff(X.x1)) / np.sqrt(399 * own @ own), rel=0.01
    )


@pytest.mark.parametrize("sparse", [False, True])
def test_links_are_found_where_the_terms_outnumber_the_rows(sparse):
    X, links = cyclic(24, 300)
    model = hocc(2, sparse=sparse).fit(X)
    assert model.coef_.shape == (24, 324)
    assert model.adjacency_[links].all()
    assert model.adjacency_[~links].sum() <= 5
    if sparse:
        assert_allclose(model.coef_[3, list(model.term_names_).index("x2 x4")], 1, atol=0.1)
        assert_array_equal(model.adjacency_, table_of(model.edges(), "strength") > 0)


def test_a_pipeline_is_screened_too():
    X = cyclic(20, 200)[0]
    last = make_pipeline(PolynomialBasis(), HOCCRegressor(sparse=True)).fit(X, velocities(X))[-1]
    assert {"x2 x4", "x1 x2"} <= set(last.coefficients().loc["x3"].index)


@pytest.mark.parametrize("sparse", [False, True])
def test_a_link_may_have_more_terms_than_there_are_blocks(sparse):
    rates = -np.eye(9) + np.eye(9, k=-1)
    model = hocc(3, sparse=sparse, lag=0, rule="trapezoid").fit(diffusing(rates, 1200, 0.25))
    assert model.model_.solution.coef.dof < 70  # a link has 55 terms
    assert model.adjacency_[rates > 0].mean() > 0.85
    assert np.mean(table_of(model.edges(), "p_value")[rates == 0] < 0.05) < 0.13


@pytest.mark.parametrize(("sparse", "offset"), [(False, 0), (True, 0), (True, 6)])
def test_the_level_holds_before_and_after_selection(sparse, offset):
    tables = [
        hocc(2, sparse=sparse).fit(diffusing(CHAIN, 2000, 0.15, seed) + offset).edges() for seed in range(15)
    ]
    p_values = np.array([table_of(each, "p_value")[CHAIN == 0] for each in tables])
    found = np.array([table_of(each, "significant") > 0 for each in tables])
    assert np.mean(p_values < 0.05) < 0.1
    assert found[:, LINKS].mean() > 0.95
    assert found[:, CHAIN == 0].sum() < 0.1 * found.sum()


def test_the_likelihood_tests_the_terms_that_it_dropped():
    X = diffusing(CHAIN[:3, :3], 1000, 0.2) + np.random.default_rng(1).normal(0, 0.25, (1000, 3))
    dense, sparse = (hocc(sparse=each, method="likelihood").fit(X) for each in (False, True))
    assert_array_equal(sparse.adjacency_, LINKS[:3, :3])
    assert dense.edges().p_value.rank().corr(sparse.edges().p_value.rank()) > 0.7


def test_a_map_is_tested_on_as_much_of_its_past_as_acts():
    weights = lagged_weights(6, 4)
    with pytest.warns(IdentificationWarning, match="Earlier rows act too"):
        model = hocc().fit(lagged(weights, 2500))
    edges, links = model.edges(0.01), links_of(weights)
    assert_array_equal(table_of(edges, "significant"), links)
    assert_array_equal(table_of(edges, "delay")[links], np.abs(weights).argmax(axis=0)[links])
    assert_array_equal(table_of(edges, "sign")[links], np.sign(weights.sum(axis=0))[links])
    assert model.coef_.shape == (6, 6)


def test_a_source_that_support_rules_out_has_no_past_either():
    weights = lagged_weights(4, 3)
    edges = hocc(support={"x0": ["x0"]}).fit(lagged(weights, 2000)).edges()
    assert edges.p_value.isna().equals(edges.target == "x0")


@pytest.mark.filterwarnings("error::skhocc.IdentificationWarning")
def test_a_map_without_a_past_is_given_none():
    for seed in range(10):
        assert not hocc().fit(autoregression(0.5, 0.3, 4, 1000, seed)).edges().delay.any()


def test_a_link_has_a_sign_only_if_its_slope_has():
    x = np.random.default_rng(0).standard_normal((4000, 4))
    x[1:, 1:] += np.column_stack([x[:-1, 0] ** 3 / 4, -np.tanh(x[:-1, 0]), x[:-1, 0] ** 2 / 2])
    model = HOCCRegressor(PolynomialBasis(3, interactions=False)).fit(named(x))
    assert model.edges().query("source == 'x0'").sign.tolist() == [1, -1, 0]
    assert list(model.term_names_[3:6]) == ["x3", "x0^2", "x1^2"]
    ax = plot.network(model, alpha=1e-6)
    assert len({each.get_edgecolor()[:3] for each in ax.patches}) == 3
    assert [each.get_text() for each in ax.get_legend().texts] == [
        "promotes",
        "inhibits",
        "depends on the state",
    ]
    assert np.sign(plot.matrix(model, alpha=1e-6).images[0].get_array()[1:3, 0]).tolist() == [1, -1]
    plt.close("all")


def test_a_group_is_tested_whole_where_its_columns_hide_each_other():
    X = diffusing(CHAIN[:3, :3], 3000, 0.1)
    X["twin"] = X.x0 + 0.02 * diffusing(-np.eye(1), 3000, 0.1, seed=1).x0
    model = hocc(inputs=["x0", "twin"], lag=0).fit(X)
    assert not model.edges().query("source in ['x0', 'twin']").significant.any()
    edges = model.edges(0.01, groups={"a": ["x0", "twin"]})
    assert (edges.source + edges.target).tolist() == ["ax1", "ax2", "x1x2", "x2x1"]
    assert (edges.significant.tolist(), edges.sign[0]) == ([True, False, True, False], 1)


def test_groups_of_one_are_the_nodes():
    model = hocc(2).fit(diffusing(CHAIN, 1000, 0.1))
    pd.testing.assert_frame_equal(
        model.edges(groups={each: [each] for each in model.node_names_}), model.edges()
    )


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({"a": ["x0", "x1"], "b": ["x1"]}, "another group"),
        ({"a": []}, "is empty"),
        ({"a": ["q"]}, "groups names 'q'"),
        ({"x2": ["x0", "x1"]}, "name of a column"),
        ([["x0", "x1"]], "must be a dict"),
    ],
)
def test_bad_groups_say_why(groups, message):
    with pytest.raises((ValueError, TypeError), match=message):
        hocc().fit(diffusing(CHAIN, 300, 0.1)).edges(groups=groups)


@pytest.mark.parametrize("dt", [0.05, 0.7])
def test_links_within_a_step_are_the_partial_correlations_of_the_noise(dt):
    precision = np.eye(5) - 0.4 * (LINKS + LINKS.T)
    X = diffusing(-np.eye(5), 6000, dt, intensity=np.linalg.inv(precision))
    noise = NoiseStructureEstimator(drift=hocc(), structure="full").fit(X)
    edges = noise.edges(0.01)
    assert_array_equal(table_of(edges, "significant"), LINKS + LINKS.T)
    assert_allclose(table_of(edges, "strength") * table_of(edges, "sign"), np.eye(5) - precision, atol=0.04)
    assert any("structure='full'" in each for each in noise.drift_.summary().notes)
    assert len(plot.network(noise, alpha=0.01).patches) == 4
    plt.close("all")


def test_the_drifts_links_are_none_of_the_noises():
    models = [
        NoiseStructureEstimator(drift=hocc(), structure="full").fit(diffusing(CHAIN, 1500, 0.4, seed))
        for seed in range(10)
    ]
    assert np.mean([each.edges().p_value < 0.05 for each in models]) < 0.11
    assert not any("shared" in note for each in models for note in each.drift_.summary().notes)
    with pytest.raises(ValueError, match="structure='full'"):
        NoiseStructureEstimator().fit(diffusing(CHAIN, 300, 0.1)).edges()

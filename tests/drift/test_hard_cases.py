"""Data on which a plain fit is confidently wrong."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

from skhocc import HOCCRegressor, IdentificationWarning
from skhocc.basis import FunctionBasis, PolynomialBasis
from skhocc.model_selection import TruncationSearch
from skhocc.preprocessing import velocities
from tests.systems import linear

TIMES = np.arange(3000) * 0.02
CYCLE = solve_ivp(
    lambda _, s: [s[1], (1 - s[0] ** 2) * s[1] - s[0]], (0, 60), [2, 0], t_eval=TIMES, rtol=1e-11, atol=1e-12
).y.T
LINEAR = HOCCRegressor(PolynomialBasis(1))


def van_der_pol(noise):
    return pd.DataFrame(
        CYCLE + noise * np.random.default_rng(0).standard_normal(CYCLE.shape), TIMES, ["x", "y"]
    )


@pytest.mark.filterwarnings("ignore::skhocc.IdentificationWarning")
@pytest.mark.parametrize("noise", [0, 0.005, 0.05])
@pytest.mark.parametrize("order", [3, 4, 5])
def test_a_limit_cycle_is_recovered_from_a_basis_that_is_too_rich(order, noise):
    found = HOCCRegressor(PolynomialBasis(order), sparse=True).fit(van_der_pol(noise)).coefficients().estimate
    assert found.to_dict() == pytest.approx(
        {("x", "y"): 1, ("y", "x"): -1, ("y", "y"): 1, ("y", "x^2 y"): -1}, abs=0.03
    )


@pytest.mark.filterwarnings("ignore::skhocc.IdentificationWarning")
@pytest.mark.parametrize("noise", [0, 0.05])
def test_the_order_of_a_limit_cycle_is_found(noise):
    assert TruncationSearch(HOCCRegressor(PolynomialBasis())).fit(van_der_pol(noise)).best_order_ == 3


def test_random_walks_have_no_links_and_say_why():
    with pytest.warns(IdentificationWarning, match="random walk"):
        found = [
            LINEAR.fit(np.random.default_rng(seed).normal(size=(3000, 4)).cumsum(axis=0)).adjacency_.any()
            for seed in range(30)
        ]
    assert sum(found) <= 3


def test_pairs_of_samples_cannot_rule_out_measurement_noise():
    with pytest.warns(IdentificationWarning, match="runs are too short"):
        model = LINEAR.fit(linear().to_numpy().reshape(-1, 2, 2))
    assert model.summary().diagnostics.measurement_noise.isna().all()


def test_a_trajectory_at_a_slower_rate_is_used():
    assert LINEAR.fit([linear(5000, dt=0.05), linear(400, 1)]).summary().facts["Rows"].startswith("5,39")


def test_replicates_of_one_node_may_be_plain_arrays():
    series = [linear(size, seed, matrix=-np.eye(1)).u.to_numpy() for seed, size in enumerate([900, 900, 700])]
    for some in series, series[:2]:
        expected = LINEAR.fit([each[:, None] for each in some]).coef_
        assert_allclose(LINEAR.fit(some).coef_, expected)


def test_times_in_the_wrong_place_are_refused():
    frame = linear()
    with pytest.raises(ValueError, match="time="):
        LINEAR.fit(frame.to_numpy(), frame.index.to_numpy())
    with pytest.raises(ValueError, match="swaplevel"):
        LINEAR.fit(pd.concat([frame] * 3, keys=range(3), names=["run"]).swaplevel().sort_index())


def test_new_rows_must_have_the_models_unit_and_the_order_of_its_nodes():
    daily = linear(1500).set_axis(pd.date_range("1900", periods=1500))
    with pytest.raises(ValueError, match="per day"):
        LINEAR.fit(daily).score(daily.set_axis(pd.date_range("1900", periods=1500, freq="MS")))
    with pytest.raises(ValueError, match="in the order"):
        HOCCRegressor().fit(daily, velocities(daily)).score(daily, velocities(daily)[["v", "u"]])


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::skhocc.IdentificationWarning")
@pytest.mark.parametrize("rule", ["auto", "simpson"])
def test_the_automatic_choices_do_not_fail_on_a_function_that_ends_where_the_data_does(rule):
    X = linear(3000, dt=0.7, matrix=-np.eye(1)) ** 2
    X.iloc[::50] = 0
    basis = PolynomialBasis(1) + FunctionBasis({"root": np.sqrt})
    assert np.isfinite(HOCCRegressor(basis, rule=rule).fit(X).residuals(X)[:-1]).all(axis=None)

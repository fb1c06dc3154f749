"""The selector on estimates of known bias, and what the automatic choices and warnings rest on."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

from skhocc import HOCCRegressor, IdentificationWarning
from skhocc._inference import Estimate, select
from skhocc._inference.select import remainder
from skhocc._moments import Blocks
from skhocc._runs import read_runs
from skhocc.basis import PolynomialBasis
from tests.systems import autoregression, linear


def candidates(biases, errors):
    """Estimates of 1 whose errors are nested, as those of longer and longer lags are."""
    axes = np.linalg.qr(np.random.default_rng(0).standard_normal((100, len(errors))))[0]
    influences = np.cumsum(axes * np.sqrt(np.diff(np.square(errors), prepend=0)), axis=1).T[..., None, None]
    return [
        Estimate(np.array([[1.0 + bias]]), each, each[:0], 99)
        for bias, each in zip(biases, influences, strict=True)
    ]


def warnings_of(estimator, X):
    with warnings.catch_warnings(record=True, action="always") as caught:
        estimator.fit(X)
    return " ".join(str(each.message) for each in caught)


def path_of(drift, start, times):
    states = solve_ivp(
        lambda _, state: drift(*state), (0, times[-1]), start, t_eval=times, rtol=1e-10, atol=1e-12
    )
    return pd.DataFrame(states.y.T, times, list("xyz"[: len(start)]))


@pytest.mark.parametrize(
    ("biases", "share", "best"),
    [([0, 0, 0, 0], 1, 0), ([0.5, 0.2, 0, 0], 1, 2), ([0.5, 0.02, 0, 0], 1, 1), ([5e-4, 0, 0, 0], 1e-9, 0)],
)
def test_the_selector_takes_the_least_squared_bias_plus_variance(biases, share, best):
    assert select(candidates(biases, [0.01, 0.012, 0.03, 0.05]), share, is_expected=True) == best


def test_more_rows_call_for_a_more_robust_candidate():
    path = candidates([0.004, 0, 0], [0.1, 0.100005, 0.2])
    assert [select(path, share, is_expected=True) for share in (1, 0.01)] == [0, 1]


def test_the_selector_reads_no_further_than_it_must():
    path = iter(candidates([0.5, 0, 0, 0, 0, 0], np.linspace(0.01, 0.02, 6)))
    assert (select(path, 1), len(list(path))) == (1, 2)


def test_the_remainder_of_a_geometric_bias_is_extrapolated():
    biases = -np.exp(-np.array([0, 1, 2, 4, 8]) / 3)
    path = candidates(biases, np.linspace(1e-7, 2e-7, 5))
    assert remainder(path, 4) * (biases[4] - biases[3]) == pytest.approx(-2 * biases[4], rel=1e-4)


@given(n_rows=st.integers(30, 3000), gaps=st.lists(st.integers(0, 2999), max_size=5))
def test_tapered_blocks_give_every_row_a_total_weight_of_one(n_rows, gaps):
    values = np.random.default_rng(0).random((3000, 1))
    for gap in gaps:
        values[gap + 20 : gap + 220] = np.nan
    runs = read_runs(values[:n_rows])
    blocks, rows = Blocks.covering(runs, is_tapered=True), np.flatnonzero(~np.isnan(values[:n_rows]))
    assert blocks.taper > 0
    assert_allclose(np.maximum(blocks.weights(rows - blocks.starts[:, None]), 0).sum(axis=0), 1)


@pytest.mark.parametrize("n_rows", [1000, 10_000])
def test_error_bars_match_the_scatter_where_all_noise_is_in_the_measurement(n_rows):
    X = path_of(lambda x, y: (y, -np.sin(x) - 0.05 * y), [1, 0], np.linspace(0, 40, n_rows))
    model, rng = HOCCRegressor(PolynomialBasis(1), lag=1), np.random.default_rng(0)
    fits = np.array(
        [(model.fit(X + rng.normal(0, 0.04, X.shape)).coef_[0], model.coef_stderr_[0]) for _ in range(60)]
    )
    assert 0.75 < np.linalg.norm(fits[:, 1].mean(axis=0)) / np.linalg.norm(fits[:, 0].std(axis=0)) < 1.45


@pytest.mark.filterwarnings("ignore::skhocc.IdentificationWarning")
def test_rounding_error_in_an_exact_equation_decides_nothing():
    v = linear(3000, matrix=-np.eye(1)).u.to_numpy()
    x = np.append(0, np.cumsum(v[1:] + v[:-1]) * 0.05)
    fits = [
        HOCCRegressor(PolynomialBasis(2), dt=0.1, rule="trapezoid", sparse=True).fit(
            np.column_stack([each, v])
        )
        for each in (x, x * 3 / 3, (x + 7) - 7)
    ]
    for fit in fits:
        assert (fit.lag_, np.flatnonzero(fit.coef_[0]).tolist(), fit.intercept_[0]) == (0, [1], 0)
        assert_allclose(fit.coef_, fits[0].coef_, atol=1e-9)


def test_a_lag_with_weak_correlators_is_never_chosen():
    for seed in range(5):
        X = autoregression(0.05, 0.3, 4, 400, seed)
        assert HOCCRegressor(PolynomialBasis(2)).fit(X).lag_ == 0


def test_measurement_noise_in_a_rich_basis_is_named_and_not_blamed_on_the_sampling():
    X = path_of(
        lambda x, y, z: (-y - z, x + 0.2 * y, 0.2 + z * (x - 5.7)), [3, -4, 0], np.arange(1500) * 0.03
    )
    for seed in range(4):
        text = warnings_of(
            HOCCRegressor(PolynomialBasis(3), method="correlations"),
            X + np.random.default_rng(seed).normal(0, 0.6, X.shape),
        )
        assert "mostly measurement noise" in text
        assert "coarse" not in text


@pytest.mark.parametrize("order", [1, 2, 3])
def test_a_fit_without_noise_draws_no_warning(order):
    X = path_of(lambda x, y: (y, -x - 0.1 * y), [1, 0], np.arange(2000) * 0.02)
    assert warnings_of(HOCCRegressor(PolynomialBasis(order)), X) == ""


def test_a_memory_that_no_lag_can_outlast_is_named():
    shocks = np.random.default_rng(0).standard_normal((5001, 1))
    with pytest.warns(IdentificationWarning, match="forgets too fast"):
        HOCCRegressor(PolynomialBasis(2), inputs=[1]).fit(
            np.column_stack(
                [linear(5001, dt=0.5, matrix=-np.eye(1)).rolling(3, min_periods=1).mean(), shocks]
            )
        )


@pytest.mark.filterwarnings("ignore::skhocc.IdentificationWarning")
def test_runs_of_three_rows_get_the_lag_that_their_measurement_noise_needs():
    for seed in range(8):
        X = linear(900, seed, dt=0.05, matrix=-np.eye(1)) + np.random.default_rng(seed).normal(
            0, 0.2, (900, 1)
        )
        model = HOCCRegressor(PolynomialBasis(2), dt=0.05).fit(X.to_numpy().reshape(-1, 3, 1))
        assert model.lag_ == 1
        assert abs(model.coef_[0, 0] + 1) < 3 * model.coef_stderr_[0, 0]

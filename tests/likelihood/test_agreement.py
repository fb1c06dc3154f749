"""The likelihood against statsmodels' Kalman filter, SciPy's least squares, and exact enumeration."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg, optimize
from statsmodels.tsa.statespace.mlemodel import MLEModel

from skhocc._inference.subsets import Search
from tests.likelihood.systems import PREDATORS, blurred, hocc, predators, predators_drift, solved
from tests.systems import ROTATION, autoregression, linear


class Linear(MLEModel):
    """The parameters are the drift's matrix, then the roots of Q and of the measurement variances."""

    def __init__(self, X, dt, is_map):
        super().__init__(X.to_numpy(), k_states=2, initialization="approximate_diffuse", loglikelihood_burn=1)
        self["design"] = self["selection"] = np.eye(2)
        self.dt, self.is_map = dt, is_map

    def update(self, params, **options):
        params = super().update(params, **options)
        matrix, intensity = params[:4].reshape(2, 2), np.diag(params[4:6] ** 2)
        step, spread = np.eye(2) + matrix * self.dt, intensity * self.dt
        if not self.is_map:  # Van Loan's exponential
            both = linalg.expm(np.block([[-matrix, intensity], [0 * matrix, matrix.T]]) * self.dt)
            step, spread = both[2:, 2:].T, both[2:, 2:].T @ both[:2, 2:]
        self["transition"], self["state_cov"], self["obs_cov"] = step, spread, np.diag(params[6:] ** 2)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", ["flow", "coarse flow", "missing cells", "map"])
def test_a_linear_system_has_the_estimates_errors_and_states_of_statsmodels(case):
    dt = {"coarse flow": 0.6, "map": 1}.get(case, 0.1)
    X = blurred(autoregression(0.7, 0.4, 2, 800), 0.8) if case == "map" else blurred(linear(800, dt=dt), 0.4)
    if case == "missing cells":
        X.iloc[5::7, 0] = X.iloc[3::7, 1] = np.nan
    dynamics = "map" if case == "map" else "flow"
    model = hocc(method="likelihood", dynamics=dynamics, fit_intercept=False).fit(X)
    start = [*(0.9 * model.coef_.ravel()), 1, 1, 0.5, 0.5]
    theirs = Linear(X, dt, case == "map").fit(start, disp=False, cov_type="oim", maxiter=300)
    assert_allclose(model.coef_.ravel(), theirs.params[:4], atol=0.05 * theirs.bse[:4].min())
    assert_allclose(model.coef_stderr_.ravel(), theirs.bse[:4], rtol=0.03)
    assert_allclose(model.measurement_noise_, theirs.params[6:] ** 2, rtol=0.02)
    assert_allclose(model.states(X), theirs.smoothed_state.T, atol=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_a_deterministic_system_has_the_estimates_and_errors_of_trajectory_least_squares(seed):
    X, support = blurred(predators(), 0.15, seed), {"x": ["x", "x y"], "y": ["y", "x y"]}
    model = hocc(2, support=support, fit_intercept=False).fit(X)

    def misses(params):
        path = solved(lambda x, y: predators_drift(x, y, *params[:4]), params[4:], X.index.to_numpy(), 1e-9)
        return ((path - X) / np.sqrt(model.measurement_noise_)).to_numpy().ravel()

    theirs = optimize.least_squares(misses, [*PREDATORS.values(), 1, 1], diff_step=1e-5)
    errors = np.sqrt(np.diag(np.linalg.inv(theirs.jac.T @ theirs.jac)))[:4]
    assert model.method_ == "likelihood"
    assert_allclose((model.coefficients().estimate - theirs.x[:4]) / errors, 0, atol=0.15)
    assert_allclose(model.coefficients().stderr, errors, rtol=0.05)


@given(seed=st.integers(0, 1000), n_true=st.integers(0, 4))
def test_the_search_finds_the_subset_that_enumeration_does(seed, n_true):
    rng = np.random.default_rng(seed)
    columns = rng.standard_normal((12, 8)) + rng.standard_normal((12, 1))
    target, prices = 3 * columns[:, :n_true].sum(axis=1) + rng.standard_normal(12), rng.uniform(4, 8, 8)

    def cost(subset):
        kept = columns[:, list(subset)]
        return np.sum((target - kept @ np.linalg.lstsq(kept, target)[0]) ** 2) + prices[list(subset)].sum()

    search = Search(columns, target, prices)
    assert search.best([], np.zeros(8)) == min(
        (each for k in range(9) for each in combinations(range(8), k)), key=cost
    )
    assert_allclose(list(search.costs.values()), list(map(cost, search.costs)), rtol=1e-7)


def test_intervals_cover_a_short_linear_system_under_both_noises():
    tables = [
        hocc(fit_intercept=False).fit(blurred(linear(300, seed), 0.4, seed)).coefficients()
        for seed in range(25)
    ]
    covered = [(each.lower < ROTATION.ravel()) & (ROTATION.ravel() < each.upper) for each in tables]
    assert np.mean(covered) > 0.88

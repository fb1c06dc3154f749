"""Public recordings, against the plain fits and the physics that are known for them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV

from skhocc import HOCCRegressor, IdentificationWarning
from skhocc.basis import FunctionBasis, PolynomialBasis


def plain(X, order=1, **settings):
    return HOCCRegressor(PolynomialBasis(order), lag=0, rule="euler", **settings).fit(X)


@pytest.fixture(scope="module")
def fish(data):
    return pd.read_csv(data / "fish.csv", names=["mx", "my"])


@pytest.fixture(scope="module")
def enso(data):
    return pd.read_csv(data / "enso.csv", index_col="time", parse_dates=True)[["Nino34", "WWV"]]


@pytest.fixture(scope="module")
def ice(data):
    return pd.read_csv(data / "ngrip.csv", comment="#", index_col="Age_BP").loc[27_000:59_000]


@pytest.fixture(scope="module")
def grid(data):
    return pd.read_csv(data / "grid_frequency.csv", index_col="time", parse_dates=True, dayfirst=True)[
        ["frequency"]
    ]


def test_the_plain_fit_of_the_fish(fish):
    assert_allclose(np.diag(plain(fish, dt=0.12).coef_), [-0.121, -0.096], atol=5e-4)


def test_the_fish_are_stable_with_a_slope_that_does_not_settle(fish):
    with pytest.warns(IdentificationWarning, match="does not settle"):
        model = HOCCRegressor(PolynomialBasis(1), dt=0.12).fit(fish)
    slope = model.coefficients().loc[("mx", "mx")]
    assert slope.lower < -0.17 < -0.03 < slope.upper < 0
    assert model.fixed_points().stable.tolist() == [True]


def test_the_plain_fit_of_enso_is_per_month(enso):
    model = plain(enso)
    assert_allclose(model.coef_, [[-0.0744, 0.0193], [-1.2506, -0.0051]], atol=5e-5)
    assert (model.time_unit_, model.fixed_points().period[0]) == ("month", pytest.approx(41.5, abs=0.05))


def test_enso_is_a_damped_oscillation_by_default_and_by_search(enso):
    model = HOCCRegressor(PolynomialBasis(1))
    for fitted in model.fit(enso), GridSearchCV(model, {"lag": range(41)}).fit(enso).best_estimator_:
        (point,) = fitted.fixed_points().itertuples()
        assert point.stable
        assert 36 < point.period < 60


def test_the_plain_fit_of_the_ice_core(ice):
    with pytest.raises(ValueError, match="backwards"):
        plain(ice[["d18O"]].iloc[::-1])
    forward = ice.set_axis(-ice.index).sort_index()
    assert_allclose(
        plain(np.log(forward[["Ca"]]), 3).fixed_points().query("stable").Ca, [3.79, 5.77], atol=0.01
    )
    assert_allclose(plain(forward[["d18O"]], 3).fixed_points().d18O, [-42.5], atol=0.05)


def test_the_shape_of_the_calcium_well_is_not_overstated(ice):
    with pytest.warns(IdentificationWarning, match="does not settle"):
        model = HOCCRegressor(PolynomialBasis(3)).fit(np.log(ice[["Ca"]].set_axis(-ice.index).sort_index()))
    assert model.coefficients().lower[("Ca", "Ca^3")] < 0


def test_the_grid_returns_to_50_hz(grid):
    model = plain(grid)
    assert model.coef_[0, 0] == pytest.approx(-0.00248, abs=5e-6)
    assert model.fixed_points().frequency[0] == pytest.approx(50.003, abs=5e-4)
    (point,) = HOCCRegressor(PolynomialBasis(1)).fit(grid).fixed_points().itertuples()
    assert (point.stable, point.certain, point.frequency) == (True, True, pytest.approx(50, abs=0.01))


@pytest.mark.filterwarnings("error::skhocc.IdentificationWarning")
def test_the_wiring_of_an_optoelectronic_network_is_found_by_default(data):
    X = pd.read_csv(data / "optoelectronic.csv.gz", index_col=["series", "time"])
    model = HOCCRegressor(FunctionBasis({"x": lambda x: x, "square": np.square})).fit(X)
    wired = pd.read_csv(data / "optoelectronic_edges.csv", dtype=str).assign(wired=True)
    edges = model.edges().merge(wired, how="left")
    assert model.dynamics_ == "map"
    assert roc_auc_score(edges.wired.notna(), -edges.p_value) > 0.99
    assert edges.significant[edges.wired.notna()].mean() > 0.9
    assert edges.wired[edges.significant].isna().mean() < 0.12

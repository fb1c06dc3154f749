import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

from skhocc import (
    ChangePointNetworkEstimator,
    HOCCRegressor,
    NoiseStructureEstimator,
    PhaseNetworkEstimator,
    RegimeSegmenter,
    plot,
)
from skhocc.basis import FunctionBasis, NetworkBasis, PolynomialBasis
from skhocc.datasets import make_oscillators, make_switching_network
from skhocc.model_selection import TruncationSearch
from skhocc.preprocessing import velocities
from tests.physics.systems import growth, positions
from tests.systems import autoregression, double_well, linear, network

plt.switch_backend("agg")
WELL = double_well(100_000, measurement_noise=0.05, random_state=0).X


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def points(ax):
    return ax.containers[0].lines[0].get_xydata().astype(float).T


def test_the_binned_drift_follows_the_true_one_despite_measurement_noise():
    ax = plot.drift(HOCCRegressor(PolynomialBasis(3)).fit(WELL), WELL, bins=10)
    x, drift = points(ax)
    assert_allclose(drift, x - x**3, atol=0.2)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x", "drift of x (per unit of time)")


def test_the_binned_drift_shows_what_the_basis_lacks():
    x, drift = points(plot.drift(HOCCRegressor(PolynomialBasis(1), lag=1).fit(WELL), WELL, bins=10))
    assert_allclose(drift, x - x**3, atol=0.25)


def test_the_binned_noise_is_the_true_intensity():
    assert_allclose(points(plot.noise(NoiseStructureEstimator().fit(WELL), WELL, bins=8))[1], 0.5, rtol=0.15)


def test_graph_and_matrix_show_the_significant_links():
    model = HOCCRegressor(NetworkBasis()).fit(network(10, random_state=0).X)
    assert len(plot.network(FrozenEstimator(model)).patches) == model.adjacency_.sum()
    assert np.array_equal(~plot.matrix(model).images[0].get_array().mask, model.adjacency_)


def test_coefficients_are_drawn_into_the_given_axes_from_a_pipeline():
    pipeline, ax = (
        make_pipeline(PolynomialBasis(1), HOCCRegressor()).fit(linear(), velocities(linear())),
        plt.subplots()[1],
    )
    assert plot.coefficients(pipeline, "v", ax=ax) is ax
    ends = np.array(ax.collections[0].get_segments())[..., 0]
    assert_allclose(ends, pipeline[-1].coefficients().loc["v", ["lower", "upper"]])


def test_the_lag_plot_and_the_residuals_show_measurement_noise():
    model = HOCCRegressor(PolynomialBasis(3)).fit(WELL)
    estimates = points(plot.lag(model, "x", "x^3"))[1]
    assert estimates[0] < -1.3 < estimates[1]
    assert_allclose(plot.residuals(model, WELL).lines[-1].get_ydata()[:3], [-0.25, 0, 0], atol=0.02)
    assert_allclose(*plot.residuals(model, WELL, kind="distribution").lines[-1].get_data(), atol=0.5)


def test_the_truncation_plot_lies_on_the_diagonal_at_the_best_order():
    search = TruncationSearch(HOCCRegressor(PolynomialBasis())).fit(WELL)
    assert_allclose(*plot.truncation(search).collections[1].get_offsets().T, atol=0.15)
    assert plot.truncation(search, 1).get_title() == "converged for 0 of 1 nodes"


@pytest.mark.parametrize("coupling", ["difference", "pairwise"])
def test_coupling_functions_are_the_models(coupling):
    model = PhaseNetworkEstimator(order=1, coupling=coupling, lag=0).fit(
        make_oscillators(2, 20_000, strength=0.2, noise="additive", random_state=0).X
    )
    ax = plot.coupling_function(model, "x0", "x1")
    drawn = ax.lines[-1].get_ydata() if coupling == "difference" else ax.collections[0].get_array()[0]
    assert_allclose(drawn, model.coupling_function("x0", "x1", np.linspace(0, 2 * np.pi, 91)).estimate)


def test_change_points_come_with_a_network_for_each_regime():
    model = ChangePointNetworkEstimator(random_state=0).fit(
        make_switching_network(15, noise=0.1, random_state=0).X
    )
    ax = plot.change_points(model)
    assert_allclose(np.array(ax.collections[0].get_segments())[:, 1, 1], model.change_point_probability_)
    assert [len(inset.patches) for inset in ax.child_axes] == model.adjacency_.sum(axis=(1, 2)).tolist()
    with pytest.raises(ValueError, match="regime="):
        plot.matrix(model)


def test_a_segmentation_is_drawn_on_the_users_dates():
    frame = pd.concat([linear(4000), linear(4000, 1).set_axis(["v", "u"], axis=1)]).set_axis(
        pd.period_range("2000-01-01", periods=8000)
    )
    ax = plot.change_points(RegimeSegmenter(HOCCRegressor(PolynomialBasis(1))).fit(frame))
    ax.figure.canvas.draw()
    assert len(ax.child_axes) == 2
    assert "2012" in [label.get_text() for label in ax.get_xticklabels()]


def test_names_are_never_typeset_as_mathematics():
    frame = linear().set_axis([r"$\nonsense{$", "_v"], axis=1).rename_axis(r"$\t$")
    model = HOCCRegressor(PolynomialBasis(1)).fit(frame)
    drawn = [
        plot.network(model),
        plot.matrix(model),
        plot.coefficients(model),
        plot.lag(model),
        plot.drift(model, frame),
        plot.residuals(model, frame),
    ]
    for ax in drawn:
        ax.figure.canvas.draw()
    assert len(drawn[-1].get_legend().get_texts()) == 2


def test_the_wrong_model_is_refused():
    with pytest.raises(NotFittedError):
        plot.network(HOCCRegressor())
    with pytest.raises(TypeError, match="takes a PhaseNetworkEstimator"):
        plot.coupling_function(HOCCRegressor(), 0, 1)


def test_the_package_imports_no_heavy_library_and_a_missing_extra_is_named():
    script = """
import sys, skhocc, skhocc.datasets, skhocc.preprocessing
print(sorted({"numba", "matplotlib", "dask", "scipy.signal", "sklearn.cluster"} & set(sys.modules)))
sys.modules["matplotlib"] = None
import skhocc.plot
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.strip() == "[]"
    assert 'extra "plot"' in result.stderr


def test_the_drift_plot_of_a_map_is_the_same_with_or_without_a_given_y():
    X = autoregression(-0.5, 0.4, 2, 2000)
    plain, given = (plot.drift(HOCCRegressor(PolynomialBasis(1)).fit(X, y), X) for y in (None, velocities(X)))
    assert_allclose(points(given), points(plain), atol=0.01)


def test_a_phase_portrait_has_the_models_nullclines_and_fixed_point():
    model = HOCCRegressor(PolynomialBasis(1)).fit(X := linear().rename(columns={"u": "$u"}) + 3)
    ax = plot.phase_portrait(model, X)
    for node, contour in enumerate(each for each in ax.collections if hasattr(each, "allsegs")):
        assert_allclose(
            model.predict(pd.DataFrame(contour.allsegs[0][0], columns=X.columns))[:, node], 0, atol=1e-9
        )
    assert_allclose(ax.lines[-1].get_xydata(), model.fixed_points()[X.columns])
    assert [each.get_text() for each in ax.get_legend().get_texts()] == [
        r"\$u nullcline",
        "v nullcline",
        "stable",
    ]
    with pytest.raises(ValueError, match="two states"):
        plot.phase_portrait(HOCCRegressor(PolynomialBasis(1)).fit(WELL), WELL)


def test_with_inertia_the_plots_show_positions_and_velocities():
    X = positions("spring", 3000, 0.2, 0.02)
    model = HOCCRegressor(PolynomialBasis(1), dynamics="inertial").fit(X)
    ax = plot.phase_portrait(model, X)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x", "x'")
    assert_allclose(plot.states(model, X).lines[0].get_ydata(), X["x"])
    x, force = points(plot.drift(model, X, along="x", bins=6))
    assert np.ptp(x) > 2
    assert_allclose(force, -x, atol=0.3)


def test_the_right_noise_model_takes_the_heavy_tails_out_of_the_residuals():
    drift = HOCCRegressor(PolynomialBasis(2)).fit(X := growth())
    noise = NoiseStructureEstimator(FunctionBasis(np.log), drift=FrozenEstimator(drift), link="log").fit(X)
    before, after = (
        np.abs(np.diff(plot.residuals(each, X, kind="distribution").lines[-1].get_xydata())).max()
        for each in (drift, noise)
    )
    assert after < 1.2 < 4 < before
    x, intensity = points(plot.noise(noise, X, bins=30))
    assert np.median(np.abs(intensity / x**2 - 1)) < 0.08

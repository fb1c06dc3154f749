"""What is left after the drift: how long it remembers, and how it is distributed."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy import special

from skhocc import HOCCRegressor, NoiseStructureEstimator, PhaseNetworkEstimator
from skhocc._estimators.base import read_like
from skhocc._inference.estimate import NORMAL_95
from skhocc._model.noise.model import NoiseModel
from skhocc._parameters import one_of
from skhocc.plot._common import ACCENT, DATA, FIT, axes, plain, with_data

MOST_NAMED = 8
MOST_DISTANCES = 60


def residuals(model: Any, X: Any, y: Any = None, *, kind: str = "memory", ax: Axes | None = None) -> Axes:
    """Check the residuals of each node.

    Parameters
    ----------
    model : fitted drift, phase or noise estimator
        With a noise model, each residual is divided by the root of the ``Q`` at its row, so heavy tails go
        if that ``Q`` is right.
    X, y
        As given to ``fit``.
    kind : {"memory", "distribution"}, default="memory"
        "memory" is the autocorrelation, which should have died away beyond the lag: a dip at distance 1 is
        measurement noise, and a slow decay is coloured noise. "distribution" sets the quantiles against a
        Gaussian's; heavy tails point to state-dependent noise or outliers.
    ax : Axes, optional
    """
    one_of(kind, "kind", ("memory", "distribution"))
    model, X = with_data(model, X, HOCCRegressor, PhaseNetworkEstimator, NoiseStructureEstimator)
    runs, fitted, ax = read_like(model, X, y), model.model_, axes(ax)
    rest = fitted.standardised(runs) if isinstance(fitted, NoiseModel) else fitted.residuals.of_rows(runs)
    rest = (rest - np.nanmean(rest, axis=0)) / np.nanstd(rest, axis=0)
    present = ~np.isnan(rest).any(axis=1)
    if kind == "memory":
        farthest = min(max(12, 4 * model.lag_), max(present.sum() // 4, 1))
        across = np.unique(np.linspace(1, farthest, MOST_DISTANCES).round().astype(int))
        curves = _autocorrelation(np.nan_to_num(rest), present, across)
        chance = NORMAL_95 / np.sqrt(present.sum())
        ax.axhspan(-chance, chance, color=DATA, alpha=0.15, linewidth=0)
        ax.axvline(model.lag_ + 0.5, color=ACCENT, linestyle="--", linewidth=1)
        ax.annotate(
            f" lag {model.lag_}", (model.lag_ + 0.5, 0.95), xycoords=("data", "axes fraction"), color=ACCENT
        )
        ax.set(
            xlabel=f"distance in samples (dt = {model.dt_:.3g}, {plain(model.time_unit_)})",
            ylabel="autocorrelation of the residuals",
        )
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    else:
        across = np.linspace(-1, 1, 101) * special.ndtri(1 - 1 / max(present.sum(), 3))
        curves = np.quantile(rest[present], special.ndtr(across), axis=0)
        ax.axline((0, 0), slope=1, color=DATA, linewidth=0.6)
        ax.set(xlabel="Gaussian quantile", ylabel="quantile of the standardised residuals")
    if rest.shape[1] > MOST_NAMED:
        ax.plot(across, curves, color=FIT, alpha=0.3, linewidth=0.8)
    else:
        ax.legend(ax.plot(across, curves, ".-" if kind == "memory" else "-"), map(plain, model.node_names_))
    return ax


def _autocorrelation(values: np.ndarray, present: np.ndarray, distances: np.ndarray) -> np.ndarray:
    run, rows = np.cumsum(~present), []
    for distance in distances:
        paired = (run[distance:] == run[:-distance]) & present[:-distance]
        rows.append(
            np.einsum("k,ki,ki->i", paired, values[distance:], values[:-distance]) / max(paired.sum(), 1)
        )
    return np.array(rows)

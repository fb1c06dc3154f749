"""A fitted drift or noise along one variable, over the binned data."""

from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from skhocc import HOCCRegressor, NoiseStructureEstimator, PhaseNetworkEstimator
from skhocc._estimators.base import read_like
from skhocc._inference.estimate import NORMAL_95, Estimate
from skhocc._model.equation import DriftEquation
from skhocc._model.function import Exponential
from skhocc._model.likelihood import LikelihoodModel
from skhocc._model.noise.equation import NoiseEquation
from skhocc._moments import Blocks, sweep
from skhocc._moments.equation import residuals
from skhocc._runs import Runs
from skhocc.plot._common import DATA, FIT, axes, plain, position, with_data

ERROR_BLOCKS = 30


def drift(
    model: Any, X: Any, node: Any = 0, along: Any = None, *, bins: int = 20, ax: Axes | None = None
) -> Axes:
    """Draw a node's drift along one variable, with its 95% band, over the binned data.

    The other variables are held at their means. Each point is the curve plus the mean residual of a bin,
    so points that stray from the curve show what the basis lacks. Rows are binned by their state a lag
    earlier, which keeps the points as free of bias as the fit.

    Parameters
    ----------
    model : fitted drift or phase estimator, in the nested form
    X : DataFrame, array or list
        The recording.
    node : str or int, default=0
    along : str or int, optional
        The variable on the horizontal axis. By default, the node itself; with inertia, its velocity.
    bins : int, default=20
        The number of bins, of equally many rows.
    ax : Axes, optional
    """
    model, X = with_data(model, X, HOCCRegressor, PhaseNetworkEstimator)
    equation = position(node, model.node_names_)
    ax = _draw(model, X, equation, along, bins, ax)
    ax.set_ylabel(plain(f"drift of {model.node_names_[equation]} (per {model.time_unit_})"))
    return ax


def noise(
    model: Any, X: Any, node: Any = 0, along: Any = None, *, bins: int = 20, ax: Axes | None = None
) -> Axes:
    """Draw a node's noise intensity Q along one variable, with its 95% band, over the binned data.

    Parameters
    ----------
    model : fitted NoiseStructureEstimator, in the nested form
    X, node, along, bins, ax
        As in :func:`drift`.
    """
    model, X = with_data(model, X, NoiseStructureEstimator)
    if model.drift_ is None:
        raise ValueError(
            "plot.noise needs the nested form: NoiseStructureEstimator(basis, drift=...).fit(X)."
        )
    equation = position(node, model.node_names_)
    ax = _draw(model, X, equation, along, bins, ax)
    ax.set_ylabel(plain(f"Q of {model.node_names_[equation]} (per {model.time_unit_})"))
    return ax


def _draw(model: Any, X: Any, equation: int, along: Any, bins: int, ax: Axes | None) -> Axes:
    recording, function = model.model_.recording, model.model_.function
    own, runs = recording.node_columns("This plot")[equation], read_like(model, X)
    column = own if along is None else position(along, recording.columns, "along")
    is_phase = isinstance(getattr(model, "drift_", model), PhaseNetworkEstimator)
    state = runs.values[:, column] % (2 * np.pi) if is_phase else runs.values[:, column]

    def section(points: np.ndarray) -> np.ndarray:
        states = np.tile(recording.sample.mean(axis=0), (len(points), 1))
        states[:, column] = points
        return states

    centres, means, errors = _binned_residuals(model, runs, equation, state, bins)
    grid, ax = np.linspace(np.nanquantile(state, 0.002), np.nanquantile(state, 0.998), 200), axes(ax)
    curve = next(islice(function.estimates(section(grid)), equation, None))
    ax.fill_between(grid, *curve.interval(), color=FIT, alpha=0.2, linewidth=0)
    ax.plot(grid, curve.value, color=FIT, label="fit")
    points = function(section(centres))[:, equation]
    if isinstance(function, Exponential):  # its residuals are relative
        means, errors = means * points, errors * points
    points += means
    ax.errorbar(
        centres,
        points,
        NORMAL_95 * errors,
        fmt="o",
        color=DATA,
        markersize=4,
        linewidth=1,
        label="binned data",
    )
    if curve.value.min() < 0 < curve.value.max():
        ax.axhline(0, color=DATA, linewidth=0.5)
    ax.set_xlabel(plain(recording.columns[column]))
    ax.legend()
    return ax


def _binned_residuals(
    model: Any, runs: Runs, equation: int, state: np.ndarray, bins: int
) -> tuple[np.ndarray, ...]:
    """Each bin's mean state, and the mean and the standard error of the fitted equation's residuals."""
    system, coef = model.model_.equation, model.model_.solution.coef.value
    system = replace(system, weights=None)
    if isinstance(model.model_, LikelihoodModel):  # its noise is white, whatever lag the correlations took
        system = replace(system, lag=min(system.lag, 1 + system.step.is_inertial))
    if isinstance(system, NoiseEquation) and system.logs is not None:
        system = replace(system, logs=coef)
    if isinstance(system, DriftEquation):  # it may have been fitted to a y
        system = replace(system, nodes=model.model_.recording.owners)
    working, whole = system.terms.to_working(coef), Blocks(np.array([0]), len(state))
    rest = np.concatenate(
        [
            residuals(system, system.sides(window), working)[equation, 0]
            for _, window in sweep(runs, system, whole)
        ]
    )
    rows = np.flatnonzero(runs.has_margins(np.arange(len(state)), system.before, system.after))
    bins = min(bins, len(rows) // 10)
    if bins < 1:
        raise ValueError(
            f"There is nothing to bin: X has {len(rows)} usable rows, and bins must be at least 1."
        )
    earlier = state[rows - system.lag]
    labels = np.unique(
        np.searchsorted(np.quantile(earlier, np.arange(1, bins) / bins), earlier), return_inverse=True
    )[1]
    cells = np.arange(len(rows)) * ERROR_BLOCKS // len(rows), labels
    sums, counts = np.zeros((2, ERROR_BLOCKS, labels.max() + 1))
    np.add.at(sums, cells, rest[rows])
    np.add.at(counts, cells, 1)
    means = Estimate.of_sums(sums, counts)
    return np.bincount(labels, state[rows]) / counts.sum(axis=0), means.value, means.stderr

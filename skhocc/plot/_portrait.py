"""A drift in the plane of two states."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from skhocc import HOCCRegressor
from skhocc._estimators.base import read_like
from skhocc._model.fixed_points import fixed_states, typical_row
from skhocc.plot._common import ACCENT, DATA, FIT, axes, plain, position, with_data

GRID = 120
MARGIN = 0.08  # of the data's range
MOST_ROWS = 5000


def phase_portrait(
    model: Any,
    X: Any,
    x: Any = None,
    y: Any = None,
    *,
    inputs: Mapping[Any, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the drift's streamlines, its nullclines and its fixed points, over the data.

    A stable fixed point is filled. Any further states are held at their means, so the field is then a
    section, while the data and the fixed points are projections.

    Parameters
    ----------
    model : fitted HOCCRegressor, in the nested form
    X : DataFrame, array or list
        The recording.
    x, y : str or int, optional
        The states on the two axes. By default the first two nodes; with inertia, the first and its velocity.
    inputs : dict, optional
        Values at which to hold the input columns. By default, their means.
    ax : Axes, optional
    """
    model, X = with_data(model, X, HOCCRegressor)
    drift, recording = model.model_, model.model_.recording
    states = recording.state_columns("This plot")
    names, n_positions = [recording.columns[each] for each in states], len(recording.positions)
    if len(states) < 2:
        raise ValueError("A phase portrait needs two states. For a single node, use plot.drift.")
    first = 0 if x is None else position(x, names, "x")
    partner = (first + n_positions) % len(states) if n_positions else int(first == 0)
    pair = [first, partner if y is None else position(y, names, "y")]
    if pair[0] == pair[1]:
        raise ValueError(f"x and y are both {names[first]!r}.")
    if max(pair) < n_positions:
        raise ValueError("Two positions move with their velocities alone. Choose a position and a velocity.")
    runs, columns = read_like(model, X), np.array(states)[pair]
    values = drift.states(runs, most=MOST_ROWS) if n_positions else runs.values[runs.spread_rows(MOST_ROWS)]
    points = values[:, columns][~np.isnan(values[:, columns]).any(axis=1)].astype(float)
    roots, are_stable = (
        fixed_states(drift, inputs or {})
        if not recording.has_delayed_nodes
        else (np.empty((0, len(states))), np.empty(0, bool))
    )

    low, high = points.min(axis=0), points.max(axis=0)
    grid = np.linspace(low - MARGIN * (high - low), high + MARGIN * (high - low), GRID).T
    rows = np.tile(typical_row(drift, inputs or {})[:, None, None], (1, GRID, GRID))
    for column, mesh in zip(columns, np.meshgrid(*grid), strict=True):
        rows[recording.origins == column] = mesh
    inside = rows.copy()
    inside[columns] = np.clip(rows[columns], low[:, None, None], high[:, None, None])
    forces = drift.function.values_or(drift.function.values(inside), rows)
    rates = np.concatenate([rows[states[n_positions : 2 * n_positions]], forces])[pair]

    ax = axes(ax, (6, 5))
    ax.plot(*points.T, ".", color=DATA, alpha=min(0.6, 20 / len(points) ** 0.5), markersize=3, zorder=1)
    ax.streamplot(
        grid[0],
        grid[1],
        rates[0],
        rates[1],
        color="0.65",
        linewidth=0.6,
        density=0.9,
        arrowsize=0.8,
        zorder=2,
    )
    handles = {}
    for rate, each, colour in zip(rates, pair, (FIT, ACCENT), strict=True):
        if rate.min() < 0 < rate.max():
            ax.contour(*grid, rate, [0], colors=colour, linewidths=1.5, zorder=3)
            handles[f"{plain(names[each])} nullcline"] = Line2D([], [], color=colour)
    for label, chosen, fill in ("stable", are_stable, "black"), ("unstable", ~are_stable, "white"):
        if chosen.any():
            (handles[label],) = ax.plot(
                *roots[chosen][:, pair].T, "o", color="black", markerfacecolor=fill, markersize=8, zorder=4
            )
    ax.legend(handles.values(), handles, loc="upper right")
    ax.set(
        xlim=grid[0, [0, -1]],
        ylim=grid[1, [0, -1]],
        xlabel=plain(names[pair[0]]),
        ylabel=plain(names[pair[1]]),
    )
    return ax

"""How one oscillator acts on another."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from skhocc import PhaseNetworkEstimator
from skhocc.plot._common import DATA, FIT, axes, fitted, plain, position

TICKS, TICK_LABELS = np.pi * np.arange(3), ["0", r"$\pi$", r"$2\pi$"]


def coupling_function(
    model: Any, source: Any, target: Any, *, alpha: float = 0.05, ax: Axes | None = None
) -> Axes:
    """Draw what the source adds to the target's phase velocity.

    A function of the phase difference is a curve with its band. A function of both phases is a colour map,
    with a line round the parts whose band excludes zero.

    Parameters
    ----------
    model : fitted PhaseNetworkEstimator
    source, target : str or int
    alpha : float, default=0.05
        The band has confidence ``1 - alpha``.
    ax : Axes, optional
    """
    model, ax = fitted(model, PhaseNetworkEstimator), axes(ax, (5.5, 4.2))
    driver, driven = (
        position(source, model.node_names_, "source"),
        position(target, model.node_names_, "target"),
    )
    source_name, target_name = map(plain, model.node_names_[[driver, driven]])
    grid, unit = np.linspace(0, 2 * np.pi, 91), f"rad per {plain(model.time_unit_)}"
    if model.pairwise_[driven, driver]:
        table = model.coupling_function(driver, driven, *np.meshgrid(grid, grid), alpha=alpha)
        estimate, lower, upper = (
            table[name].to_numpy().reshape(len(grid), -1) for name in ("estimate", "lower", "upper")
        )
        top = np.abs(estimate).max()
        mesh = ax.pcolormesh(grid, grid, estimate, cmap="RdBu_r", vmin=-top, vmax=top, shading="gouraud")
        if np.any((certainty := np.maximum(lower, -upper)) > 0) and np.any(certainty < 0):
            ax.contour(grid, grid, certainty, [0], colors=DATA, linewidths=0.5)
        ax.figure.colorbar(mesh, ax=ax, label=unit)
        ax.set(xlabel=f"phase of {source_name}", ylabel=f"phase of {target_name}")
        ax.set_yticks(TICKS, TICK_LABELS)
    else:
        table = model.coupling_function(driver, driven, grid, alpha=alpha)
        ax.axhline(0, color=DATA, linewidth=0.5)
        ax.fill_between(grid, table["lower"], table["upper"], color=FIT, alpha=0.2, linewidth=0)
        ax.plot(grid, table["estimate"], color=FIT)
        ax.set(xlabel=f"phase of {source_name} less that of {target_name}", ylabel=unit)
    ax.set_xticks(TICKS, TICK_LABELS)
    ax.set_title(
        f"{source_name} \N{RIGHTWARDS ARROW} {target_name}"
        + " (locked)" * bool(model.locked_[driven, driver])
    )
    return ax

"""When the network changed, and what it was in between."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from skhocc import ChangePointNetworkEstimator, RegimeSegmenter
from skhocc.plot._common import ACCENT, FIT, axes, fitted, plain
from skhocc.plot._network import Links, draw_network


def change_points(model: Any, *, networks: bool = True, ax: Axes | None = None) -> Axes:
    """Show the changes along time, with the network of each regime above.

    Parameters
    ----------
    model : fitted ChangePointNetworkEstimator or RegimeSegmenter
        The first gives the probability of a change at each time; the second, each change's interval.
    networks : bool, default=True
        Whether to draw the networks.
    ax : Axes, optional
    """
    model, ax = (
        fitted(model, ChangePointNetworkEstimator, RegimeSegmenter),
        axes(ax, (10, 5.5 if networks else 3)),
    )
    if isinstance(model, RegimeSegmenter):
        times = _drawable(model.time_span_)
        for lower, upper in zip(
            *(_drawable(pd.Index(model.changes_[f"time_{end}"])) for end in ("lower", "upper")), strict=True
        ):
            ax.fill_between([lower, upper], 0, 1, color=ACCENT, alpha=0.3, linewidth=0)
        changes = _drawable(pd.Index(model.changes_["time"]))
        ax.set_xlim(*times)
        ax.set_yticks([])
    else:
        probability = model.probability_by_time_
        times, changes = _drawable(probability.index), _drawable(model.change_times_)
        ax.vlines(times, 0, probability, color=FIT, linewidth=min(6.0, 250 / len(times)))
        ax.set_yticks([0, 0.5, 1])
        ax.set_ylabel("probability of a change", loc="bottom" if networks else "center")
    ax.vlines(changes, 0, 1.1, color=ACCENT, linestyle="--", linewidth=1)
    ax.set_xlabel(plain(times.name or ("time" if isinstance(times, pd.DatetimeIndex) else "time step")))
    networks = networks and model.n_features_in_ > 1
    ax.set_ylim(0, 3.3 if networks else 1.1)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines["left"].set_bounds(0, 1)
    count = len(changes) + 1
    n_rows = 1 if count <= 4 else 2
    across = -(-count // n_rows)
    for regime in range(count * networks):
        row, column = divmod(regime, across)
        height = 0.65 / n_rows
        inset = ax.inset_axes(
            (column / across, 1 - (row + 1) * height, 1 / across, height - 0.03 * (n_rows > 1))
        )
        draw_network(Links.of(model, regime, 0.05), inset, scale=0.7 if n_rows == 1 else 0.45)
        inset.set_title(f"regime {regime}", fontsize=10 / n_rows**0.4, pad=3)
    return ax


def _drawable(times: pd.Index) -> pd.Index:
    if isinstance(times, pd.PeriodIndex):
        return times.to_timestamp()
    return (
        pd.Index(times / np.timedelta64(1, "s"), name="seconds")
        if isinstance(times, pd.TimedeltaIndex)
        else times
    )

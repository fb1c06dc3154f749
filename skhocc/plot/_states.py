"""The estimated true path, over the data."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from skhocc import HOCCRegressor
from skhocc._estimators.base import read_like
from skhocc.plot._common import axes, plain, position, with_data

MOST_NODES = 6


def states(model: Any, X: Any, node: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw the model's ``states`` as lines, over the rows as points.

    Parameters
    ----------
    model : fitted HOCCRegressor, in the nested form
    X : DataFrame, array or list
        The recording.
    node : str or int, optional
        By default, the first six.
    ax : Axes, optional
    """
    model, X = with_data(model, X, HOCCRegressor)
    owners, names = model.model_.recording.node_columns("This plot"), model.node_names_
    runs = read_like(model, X)
    owners = list(runs.positions) or owners
    chosen = range(len(names))[:MOST_NODES] if node is None else [position(node, names)]
    path, ax, times = model.model_.states(runs), axes(ax, (8, 4)), runs.stamps
    times = times.to_timestamp() if isinstance(times, pd.PeriodIndex) else times
    times = np.asarray(times.total_seconds() if isinstance(times, pd.TimedeltaIndex) else times)
    for colour, each in enumerate(chosen):
        ax.plot(times, runs.observed[:, owners[each]], ".", color=f"C{colour}", alpha=0.4, markersize=3)
        line = (
            np.insert(times, runs.breaks, times[runs.breaks]),
            np.insert(path[:, owners[each]], runs.breaks, np.nan),
        )
        ax.plot(*line, color=f"C{colour}", linewidth=1.2)
    ax.legend(ax.lines[-2 * len(chosen) + 1 :: 2], [plain(names[each]) for each in chosen], loc="upper right")
    ax.set(xlabel=plain(runs.stamps.name or "time"), ylabel="measured (points) and estimated (lines)")
    return ax

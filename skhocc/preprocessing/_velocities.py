"""Forward differences that respect gaps."""

from typing import Any

import pandas as pd

from skhocc._runs import read_runs
from skhocc._runs.clock import Span


def velocities(X: Any, dt: Span | None = None, *, time: Any = None, trajectory: Any = None) -> Any:
    """The forward difference of each column over time (Eq. 8): the ``y`` for a Pipeline.

    Parameters
    ----------
    X : DataFrame, Series, array of shape (n_rows, n_nodes), or a list of them
        The states, in time order. A pandas index is time.
    dt : float or timedelta, optional
        The length of one sampling step. By default it is read from the index.
    time, trajectory : array-like of shape (n_rows,), optional
        Each row's time and trajectory, for arrays.

    Returns
    -------
    velocities : same type and shape as X
        NaN where the cell or its next one is missing, before a jump in time, and at the end of a trajectory.

    Examples
    --------
    >>> import pandas as pd
    >>> from skhocc.preprocessing import velocities
    >>> frame = pd.DataFrame({"x": [1.0, 2, 4, 3, 0]}, index=[0, 0.5, 1, 4, 4.5])
    >>> velocities(frame)["x"].tolist()
    [2.0, 4.0, nan, -6.0, nan]
    """
    runs = read_runs(X, dt=dt, time=time, trajectory=trajectory)
    result = runs.like(runs.velocities(), runs.table.labels)
    return result.iloc[:, 0].rename(X.name) if isinstance(X, pd.Series) else result

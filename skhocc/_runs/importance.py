"""The user's weights of the rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from skhocc._runs.read import per_row
from skhocc._runs.runs import Runs
from skhocc._runs.table import Table, read_table


def weighted_runs(read: Callable[[Table], Runs], table: Table, sample_weight: Any) -> Runs:
    """A row without weight is read as empty, since it would also enter its neighbours' steps."""
    if sample_weight is None:
        return read(table)
    weights = read_table(per_row(sample_weight, "sample_weight", table).to_frame(), "sample_weight").values[
        :, 0
    ]
    if not (np.all(weights >= 0) and weights.any()):
        raise ValueError("sample_weight must be 0 or more in every row, and the weights cannot all be zero.")
    if not weights.all():
        table = replace(table, values=np.where(weights[:, None] > 0, table.values, np.nan))
    runs, weights = read(table), weights / weights[weights > 0].mean(dtype=float)
    return replace(runs, importance=weights if runs.rows is None else weights[runs.rows])

"""The user's weights of the rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from skhocc._runs.read import per_row
from skhocc._runs.runs import Runs
from skhocc._runs.table import Table, nan_rows, read_table

HARMLESS = 0.3  # standard errors of bias


def weighted_runs(read: Callable[[Table], Runs], table: Table, sample_weight: Any) -> Runs:
    """Stretches without weight are read as empty, so that they do not enter their neighbours' steps.

    But that also drops the step into each, by where it leads. If they are many, as where the weights follow
    the state, it would bias the fit, so they stay.
    """
    if sample_weight is None:
        return read(table)
    weights = read_table(per_row(sample_weight, "sample_weight", table).to_frame(), "sample_weight").values[
        :, 0
    ]
    weights = np.where(np.isnan(weights) & nan_rows(table.values), 0.0, weights)
    if not (np.all(weights >= 0) and weights.any()):
        raise ValueError("sample_weight must be 0 or more in every row, and the weights cannot all be zero.")
    is_counted = ~nan_rows(table.values, np.all)
    n_stretches = np.count_nonzero(np.diff(((weights == 0) & is_counted).astype(int), prepend=0) > 0)
    if 0 < n_stretches <= max(HARMLESS * np.sqrt(np.count_nonzero(weights)), 2):
        is_counted &= weights > 0
        table = replace(table, values=np.where(is_counted[:, None], table.values, np.nan))
    runs, weights = read(table), weights / (weights[is_counted].sum() / max(is_counted.sum(), 1) or 1)
    return replace(runs, importance=weights if runs.rows is None else weights[runs.rows])

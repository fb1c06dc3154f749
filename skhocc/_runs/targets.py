"""A given y, and which nodes its columns stand for."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from skhocc._runs.runs import Runs
from skhocc._runs.table import Table, as_pandas, listing, read_table


def read_targets(y: Any) -> Table | None:
    if y is None or isinstance(y, Table):
        return y
    is_list = isinstance(y, list | tuple) and len(y) > 0 and len(getattr(y[0], "shape", ())) > 0
    if not is_list and not isinstance(as_pandas(y), pd.Series | pd.DataFrame):
        y = np.asarray(y)
    is_flat = not is_list and as_pandas(y).ndim == 1
    return replace(
        read_table(y[:, None] if is_flat and isinstance(y, np.ndarray) else y, "y"), is_flat=is_flat
    )


def owners_of(targets: Table, runs: Runs, nodes: list[int]) -> list[int] | None:
    """The column of X whose velocity each column of y is, if names or else the count tell."""
    if targets.labels is not None and runs.table.labels is not None and set(targets.names) <= set(runs.names):
        return [runs.names.index(name) for name in targets.names]
    return nodes if len(nodes) == len(targets.names) else None


def check_targets(targets: Table | None, nodes: Sequence[str]) -> None:
    """Raise unless a y has the columns that a model of these `nodes` was fitted to."""
    if targets is None:
        return
    if len(targets.names) != len(nodes):
        raise ValueError(f"y has {len(targets.names)} columns, but the model has {len(nodes)} nodes.")
    if targets.labels is not None and targets.names != list(nodes) and set(targets.names) == set(nodes):
        raise ValueError(f"The columns of y must be in the order of the model's nodes: {listing(nodes)}.")

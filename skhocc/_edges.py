"""The table of links that every network estimator returns."""

from collections.abc import Sequence

import numpy as np
import pandas as pd


def edge_table(sources: Sequence[str], targets: Sequence[str], **columns: np.ndarray) -> pd.DataFrame:
    """One row for each ordered pair of different nodes, from matrices indexed `[target, source]`."""
    source_names, target_names = np.array(sources, dtype=object), np.array(targets, dtype=object)
    source, target = np.nonzero(source_names[:, None] != target_names)
    pairs = {"source": source_names[source], "target": target_names[target]}
    return pd.DataFrame(pairs | {name: matrix[target, source] for name, matrix in columns.items()})

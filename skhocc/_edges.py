"""The table of links that every network estimator returns."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from skhocc._parameters import check_alpha


def edge_table(sources: Sequence[str], targets: Sequence[str], **columns: np.ndarray) -> pd.DataFrame:
    """One row for each ordered pair of different nodes, from matrices indexed `[target, source]`."""
    source_names, target_names = np.array(sources, dtype=object), np.array(targets, dtype=object)
    source, target = np.nonzero(source_names[:, None] != target_names)
    pairs = {"source": source_names[source], "target": target_names[target]}
    return pd.DataFrame(pairs | {name: matrix[target, source] for name, matrix in columns.items()})


def discoveries(p_values: np.ndarray, alpha: float) -> np.ndarray:
    """What Benjamini and Hochberg's procedure keeps at a false discovery rate of `alpha`; NaN is no test."""
    from scipy import stats  # slow to import

    check_alpha(alpha)
    tested, found = ~np.isnan(p_values), np.zeros(p_values.shape, bool)
    if tested.any():
        found[tested] = stats.false_discovery_control(p_values[tested]) <= alpha
    return found

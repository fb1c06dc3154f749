"""Any scikit-learn transformer as a basis."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone

from skhocc._runs import Table
from skhocc._terms import Foreign, Terms


@dataclass(frozen=True)
class Transform:
    transformer: Any
    labels: pd.Index | None

    def prepare(self, rows: np.ndarray) -> Any:
        return rows if self.labels is None else pd.DataFrame(rows, columns=self.labels, copy=False)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        values = self.transformer.transform(self.prepare(rows))
        return np.asarray(values.toarray() if sparse.issparse(values) else values, dtype=float)


def foreign_terms(transformer: Any, table: Table) -> Terms:
    """Fit a copy of `transformer` on the complete rows, and list its outputs."""
    if not hasattr(transformer, "transform") or isinstance(transformer, type):
        raise TypeError(
            f"A basis must be a transformer, such as PolynomialBasis(order=2); got {transformer!r}."
        )
    rows = table.values[~np.isnan(table.values).any(axis=1)] if table.has_nan else table.values
    transform = Transform(clone(transformer), table.labels)
    transform.transformer.fit(transform.prepare(rows))
    try:
        names = list(transform.transformer.get_feature_names_out())
    except AttributeError:
        names = [
            f"{type(transformer).__name__.lower()}{each}"
            for each in range(transform(rows[:1].copy()).shape[1])
        ]
    return Terms.of_foreign(table.names, Foreign(transform, tuple(map(str, names))))

"""Any scikit-learn transformer as a basis."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from skhocc._runs import Table
from skhocc._terms import Foreign, Terms
from skhocc._wrappers import unwrapped


@dataclass(frozen=True)
class Transform:
    transformer: Any
    labels: pd.Index | None
    n_columns: int | None = None  # that it reads, where more may follow

    def prepare(self, rows: np.ndarray) -> Any:
        return rows if self.labels is None else pd.DataFrame(rows, columns=self.labels, copy=False)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        values = self.transformer.transform(self.prepare(rows[:, : self.n_columns]))
        return np.asarray(values.toarray() if sparse.issparse(values) else values, dtype=float)


def foreign_terms(transformer: Any, table: Table) -> Terms:
    """Fit a copy of `transformer` on the complete rows, and list its outputs."""
    if not hasattr(transformer, "transform") or isinstance(transformer, type):
        raise TypeError(
            f"A basis must be a transformer, such as PolynomialBasis(order=2); got {transformer!r}."
        )
    rows = table.values[~np.isnan(table.values).any(axis=1)] if table.has_nan else table.values
    transform = Transform(clone(transformer), table.labels, rows.shape[1])
    transform.transformer.fit(transform.prepare(rows), None)
    sample = rows[:: len(rows) // 16 + 1]
    if (names := _names_out(transform.transformer)) is None:
        names = [
            f"{type(transformer).__name__.lower()}{each}" for each in range(transform(sample.copy()).shape[1])
        ]
    elif step := _disguising_step(transform, sample, table.names):
        names = [f"({name} after {step})" for name in names]
    return Terms.of_foreign(table.names, Foreign(transform, tuple(names)))


def _names_out(transformer: Any) -> list[str] | None:
    try:
        return list(map(str, transformer.get_feature_names_out()))
    except AttributeError:
        return None


def _disguising_step(transform: Transform, sample: np.ndarray, columns: list[str]) -> str | None:
    """The first step that changes a column and keeps its name, as a scaler does."""
    whole, positions = unwrapped(transform.transformer), {name: at for at, name in enumerate(columns)}
    heads = [whole[: at + 1] for at in range(len(whole))] if isinstance(whole, Pipeline) else [whole]
    for head in heads:
        last = head[-1] if isinstance(head, Pipeline) else head
        if not hasattr(last, "transform"):  # "passthrough"
            continue
        values = Transform(head, transform.labels)(sample.copy())
        for name, column in zip(_names_out(head) or (), values.T, strict=False):
            if name in positions and not np.allclose(column, sample[:, positions[name]], rtol=1e-6, atol=0):
                return type(unwrapped(last)).__name__
    return None

"""What all bases share, and their sums and products."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted

from skhocc._runs import Table, column_positions, read_table
from skhocc._runs.table import MOST_OUTPUT_BYTES, row_slices
from skhocc._terms import Program, Terms
from skhocc._warnings import warn
from skhocc._wrappers import unwrapped
from skhocc.basis._foreign import foreign_terms


class Basis(TransformerMixin, BaseEstimator):
    """Base class of the bases. A frame in gives a frame out, so that time passes through a Pipeline.

    Attributes
    ----------
    support_ : ndarray of bool, shape (n_columns, n_terms)
        The terms that each column's equation may hold.
    """

    def list_terms(self, table: Table) -> Terms:
        """The terms on these columns, as the estimators ask for them; the basis itself stays unfitted."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:
        """List the terms for the columns of `X`; `y` is ignored."""
        table = read_table(X)
        terms = self.list_terms(table)
        table.register(self)
        self.terms_, self._program = terms, Program([term.factors for term in terms.terms])
        return self

    def transform(self, X: Any) -> Any:
        """The terms at each row, shape `(n_rows, n_terms)`. NaN in a column gives NaN in its terms."""
        check_is_fitted(self)
        table = read_table(X, fitted=self)
        shape = len(self.terms_), len(table.values)
        if self.terms_.parameters:
            warn(
                "transform takes the parameters at their starting values, and a later Pipeline step cannot "
                "fit them. Use the nested form: HOCCRegressor(basis), or nest(pipeline)."
            )
        if 8 * shape[0] * shape[1] > MOST_OUTPUT_BYTES:
            raise ValueError(
                f"The basis is too large to hold: {shape[0]:,} terms at {shape[1]:,} rows would take "
                f"{8e-9 * shape[0] * shape[1]:,.0f} GB of memory. Use the nested form, which streams them: "
                "HOCCRegressor(basis), or nest(pipeline)."
            )
        values = np.empty(shape)
        for rows in row_slices(values.T, max(1 << 16, 512 * shape[0])):
            values[:, rows] = self._program(table.values[rows].T)
        return table.like(values.T, self.terms_.names)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the terms, for the fitted columns or for `input_features`."""
        check_is_fitted(self)
        if input_features is None:
            return self.terms_.names.copy()
        if hasattr(self, "feature_names_in_") and not np.array_equal(input_features, self.feature_names_in_):
            raise ValueError("input_features is not equal to feature_names_in_")
        if len(input_features) != self.n_features_in_:
            raise ValueError(
                f"input_features should have length equal to number of features ({self.n_features_in_}), "
                f"got {len(input_features)}"
            )
        return Terms(tuple(map(str, input_features)), self.terms_.terms).names

    @property
    def support_(self) -> np.ndarray:
        check_is_fitted(self)
        return self.terms_.support(range(self.n_features_in_))

    def __add__(self, other: Any) -> "BasisSum":
        return BasisSum(self, other) if hasattr(other, "transform") else NotImplemented

    def __radd__(self, other: Any) -> "BasisSum":
        return BasisSum(other, self) if hasattr(other, "transform") else NotImplemented

    def __mul__(self, other: Any) -> "BasisProduct":
        return BasisProduct(self, other) if hasattr(other, "transform") else NotImplemented

    def __rmul__(self, other: Any) -> "BasisProduct":
        return BasisProduct(other, self) if hasattr(other, "transform") else NotImplemented

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class _Pair(Basis):
    def __init__(self, left: Any, right: Any) -> None:
        self.left = left
        self.right = right


class BasisSum(_Pair):
    """The terms of two bases, each once; written ``left + right``.

    Parameters
    ----------
    left, right : basis or scikit-learn transformer
        Their parameters are searched as ``left__order`` and so on.
    """

    def list_terms(self, table: Table) -> Terms:
        return terms_of(self.left, table) + terms_of(self.right, table)


class BasisProduct(_Pair):
    """Each term of one basis times each term of another; written ``left * right``.

    Bases have no constant, so the product does not hold the factors alone: for those, write ``a + a * b``.

    Parameters
    ----------
    left, right : basis or scikit-learn transformer
        Their parameters are searched as ``left__order`` and so on.

    Examples
    --------
    >>> import pandas as pd
    >>> from skhocc.basis import FourierBasis, PolynomialBasis
    >>> state = PolynomialBasis(order=1, columns=["sst"])
    >>> season = FourierBasis(order=1, period=12, columns=["month"])
    >>> frame = pd.DataFrame({"sst": [0.3, -0.1], "month": [1, 2]})
    >>> (state + state * season).fit(frame).get_feature_names_out().tolist()
    ['sst', 'sst sin(2 pi month/12)', 'sst cos(2 pi month/12)']
    """

    def list_terms(self, table: Table) -> Terms:
        return terms_of(self.left, table) * terms_of(self.right, table)


def terms_of(basis: Any, table: Table) -> Terms:
    """The terms of a basis or of any transformer on these columns. `basis` itself is left unfitted."""
    own = unwrapped(basis)  # it learns nothing from rows, so freezing it changes nothing
    return own.list_terms(table) if isinstance(own, Basis) else foreign_terms(basis, table)


def chosen_columns(columns: Any, table: Table) -> Sequence[int]:
    return range(len(table.names)) if columns is None else column_positions(columns, table.names, "columns")


def checked_order(order: Any) -> int:
    return int(check_scalar(order, "order", Integral, min_val=0, max_val=100))

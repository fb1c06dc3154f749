"""Bases of harmonics."""

import math
from numbers import Real
from typing import Any

from sklearn.utils import check_scalar

from skhocc._runs import Table
from skhocc._terms import SHARED, Factor, Term, Terms, check_term_count
from skhocc.basis._base import Basis, checked_order, chosen_columns


class FourierBasis(Basis):
    """The sine and cosine of each column, and of its multiples.

    Parameters
    ----------
    order : int, default=1
        The highest harmonic.
    period : float, default=2 pi
        The period in the column's own unit: 12 for a month number, 24 for an hour.
    per_node : bool, default=False
        Whether a column's harmonics enter only its own equation.
    columns : list of str or int, optional
        The columns to use, by name or position. By default, all.

    Examples
    --------
    >>> from skhocc.basis import FourierBasis
    >>> FourierBasis(order=2).fit([[0.5]]).get_feature_names_out(["a"]).tolist()
    ['sin(a)', 'cos(a)', 'sin(2 a)', 'cos(2 a)']
    """

    def __init__(
        self, order: int = 1, *, period: float = math.tau, per_node: bool = False, columns: Any = None
    ) -> None:
        self.order = order
        self.period = period
        self.per_node = per_node
        self.columns = columns

    def list_terms(self, table: Table) -> Terms:
        columns, order = chosen_columns(self.columns, table), checked_order(self.order)
        if not 0 < check_scalar(self.period, "period", Real) < math.inf:
            raise ValueError(f"period must be a positive number; got {self.period!r}.")
        count = 2 * order * len(columns)
        check_term_count(*((0, count) if self.per_node else (count,)))
        terms = [
            Term((Factor(kind, column, harmonic, float(self.period)),), column if self.per_node else SHARED)
            for column in columns
            for harmonic in range(1, order + 1)
            for kind in ("sin", "cos")
        ]
        return Terms(tuple(table.names), tuple(terms))

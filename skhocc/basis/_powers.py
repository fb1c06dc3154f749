"""Bases of powers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement
from math import comb
from typing import Any

from skhocc._parameters import one_of
from skhocc._runs import Table
from skhocc._terms import Factor, Term, Terms, check_term_count
from skhocc.basis._base import Basis, checked_order, chosen_columns


class PolynomialBasis(Basis):
    """All products of the columns up to a total degree (Eq. 18).

    Parameters
    ----------
    order : int, default=2
        The highest total degree.
    interactions : bool, default=True
        Whether to include products of different columns. Without them, each source acts through its own
        powers, and the terms grow only in proportion to the columns.
    columns : list of str or int, optional
        The columns to use, by name or position. By default, all.

    Examples
    --------
    >>> from skhocc.basis import PolynomialBasis
    >>> PolynomialBasis(order=2).fit([[2.0, 3.0]]).get_feature_names_out(["x", "y"]).tolist()
    ['x', 'y', 'x^2', 'x y', 'y^2']
    """

    def __init__(self, order: int = 2, *, interactions: bool = True, columns: Any = None) -> None:
        self.order = order
        self.interactions = interactions
        self.columns = columns

    def list_terms(self, table: Table) -> Terms:
        listed = _monomials if one_of(self.interactions, "interactions", (False, True)) else _powers
        monomials = listed(chosen_columns(self.columns, table), checked_order(self.order))
        return Terms(
            tuple(table.names),
            tuple(Term(tuple(Factor("power", *power) for power in each)) for each in monomials),
        )


class AbsoluteBasis(Basis):
    """All products of the columns' absolute values up to a total degree, for noise such as Eq. 17.

    Parameters
    ----------
    order : int, default=1
        The highest total degree.
    columns : list of str or int, optional
        The columns to use, by name or position. By default, all.

    Examples
    --------
    >>> from skhocc.basis import AbsoluteBasis
    >>> AbsoluteBasis(order=2).fit([[2.0, -3.0]]).get_feature_names_out(["x", "y"]).tolist()
    ['|x|', '|y|', 'x^2', '|x| |y|', 'y^2']
    """

    def __init__(self, order: int = 1, *, columns: Any = None) -> None:
        self.order = order
        self.columns = columns

    def list_terms(self, table: Table) -> Terms:
        terms = [
            Term(tuple(Factor("abs" if order % 2 else "power", column, order) for column, order in monomial))
            for monomial in _monomials(chosen_columns(self.columns, table), checked_order(self.order))
        ]
        return Terms(tuple(table.names), tuple(terms))


class NetworkBasis(Basis):
    """Linear coupling between all nodes, and powers of each node in its own equation (Eq. 22).

    In a Pipeline every node gets every term, unless the last step is given ``support``.

    Parameters
    ----------
    order : int, default=3
        The highest power of a node's own state.
    columns : list of str or int, optional
        The columns to use, by name or position. By default, all.

    Examples
    --------
    >>> from skhocc.basis import NetworkBasis
    >>> basis = NetworkBasis(order=2).fit([[2.0, 3.0]])
    >>> basis.get_feature_names_out(["x", "y"]).tolist()
    ['x', 'y', 'x^2', 'y^2']
    >>> basis.support_.astype(int)
    array([[1, 1, 1, 0],
           [1, 1, 0, 1]])
    """

    def __init__(self, order: int = 3, *, columns: Any = None) -> None:
        self.order = order
        self.columns = columns

    def list_terms(self, table: Table) -> Terms:
        columns, order = chosen_columns(self.columns, table), checked_order(self.order)
        check_term_count(len(columns))
        linear = [Term((Factor("power", column),)) for column in columns if order]
        own = [
            Term((Factor("power", column, power),), column)
            for power in range(2, order + 1)
            for column in columns
        ]
        return Terms(tuple(table.names), (*linear, *own))


def _powers(columns: Sequence[int], order: int) -> Iterator[list[tuple[int, int]]]:
    check_term_count(len(columns) * order)
    return ([(column, degree)] for degree in range(1, order + 1) for column in columns)


def _monomials(columns: Sequence[int], order: int) -> Iterator[list[tuple[int, int]]]:
    """Each monomial as pairs of column and exponent, lowest degree first."""
    check_term_count(comb(len(columns) + order, order) - 1)
    for degree in range(1, order + 1):
        for combination in combinations_with_replacement(columns, degree):
            yield sorted(Counter(combination).items())

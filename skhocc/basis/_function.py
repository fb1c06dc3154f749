"""The user's own functions as a basis."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import combinations
from math import comb
from typing import Any

import numpy as np

from skhocc._runs import Table
from skhocc._terms import SHARED, Factor, Foreign, Term, Terms, check_term_count
from skhocc.basis._base import Basis, chosen_columns


class FunctionBasis(Basis):
    """Your own functions of the columns.

    A function of one argument is applied to each column, one of two arguments to each pair of columns,
    and so on. It receives 1-D arrays and works element by element. To pickle the basis, define the
    functions at the top level of a module.

    Parameters
    ----------
    functions : callable, list of callables, or dict from name to callable
        Without a dict, the terms take the functions' own names.
    per_node : bool, default=False
        Whether a term enters only the equation of its first argument. Functions of several columns are
        then applied with each column in first place.
    columns : list of str or int, optional
        The columns to use, by name or position. By default, all.

    Examples
    --------
    >>> import numpy as np
    >>> from skhocc.basis import FunctionBasis
    >>> basis = FunctionBasis({"tanh": np.tanh, "bind": lambda a, b: a * b / (1 + a)})
    >>> basis.fit([[1.0, 2.0]]).get_feature_names_out().tolist()
    ['tanh(x0)', 'tanh(x1)', 'bind(x0, x1)']
    """

    def __init__(self, functions: Any, *, per_node: bool = False, columns: Any = None) -> None:
        self.functions = functions
        self.per_node = per_node
        self.columns = columns

    def list_terms(self, table: Table) -> Terms:
        columns, terms = chosen_columns(self.columns, table), []
        for label, function in _labelled(self.functions).items():
            arity = _arity(label, function, len(columns))
            count = comb(len(columns), arity)
            check_term_count(*((0, arity * count) if self.per_node else (count,)))
            for group in combinations(columns, arity):
                for first in group if self.per_node else group[:1]:
                    reads = (first, *(column for column in group if column != first))
                    name = f"{label}({', '.join(table.names[column] for column in reads)})"
                    foreign = Foreign(_Call(function, reads, name), (name,), reads)
                    terms.append(
                        Term((Factor("foreign", 0, foreign=foreign),), first if self.per_node else SHARED)
                    )
        return Terms(tuple(table.names), tuple(terms))


@dataclass(frozen=True)
class _Call:
    function: Callable[..., Any]
    columns: tuple[int, ...]
    name: str

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        values = np.asarray(
            self.function(*(rows[:, column].astype(float) for column in self.columns)), dtype=float
        )
        if values.shape != (len(rows),):
            raise ValueError(
                f"{self.name} must return one value for each of {len(rows)} rows; got shape {values.shape}."
            )
        return values[:, None]


def _labelled(functions: Any) -> Mapping[str, Any]:
    if isinstance(functions, Mapping):
        return functions
    labelled: dict[str, Any] = {}
    for number, function in enumerate(functions if isinstance(functions, list | tuple) else [functions]):
        name = getattr(function, "__name__", "")
        labelled[name if name.isidentifier() and name not in labelled else f"f{number}"] = function
    return labelled


def _arity(label: str, function: Any, n_columns: int) -> int:
    if not callable(function):
        raise TypeError(f"functions must be callable, and text is never evaluated; got {function!r}.")
    if isinstance(function, np.ufunc):
        arity = function.nin
    else:
        parameters = inspect.signature(function).parameters.values()
        arity = max(
            1,
            sum(
                each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD for each in parameters
            ),
        )
    if arity > n_columns:
        raise ValueError(
            f"The function {label!r} takes {arity} arguments, but there are only {n_columns} columns."
        )
    return arity

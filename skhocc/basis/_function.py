"""The user's own functions as a basis."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import combinations
from math import comb
from numbers import Real
from typing import Any

import numpy as np

from skhocc._runs import Table
from skhocc._runs.table import listing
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
    parameters : dict, optional
        Starting values of unknown constants, such as ``{"K": 1.0}``. Each function gets those that it has
        as arguments, and ``HOCCRegressor(basis)`` fits them. Constants of one name are one, in all terms.

    Examples
    --------
    >>> import numpy as np
    >>> from skhocc.basis import FunctionBasis
    >>> basis = FunctionBasis({"tanh": np.tanh, "bind": lambda a, b: a * b / (1 + a)})
    >>> basis.fit([[1.0, 2.0]]).get_feature_names_out().tolist()
    ['tanh(x0)', 'tanh(x1)', 'bind(x0, x1)']
    """

    def __init__(
        self, functions: Any, *, per_node: bool = False, columns: Any = None, parameters: Any = None
    ) -> None:
        self.functions = functions
        self.per_node = per_node
        self.columns = columns
        self.parameters = parameters

    def list_terms(self, table: Table) -> Terms:
        columns, terms = chosen_columns(self.columns, table), []
        unused = set(starts := _starts(self.parameters))
        for label, function in _labelled(self.functions).items():
            arguments, own = _arguments(function, starts)
            if (arity := len(arguments)) > len(columns):
                raise ValueError(
                    f"The function {label!r} takes {arity} arguments, but there are only {len(columns)} "
                    "columns. Unknown constants go into parameters=."
                )
            unused -= set(own)
            count = comb(len(columns), arity)
            check_term_count(*((0, arity * count) if self.per_node else (count,)))
            for group in combinations(columns, arity):
                for first in group if self.per_node else group[:1]:
                    reads = (first, *(column for column in group if column != first))
                    name = f"{label}({', '.join(table.names[column] for column in reads)})"
                    foreign = Foreign(_Call(function, reads, name, arguments), (name,), reads, own)
                    terms.append(
                        Term((Factor("foreign", 0, foreign=foreign),), first if self.per_node else SHARED)
                    )
        if unused:
            raise ValueError(
                f"parameters names {listing(sorted(unused, key=str))}, but no function has such an argument."
            )
        return Terms(tuple(table.names), tuple(terms))


@dataclass(frozen=True)
class _Call:
    function: Callable[..., Any]
    columns: tuple[int, ...]
    name: str
    arguments: tuple[str, ...]

    def __call__(self, rows: np.ndarray, /, **parameters: Any) -> np.ndarray:
        columns = [rows[:, column].astype(float) for column in self.columns]
        if parameters:  # which may come before the columns
            numbers = {name: np.float64(each) for name, each in parameters.items()}  # whose powers stay real
            columns, parameters = [], numbers | dict(zip(self.arguments, columns, strict=True))
        values = np.asarray(self.function(*columns, **parameters), dtype=float)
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


def _starts(parameters: Any) -> dict[str, float]:
    starts = {} if parameters is None else parameters
    if not isinstance(starts, Mapping) or not all(
        isinstance(each, Real) and np.isfinite(float(each)) for each in starts.values()
    ):
        raise ValueError(
            f"parameters must be a dict of starting values, such as {{'K': 1.0}}; got {parameters!r}."
        )
    return {name: float(each) for name, each in starts.items()}


def _arguments(function: Any, starts: dict[str, float]) -> tuple[tuple[str, ...], dict[str, float]]:
    """The names of those that take columns, and the starts of those that take parameters."""
    if not callable(function):
        raise TypeError(f"functions must be callable, and text is never evaluated; got {function!r}.")
    if isinstance(function, np.ufunc):
        return ("",) * function.nin, {}
    known = inspect.signature(function).parameters
    needed = [
        name
        for name, each in known.items()
        if each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD and name not in starts
    ]
    return tuple(needed or [*known, ""][:1]), {name: each for name, each in starts.items() if name in known}

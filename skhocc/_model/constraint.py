"""What the user knows of the coefficients, by the names of nodes and terms."""

from bisect import bisect_left
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from skhocc._inference.constraints import Constraints
from skhocc._runs.table import listing, name_of
from skhocc._terms import Design

MOST_CONSTRAINTS = 10_000
MOST_CELLS = 1 << 25  # of the covariance of the equations that constraints tie together

Pair = tuple[Hashable, str]


@dataclass(frozen=True)
class Constraint:
    """A known value or bound of a coefficient, or of a weighted sum of coefficients.

    Parameters
    ----------
    weights : (node, term) pair, or dict from such pairs to numbers
        Named as in the index of ``coefficients()``; the constant is the term ``"1"``.
    equals : float, optional
        The value of the sum.
    lower, upper : float, optional
        Bounds on it, instead.

    Examples
    --------
    >>> from skhocc import Constraint
    >>> known_rate = Constraint(("I", "I"), equals=-0.1)
    >>> nothing_is_lost = Constraint({("S", "S I"): 1, ("I", "S I"): 1}, equals=0)
    >>> damped = Constraint(("x", "x'"), upper=0)
    """

    weights: Pair | Mapping[Pair, float]
    _: KW_ONLY
    equals: float | None = None
    lower: float | None = None
    upper: float | None = None

    def __post_init__(self) -> None:
        if not self._by_pair or not all(
            isinstance(pair, tuple) and len(pair) == 2 and _is_number(weight) and np.isfinite(weight)
            for pair, weight in self._by_pair
        ):
            raise ValueError(
                "A constraint's weights are a (node, term) pair, or a dict from such pairs to numbers; got "
                f"{self.weights!r}."
            )
        given = [each for each in (self.equals, self.lower, self.upper) if each is not None]
        if not given or (self.equals is not None and len(given) > 1) or not all(map(_is_number, given)):
            raise ValueError(f"Give a number as equals, or else as lower, upper or both; got {self!r}.")
        lower, upper = self.ends
        if not (lower <= upper and lower < np.inf and upper > -np.inf):
            raise ValueError(f"No value obeys {self!r}.")

    @property
    def _by_pair(self) -> list[tuple[Any, float]]:
        return list(self.weights.items()) if isinstance(self.weights, Mapping) else [(self.weights, 1.0)]

    def named(self, nodes: list[str]) -> list[tuple[tuple[Any, str], float]]:
        """Each pair with its weight, and with the node as a model with these `nodes` names it."""
        return [((name_of(node, nodes) or node, term), weight) for (node, term), weight in self._by_pair]

    @property
    def ends(self) -> tuple[float, float]:
        """The lowest and the highest value of the sum."""
        if self.equals is not None:
            return self.equals, self.equals
        return -np.inf if self.lower is None else self.lower, np.inf if self.upper is None else self.upper

    def __repr__(self) -> str:
        ends = (
            f"{name}={each!r}"
            for name in ("equals", "lower", "upper")
            if (each := getattr(self, name)) is not None
        )
        return f"Constraint({', '.join([repr(self.weights), *ends])})"


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def given_constraints(setting: Any) -> tuple[Constraint, ...]:
    given = [] if setting is None else [setting] if isinstance(setting, Constraint) else setting
    if not isinstance(given, list | tuple) or not all(isinstance(each, Constraint) for each in given):
        raise TypeError(f"constraints must be a list of skhocc.Constraint; got {setting!r}.")
    if len(given) > MOST_CONSTRAINTS:
        raise ValueError(
            f"constraints is limited to {MOST_CONSTRAINTS:,}; got {len(given):,}. Terms that are known to be "
            "zero belong in support=."
        )
    return tuple(given)


def by_place(
    given: Sequence[Constraint], nodes: list[str], design: Design, support: np.ndarray
) -> Constraints:
    """Raises unless some coefficients on the `support` obey them all."""

    @cache
    def places(node: Hashable) -> dict[str, int]:
        if node not in nodes:
            raise ValueError(f"A constraint names the node {node!r}, but the nodes are {listing(nodes)}.")
        equation = nodes.index(str(node))
        names, used = design.names(equation), np.flatnonzero(support[equation])
        return dict(zip(names[used], equation * len(names) + used, strict=True))

    def cell(node: Hashable, term: str) -> int:
        if term not in places(node):
            raise ValueError(
                f"A constraint names the term {term!r}, but the equation of {node!r} has "
                f"{listing(list(places(node)))}."
            )
        return places(node)[term]

    entries = [
        (float(weight), row, cell(*pair))
        for row, each in enumerate(given)
        for pair, weight in each.named(nodes)
    ]
    weights, rows, cells = zip(*entries, strict=True)
    matrix = sparse.csr_array((weights, (rows, cells)), (len(given), support.size))
    matrix.eliminate_zeros()
    found = Constraints(matrix, *np.array([each.ends for each in given], float).T)
    size = max((len(at) for at, _ in found.on(support).parts(np.nonzero(support)[0])), default=0)
    if size**2 > MOST_CELLS:
        raise ValueError(
            f"The constraints tie together equations with {size:,} coefficients, and the limit is "
            f"{int(MOST_CELLS**0.5):,}. Use fewer terms, or support=."
        )
    if not found.are_possible:
        first = bisect_left(range(len(given)), True, key=lambda last: not found[: last + 1].are_possible)
        others = np.flatnonzero(abs(matrix[:first]) @ found[first : first + 1].named)
        raise ValueError(
            f"The constraints contradict each other: no coefficients obey {given[first]!r} along with those "
            "before it" + (f", such as {given[others[0]]!r}." if len(others) else ".")
        )
    return found

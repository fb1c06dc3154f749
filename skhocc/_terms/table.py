"""Terms as data: each a product of factors, open to all nodes or owned by one."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

SHARED = -1
MOST_SHARED_TERMS = 10_000
MOST_OWNED_TERMS = 1_000_000


class TooManyTermsError(ValueError):
    """A basis is past the size limit."""


@dataclass(frozen=True, eq=False)
class Foreign:
    """Terms that someone else's code computes: `(n_rows, n_columns)` to `(n_rows, len(names))`."""

    function: Callable[..., np.ndarray]
    names: tuple[str, ...]
    reads: tuple[int, ...] | None = None  # the columns that they depend on, where known
    parameters: Mapping[str, float] = field(default_factory=dict)  # further arguments, which a fit may change


class Factor(NamedTuple):
    """`x^order`, `|x|^order`, `exp(order x)`, or `sin` or `cos` of `2 pi order (x - minus) / period`.

    `x` is the state in `column`. For a foreign factor, `column` counts the outputs of `foreign`. With
    `minus_order`, of either sign, the angle is `2 pi (order x - minus_order minus) / period`.
    """

    kind: Literal["power", "abs", "sin", "cos", "exp", "foreign"]
    column: int
    order: int = 1
    period: float = math.tau
    minus: int | None = None
    foreign: Foreign | None = None
    minus_order: int | None = None

    @property
    def is_correctable(self) -> bool:
        """Whether Gaussian measurement noise shifts it, by a known amount."""
        return self.kind in ("sin", "cos") or (self.kind == "power" and self.order > 1)

    @property
    def reads(self) -> tuple[int, ...] | None:
        if self.foreign is not None:
            return self.foreign.reads
        return (self.column,) if self.minus is None else (self.column, self.minus)


class Term(NamedTuple):
    factors: tuple[Factor, ...]
    owner: int = SHARED  # the column of the only node whose equation holds it


@dataclass(frozen=True)
class Terms:
    """A basis, fitted to named columns. It has no constant."""

    columns: tuple[str, ...]
    terms: tuple[Term, ...]
    are_columns: bool = False  # the columns are themselves terms, from an earlier Pipeline step

    @classmethod
    def of_columns(cls, columns: Sequence[str]) -> "Terms":
        """Each column as a term."""
        check_term_count(len(columns))
        return cls(
            tuple(columns), tuple(Term((Factor("power", column),)) for column in range(len(columns))), True
        )

    @classmethod
    def of_foreign(cls, columns: Sequence[str], foreign: Foreign) -> "Terms":
        check_term_count(len(foreign.names))
        outputs = range(len(foreign.names))
        return cls(
            tuple(columns), tuple(Term((Factor("foreign", each, foreign=foreign),)) for each in outputs)
        )

    def __len__(self) -> int:
        return len(self.terms)

    def __add__(self, other: "Terms") -> "Terms":
        return self._distinct([*self.terms, *other.terms])

    def __mul__(self, other: "Terms") -> "Terms":
        (shared, owned), (other_shared, other_owned) = self.counts(), other.counts()
        same_owner = sum(count * other_owned[owner] for owner, count in owned.items())
        check_term_count(
            shared * other_shared, shared * other_owned.total() + other_shared * owned.total() + same_owner
        )
        return self._distinct(
            Term(_product(left.factors + right.factors), max(left.owner, right.owner))
            for left in self.terms
            for right in other.terms
            if left.owner == right.owner or SHARED in (left.owner, right.owner)
        )

    @cached_property
    def names(self) -> np.ndarray:
        """A column whose own name is that of another term, or of the intercept, is put in brackets."""
        names = np.array([self._name(term.factors) for term in self.terms], dtype=object)
        others = {"1", *names[~self.are_bare]}
        for position in np.flatnonzero(self.are_bare & (not self.are_columns)):
            while names[position] in others:
                names[position] = f"({names[position]})"
        return names

    @cached_property
    def are_bare(self) -> np.ndarray:
        """Which terms are simply a column."""
        return np.array([_is_bare(term.factors) for term in self.terms], bool)

    @cached_property
    def owners(self) -> np.ndarray:
        return np.array([term.owner for term in self.terms], dtype=np.intp)

    @cached_property
    def degrees(self) -> np.ndarray:
        """The sum of each term's powers and harmonic numbers."""
        return np.array(
            [sum(abs(factor.order) for factor in term.factors) for term in self.terms], dtype=np.intp
        )

    @cached_property
    def reads(self) -> list[frozenset[int]] | None:
        """The columns that each term depends on; None if a foreign transformer hides that."""
        each = [[factor.reads for factor in term.factors] for term in self.terms]
        if any(None in factors for factors in each):
            return None
        return [frozenset(column for factor in factors for column in factor or ()) for factors in each]

    @property
    def is_opaque(self) -> bool:
        """Whether any term comes from code that does not say what it is."""
        return self.are_columns or self.reads is None

    @property
    def is_linear(self) -> bool:
        return not self.are_columns and bool(self.are_bare.all())

    def check_owners(self, nodes: Sequence[int] | None) -> None:
        if nodes is None and np.any(self.owners != SHARED):
            raise ValueError(
                "A per-node basis needs to know each column of y as a column of X. Omit y, or name its "
                "columns alike."
            )

    @cached_property
    def parameters(self) -> dict[str, float]:
        """The constants inside the terms. Two of one name are one."""
        return {name: value for each in self._foreigns for name, value in each.parameters.items()}

    def holding(self, *names: str) -> np.ndarray:
        """Which terms hold any of these constants."""
        foreigns = {each for each in self._foreigns if not each.parameters.keys().isdisjoint(names)}
        return np.array([any(each.foreign in foreigns for each in term.factors) for term in self.terms], bool)

    def at(self, parameters: Mapping[str, float]) -> "Terms":
        """With these values of the constants."""
        changed = {
            each: replace(each, parameters={name: parameters[name] for name in each.parameters})
            for each in self._foreigns
        }
        terms = (
            Term(
                tuple(each._replace(foreign=each.foreign and changed[each.foreign]) for each in factors),
                owner,
            )
            for factors, owner in self.terms
        )
        return replace(self, terms=tuple(terms))

    @cached_property
    def _foreigns(self) -> list[Foreign]:
        return list(
            dict.fromkeys(each.foreign for term in self.terms for each in term.factors if each.foreign)
        )

    def handed_over(self, owners: Mapping[int, int]) -> "Terms":
        """With the terms that these columns own going to those."""
        terms = (term._replace(owner=owners.get(term.owner, term.owner)) for term in self.terms)
        return self._distinct(terms) if owners else self

    def support(self, nodes: Sequence[int]) -> np.ndarray:
        """Which terms each node's equation may hold, `(n_nodes, n_terms)`."""
        return (self.owners == SHARED) | (self.owners == np.asarray(nodes)[:, None])

    @cached_property
    def division(self) -> sparse.csr_array:
        """`[term, other]`: whether the term is the other with lower powers, as a change of origin gives.

        Two last rows and columns serve the intercept and any padding.
        """
        positions, pairs = {term: position for position, term in enumerate(self.terms)}, []
        for position in np.flatnonzero(self.degrees > 1).tolist():
            factors, owner = self.terms[position]
            orders = [range(each.order + 1) if each.kind == "power" else [each.order] for each in factors]
            for lower in list(product(*orders))[:-1]:
                part = tuple(each._replace(order=at) for each, at in zip(factors, lower, strict=True) if at)
                if (other := positions.get(Term(part, owner), positions.get(Term(part)))) is not None:
                    pairs.append((other, position))
        cells = np.array(pairs, np.intp).reshape(-1, 2).T
        return sparse.csr_array((np.ones(len(pairs), bool), tuple(cells)), (len(self) + 2, len(self) + 2))

    def counts(self) -> tuple[int, Counter[int]]:
        """Of the shared terms, and of each owner's."""
        owned = Counter(self.owners.tolist())
        return owned.pop(SHARED, 0), owned

    def _distinct(self, terms: Iterable[Term]) -> "Terms":
        distinct = dict.fromkeys(terms)
        kept = [term for term in distinct if term.owner == SHARED or Term(term.factors) not in distinct]
        return Terms(self.columns, tuple(kept))

    def _name(self, factors: tuple[Factor, ...]) -> str:
        if _is_bare(factors):
            return str(self.columns[factors[0].column])
        return " ".join(map(self._factor_name, factors))

    def _factor_name(self, factor: Factor) -> str:
        if factor.foreign is not None:
            return factor.foreign.names[factor.column]
        name = _operand(self.columns[factor.column])
        if factor.kind in ("power", "abs"):
            base = name if factor.kind == "power" else f"|{self.columns[factor.column]}|"
            return base if factor.order == 1 else f"{base}^{factor.order}"
        if factor.minus is not None and factor.minus_order is not None:
            other = _times(abs(factor.minus_order), _operand(self.columns[factor.minus]))
            name = f"{_times(factor.order, name)} {'-' if factor.minus_order > 0 else '+'} {other}"
            name, factor = name if factor.period == math.tau else f"({name})", factor._replace(order=1)
        elif factor.minus is not None:
            name = f"{name} - {_operand(self.columns[factor.minus])}"
            name = name if factor.order == 1 and factor.period == math.tau else f"({name})"
        if factor.period != math.tau:
            return f"{factor.kind}({2 * factor.order} pi {name}/{factor.period:g})"
        return f"{factor.kind}({ ({1: '', -1: '-'}.get(factor.order, f'{factor.order} ')) }{name})"


def check_term_count(shared: int, owned: int = 0) -> None:
    """Refuse a basis by its size, before it is built."""
    if shared > MOST_SHARED_TERMS:
        raise TooManyTermsError(
            f"The basis is too large: {shared:,} terms in each equation, whose moments alone would take "
            f"{8 * shared**2 / 1e9:,.1f} GB of memory; the limit is {MOST_SHARED_TERMS:,} terms. "
            "Lower the order, restrict columns=, or use NetworkBasis."
        )
    if owned > MOST_OWNED_TERMS:
        raise TooManyTermsError(
            f"The basis is too large: {owned:,} per-node terms, where the limit is {MOST_OWNED_TERMS:,}. "
            "Lower the order or restrict columns=."
        )


def _is_bare(factors: tuple[Factor, ...]) -> bool:
    return len(factors) == 1 and factors[0] == Factor("power", factors[0].column)


def _operand(name: str) -> str:
    return name if re.fullmatch(r"[\w.]+'?(\[k-\d+\])?", name) else f"({name})"


def _times(multiple: int, name: str) -> str:
    return name if multiple == 1 else f"{multiple} {name}"


def _product(factors: tuple[Factor, ...]) -> tuple[Factor, ...]:
    """One spelling for each product, so that equal terms compare equal."""
    absolute: Counter[int] = Counter()
    powers: Counter[int] = Counter()
    for factor in factors:
        if factor.kind in ("power", "abs"):
            (powers if factor.kind == "power" else absolute)[factor.column] += factor.order
    for column in [column for column, order in absolute.items() if order % 2 == 0]:
        powers[column] += absolute.pop(column)
    merged = [Factor("power", *each) for each in powers.items()] + [
        Factor("abs", *each) for each in absolute.items()
    ]
    others = [factor for factor in factors if factor.kind not in ("power", "abs")]
    return (
        *sorted(merged, key=lambda f: (f.column, f.kind)),
        *sorted(others, key=lambda f: (f.column, f.kind, f.order)),
    )

"""Terms laid out for a set of equations: a block that all share, then each equation's own."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from skhocc._terms.program import Product, Program
from skhocc._terms.table import SHARED, Terms

INTERCEPT, PADDING = -1, -2
MOST_MOMENT_BYTES = 4e9


class Design:
    """Equation `i` holds `n_shared + n_own` *places*; `index[i, place]` is the term in each.

    Coefficients are stored by place, `(n_equations, n_places)`, so that a network of N nodes needs N^2
    numbers however many terms its nodes own. Values come as `n_shared + n_equations * n_own` rows.

    `owners` gives, for each equation, the column whose terms it holds. A `dense` design treats all terms
    as shared, and leaves ownership to the support. With a mask of `own` terms, each holds just those.
    """

    def __init__(
        self,
        terms: Terms,
        owners: Sequence[int],
        intercept: bool = True,
        *,
        dense: bool = False,
        own: np.ndarray | None = None,
        variance: np.ndarray | None = None,
    ) -> None:
        self.terms, self.owners, self.intercept, self.dense = terms, list(owners), intercept, dense
        self.own, self.variance = own, variance
        groups: dict[int, list[int]] = {}
        for position, term in enumerate(terms.terms):
            groups.setdefault(SHARED if dense else term.owner, []).append(position)
        shared, lists = groups.pop(SHARED, []), [groups.get(owner, []) for owner in owners]
        if own is not None:
            shared, lists = [], [np.flatnonzero(each).tolist() for each in own]
        shared = [INTERCEPT] * intercept + shared
        self.n_shared, self.n_own = len(shared), max(map(len, lists))
        self._check_size()
        lists = [positions + [PADDING] * (self.n_own - len(positions)) for positions in lists]
        self.index = np.array([shared + positions for positions in lists], dtype=np.intp)

    @cached_property
    def program(self) -> Program:
        """Compiled on first use: a large phase network is fitted without it."""
        places = [*self.index[0, : self.n_shared].tolist(), *self.index[:, self.n_shared :].ravel().tolist()]
        return Program([self._product(each) for each in places], self.variance)

    @property
    def degrees(self) -> np.ndarray:
        return np.append(self.terms.degrees, [0, 0])[self.index]

    def corrected(self, variance: np.ndarray | None) -> "Design":
        """The same layout, with terms that measurement noise of variance `variance` leaves unbiased."""
        factors = (factor for term in self.terms.terms for factor in term.factors)
        if variance is self.variance or not any(factor.is_correctable for factor in factors):
            return self
        return Design(
            self.terms, self.owners, self.intercept, dense=self.dense, own=self.own, variance=variance
        )

    def with_terms(self, terms: Terms) -> "Design":
        """The same layout, for as many others."""
        return Design(
            terms, self.owners, self.intercept, dense=self.dense, own=self.own, variance=self.variance
        )

    def split(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Views of the shared rows, `(n_shared, ...)`, and the own ones, `(n_equations, n_own, ...)`."""
        own = values[self.n_shared : self.program.n_outputs]
        return values[: self.n_shared], own.reshape(len(self.index), self.n_own, *values.shape[1:])

    def combine(self, coef: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Each equation's sum of coefficient times term, `(n_equations, ...)`."""
        shared, own = self.split(values)
        total = (coef[:, : self.n_shared] @ shared.reshape(self.n_shared, values[0].size)).reshape(
            len(coef), *values.shape[1:]
        )
        if self.n_own:
            total += np.einsum("nk,nk...->n...", coef[:, self.n_shared :], own)
        return total

    def correlate(self, values: np.ndarray, series: np.ndarray) -> np.ndarray:
        """Each piece's sums of term times its equation's `series`, `(n_pieces, n_equations, n_places)`."""
        (shared, own), series = self.split(values), series.swapaxes(0, 1)
        sums = series @ shared.transpose(1, 2, 0)
        return np.concatenate([sums, (np.moveaxis(own, 2, 0) @ series[..., None])[..., 0]], axis=-1)

    def of_equation(self, equation: int, values: np.ndarray) -> np.ndarray:
        """One equation's values by place, `(n_places, ...)`."""
        shared, own = self.split(values)
        return np.concatenate([shared, own[equation]]) if self.n_own else shared

    def by_term(self, by_place: np.ndarray, fill: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Spread over `(n_equations, n_terms)`, with the intercepts apart."""
        table = np.full((len(self.index), len(self.terms) + 2), fill, dtype=by_place.dtype)
        np.put_along_axis(table, self.index, by_place, axis=1)
        return table[:, :PADDING], table[:, INTERCEPT]

    def support(self, mask: np.ndarray | None = None, constants: np.ndarray | bool = True) -> np.ndarray:
        """Which places each equation uses, given any mask `(n_equations, n_terms)`, and the intercepts'."""
        used = np.where(self.index == INTERCEPT, np.reshape(constants, (-1, 1)), self.index != PADDING)
        if self.dense:
            mask = self.terms.support(self.owners) & (True if mask is None else mask)
        if mask is not None and mask.size:
            used &= (self.index == INTERCEPT) | np.take_along_axis(mask, np.maximum(self.index, 0), axis=1)
        return used

    def divisors(self, equation: int, places: np.ndarray) -> np.ndarray:
        """Which places hold a term that divides one in these."""
        index, is_given = self.index[equation], np.zeros(len(self.terms) + 2, bool)
        is_given[index[places]] = True
        return (self.terms.division @ is_given)[index]

    def names(self, equation: int | slice) -> np.ndarray:
        """The term in each place."""
        return np.append(self.terms.names, ["", "1"])[self.index[equation]]

    def _product(self, position: int) -> Product | None:
        return self.terms.terms[position].factors if position >= 0 else () if position == INTERCEPT else None

    def _check_size(self) -> None:
        size = 8 * (self.n_shared**2 + len(self.owners) * self.n_own * (2 * self.n_shared + self.n_own))
        if size > MOST_MOMENT_BYTES:
            raise ValueError(
                f"The basis is too large: with {self.n_shared + self.n_own:,} terms in each equation, its "
                f"moments would take {size / 1e9:,.1f} GB of memory, and the limit is "
                f"{MOST_MOMENT_BYTES / 1e9:g} GB. Lower the order or restrict columns=."
            )

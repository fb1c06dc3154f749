"""The one test for a link: that all the terms through which a source enters an equation are zero."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from skhocc._inference.estimate import Estimate
from skhocc._inference.solution import Solution
from skhocc._moments import ordered_qr
from skhocc._moments.whitening import triangular_inverse
from skhocc._terms import Terms

JOINT_WEIGHT = 0.25
BLOCKS_PER_TERM = 4  # for a joint test to be worth its weight


def link_p_value(link: Estimate, weights: np.ndarray) -> np.ndarray:
    """That a link is zero. Its terms lie along the last axis, in one equally large part for each weight.

    Each part is tested on its own, which takes few blocks, and all are tested at once where the blocks allow.
    """
    size = link.value.shape[-1]
    parts = link.map(
        lambda each: each.reshape(*each.shape[:-1], weights.shape[-1], size // weights.shape[-1])
    )
    p_values, weights = np.broadcast_arrays(parts.joint_p_value(), weights)
    if weights.shape[-1] > 1 and link.dof >= BLOCKS_PER_TERM * size:
        p_values = np.concatenate([p_values, link.joint_p_value()[..., None]], axis=-1)
        weights = np.insert((1 - JOINT_WEIGHT) * weights, weights.shape[-1], JOINT_WEIGHT, axis=-1)
    return simes(p_values, weights)


def simes(p_values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """That all hypotheses along the last axis hold. The `weights` sum to one."""
    ranks = np.argsort(p_values, axis=-1)
    ordered, weights = (np.take_along_axis(each, ranks, -1) for each in (p_values, weights))
    return np.minimum(np.min(ordered / np.cumsum(weights, axis=-1), axis=-1), 1)


def incidence_of(terms: Terms, sources: np.ndarray) -> sparse.csr_array:
    """Which terms read which source, given each column's, or -1; then two rows for intercept and padding."""
    if (reads := terms.reads) is None:
        raise ValueError(
            "edges() needs to know which nodes each term depends on, and a transformer from outside skhocc "
            "does not tell. Use the bases in skhocc.basis; FunctionBasis takes your own functions."
        )
    numbers = sources.tolist()
    own = [{numbers[column] for column in each} - {-1} for each in reads]
    columns, ends = [source for each in own for source in each], np.cumsum([0, *map(len, own), 0, 0])
    return sparse.csr_array((np.ones(len(columns), bool), columns, ends), (len(own) + 2, sources.max() + 1))


def link_p_values(
    solution: Solution,
    incidence: sparse.csr_array,
    owners: np.ndarray | None,
    screened: np.ndarray | None = None,
) -> np.ndarray:
    """`[equation, source]`; NaN for each one's owner, and where its terms are none or cannot be identified.

    A source is tested around the terms that were kept: its own, and each of the others, were that added.
    Every candidate has its weight, kept or not, so the level holds after selection. `screened` has the
    p-values of any terms that the design lacks, `(n_equations, n_terms)`, and NaN for the rest.
    """
    design, inverses = solution.terms.design, _Inverses(solution)
    result = np.full((len(design.index), incidence.shape[1]), np.nan)
    for equation, index in enumerate(design.index):
        places = np.flatnonzero(solution.used[equation] | solution.redundant[equation])
        terms, p_values = index[places], solution.coef.at(equation, places).p_value()
        p_values[solution.entangled[equation, places]] = np.nan
        for table, at in (solution.absent, index), (screened, np.arange(len(design.terms))):
            if table is not None:
                others = ~np.isnan(table[equation])
                terms, p_values = np.append(terms, at[others]), np.append(p_values, table[equation, others])
        owner = -1 if owners is None else owners[equation]
        for sources, members, n_kept in by_source(incidence[terms], len(places), owner):
            if members.shape[1] == 1:
                result[equation, sources] = p_values[members[:, 0]]
                continue
            each, weights = p_values[members], _weights(design.terms.degrees[terms[members]])
            known = ~np.isnan(each).any(axis=1)
            sources, members, each, weights = (part[known] for part in (sources, members, each, weights))
            if n_kept > 1 and known.any():
                # The simplest terms weigh most, and so come first.
                order = np.argsort(-weights[:, :n_kept], axis=1, kind="stable")
                weights[:, :n_kept] = np.take_along_axis(weights, order, 1)
                link = inverses.in_turn(equation, places[np.take_along_axis(members, order, 1)])
                if n_kept == members.shape[1]:
                    result[equation, sources] = link_p_value(link, weights)
                    continue
                each[:, :n_kept] = link.p_value()
            result[equation, sources] = simes(each, weights)
    return result


def by_source(
    incidence: sparse.csr_array, n_first: int, skipped: int = -1
) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
    """Sources that have equally many rows, and equally many of the first; a row of those for each."""
    columns = incidence.tocsc()
    sizes = np.diff(columns.indptr)
    firsts = np.diff(np.append(0, np.cumsum(columns.indices < n_first))[columns.indptr])
    kinds = (sizes * (n_first + 1) + firsts) * (np.arange(len(sizes)) != skipped)
    for kind in np.unique(kinds[kinds > 0]).tolist():
        sources, (size, count) = np.flatnonzero(kinds == kind), divmod(kind, n_first + 1)
        yield sources, columns.indices[columns.indptr[sources, None] + np.arange(size)], count


def _weights(degrees: np.ndarray) -> np.ndarray:
    """The terms of one degree share the inverse of its square."""
    weights = np.zeros(degrees.shape)
    for degree in np.unique(degrees).tolist():
        is_own = degrees == degree
        weights += is_own / (degree**2 * np.maximum(is_own.sum(axis=1, keepdims=True), 1))
    return weights / weights.sum(axis=1, keepdims=True)


class _Inverses:
    """Of the triangular factor of an equation's kept terms; the last is remembered."""

    def __init__(self, solution: Solution) -> None:
        self._solution, self._equation, self._inverse = solution, -1, np.empty(0)

    def in_turn(self, equation: int, places: np.ndarray) -> Estimate:
        """The coefficients of each row of terms, made orthogonal to all other terms and to those before.

        Each is then its term's as if the later ones were absent, and does not depend on any offset.
        """
        used, terms = self._solution.used, self._solution.terms
        is_shared = terms.factor.is_dense and np.array_equal(used[equation], used[self._equation])
        if self._equation < 0 or (equation != self._equation and not is_shared):
            columns = terms.factor.of_equation(equation)[:, used[equation]]
            factor = ordered_qr(columns, np.linalg.norm(columns, axis=0), terms.tolerance)[1]
            self._equation, self._inverse = equation, triangular_inverse(factor)
        rows = self._inverse[np.cumsum(used[equation])[places[:, ::-1]] - 1]
        change = np.linalg.inv(np.asarray(np.linalg.qr(rows.mT, mode="r")).mT)[:, ::-1, ::-1]
        return self._solution.coef.at(equation, places).map(lambda each: (change @ each[..., None])[..., 0])

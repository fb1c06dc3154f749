"""Term selection by significance, which has no units and so needs no threshold from the user."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from skhocc._inference.autocovariance import Autocovariance
from skhocc._inference.estimate import Estimate, degrees_of_freedom, ratio
from skhocc._inference.fit import WEAK, Fit
from skhocc._inference.solution import Solution
from skhocc._inference.subsets import (
    EXACT,
    INDEPENDENT_ERRORS,
    MOST_RIVALS,
    SMOOTH_ERROR,
    Rival,
    Search,
    naming_costs,
    prices,
)
from skhocc._inference.system import Subset

ONE_BY_ONE = 12  # with more weak terms than this, several go at once
MOST_ROUNDS = 30
MOST_SEARCHED = 300  # terms; among more, all that the data cannot tell apart are kept


def select_terms(fit: Fit, residuals: Autocovariance) -> tuple[Fit, list[Rival]]:
    """The fit on the terms that the data needs, and any other terms that are known to do as well."""
    fit = _with_steady_residuals(fit)
    support, solution = needed_terms(fit, np.arange(len(fit.system.support))), fit.solution
    field, entangled = solution.field, solution.entangled
    is_exact = (residuals.mean_square < EXACT**2 * field.size) & (residuals.correlation[1] > SMOOTH_ERROR)
    # Significance cannot choose among terms that are combinations of each other, nor spot a solver's error.
    variance = np.maximum(
        is_exact * residuals.mean_square / INDEPENDENT_ERRORS,
        ratio(field.variance, solution.used.sum(axis=1)),
    )
    others, distinct = [], solution.terms.distinct(fit.system.support)
    is_open = (is_exact | entangled.any(axis=1)) & ~solution.lacks_rows & (variance > 0)
    for equation in np.flatnonzero(is_open).tolist():
        places = np.flatnonzero(distinct[equation])
        if len(places) > MOST_SEARCHED:
            support[equation] |= entangled[equation] & np.any(support[equation] & entangled[equation])
            continue
        columns = solution.terms.factor.of_equation(equation)[:, places] / np.sqrt(variance[equation])
        coef = fit.restricted(support).solution.coef.value[equation, places]
        degrees = solution.terms.design.degrees[equation, places]
        search = Search(columns, columns @ coef, prices(degrees, fit.counts.sum()))
        best = search.best([tuple(np.flatnonzero(coef).tolist())], np.zeros(len(places)))
        support[equation, places] = np.isin(np.arange(len(places)), best)
        others.append((equation, places, best, search.excess(best)))
    rivals = [
        rival
        for equation, places, best, excess in others
        for rival in Rival.among(excess, best, partial(_with_terms, support, equation, places))
    ]
    support[solution.lacks_rows] |= entangled[solution.lacks_rows]
    return fit.restricted(support), sorted(rivals, key=lambda each: -each.odds)[:MOST_RIVALS]


def absent_p_values(selected: Fit, full: Solution) -> np.ndarray:
    """`Solution.absent`, by the score test."""
    system, used = selected.system, selected.solution.used
    result = np.where((full.used | full.redundant) & ~system.support, 1.0, np.nan)
    for equation in range(len(used)):
        tested = np.flatnonzero(~np.isnan(result[equation]) & ~full.entangled[equation])
        matrix, pairing = system.total.matrix.of_equation(equation), system.correlator_of_each_term(equation)
        kept = system.subset(equation, np.flatnonzero(used[equation]))
        left_over = partial(_left_over, matrix, kept, pairing[tested])
        result[equation, tested] = _sums(selected, equation).map(left_over).p_value()
    return result


def _sums(fit: Fit, equation: int) -> Estimate:
    """Of correlator times target."""
    parts = fit.system.total.vector[equation], fit.residuals[:, equation], fit.alternatives[:, equation]
    return Estimate(*parts, degrees_of_freedom(fit.counts))


def _with_terms(
    support: np.ndarray, equation: int, places: np.ndarray, subset: tuple[int, ...]
) -> np.ndarray:
    support = support.copy()
    support[equation, places] = np.isin(np.arange(len(places)), subset)
    return support


def needed_terms(fit: Fit, equations: np.ndarray) -> np.ndarray:
    """Drop these equations' weakest terms, and take back any that prove needed, until all stand.

    A term stands if its squared z-score exceeds the logarithm of the number of rows, as in Schwarz's
    criterion, and also the highest that chance would give among so many candidates. Of two terms that
    can stand in for each other, the one of higher degree has to fit better by a margin.
    """
    solution, design = fit.solution, fit.system.terms.design
    threshold = least_t_value(solution)
    degrees = design.degrees
    support = np.zeros_like(solution.used)
    for equation in equations.tolist():
        costs = naming_costs(degrees[equation])
        support[equation, _select(fit, equation, _sums(fit, equation), costs, threshold)] = True
    return support


def least_t_value(solution: Solution) -> float:
    """That a term needs to be kept."""
    z = np.sqrt(max(np.log(solution.counts.sum()), 2 * np.log(max(solution.used.sum(), 1)) + 2))
    return float(-special.stdtrit(solution.coef.dof, special.ndtr(-z)))


def _with_steady_residuals(fit: Fit) -> Fit:
    """Where correlators are weak, take the errors from a fit that leaves the weak directions out.

    The full fit is wild along those, and its residuals would drown every term, the well determined included.
    """
    weak, terms = np.flatnonzero(fit.strength < WEAK), fit.system.terms
    if len(weak) == 0 or fit.moments is None or fit.system.correlators is not None:
        return fit
    working = fit.system.solve(fit.system.total.vector)[1]
    for equation in weak.tolist():
        columns = terms.factor.of_equation(equation)[:, fit.solution.used[equation]]
        basis, factor = np.linalg.qr(columns)
        if terms.inverse is None:
            basis = np.eye(len(columns))[:, fit.solution.used[equation]] @ np.linalg.inv(factor)
        left, correlations, right = np.linalg.svd(
            basis.T @ fit.system.total.matrix.of_equation(equation) @ basis
        )
        strong = correlations > WEAK * fit.counts.sum()
        working[equation] = (
            basis
            @ right[strong].T
            @ (left[:, strong].T @ basis.T @ fit.system.total.vector[equation] / correlations[strong])
        )
    residuals, steady = fit.residuals.copy(), fit.moments.residuals(working)
    residuals[:, weak] = (
        (steady - steady.mean(axis=0))[:, weak] * fit.inflation * np.sqrt(1 + 1 / fit.solution.coef.dof)
    )
    return replace(fit, residuals=residuals)


def _select(fit: Fit, equation: int, sums: Estimate, costs: np.ndarray, threshold: float) -> np.ndarray:
    system, candidates = fit.system, np.flatnonzero(fit.solution.used[equation])
    if len(candidates) >= fit.counts.sum():
        return candidates
    matrix, pairing = system.total.matrix.of_equation(equation), system.correlator_of_each_term(equation)
    t_values = fit.solution.coef.at(equation, candidates).t_value()
    places, subset, seen, design = candidates, None, set(), system.terms.design
    for _ in range(MOST_ROUNDS):
        while len(weak := np.flatnonzero(t_values < threshold)):
            # Far from the origin a product is nearly its divisors, which are then weak only beside it.
            count, weak = len(weak), weak[~design.divisors(equation, places[weak])[places[weak]]]
            order = np.argsort(t_values[weak] ** 2 - costs[places[weak]])
            places = np.delete(places, weak[order[: max(1, (count - ONE_BY_ONE) * 7 // 8)]])
            subset = system.subset(equation, places)
            t_values = sums.map(subset.coefficients).t_value()
        absent = np.setdiff1d(candidates, places)
        if subset is None or len(absent) == 0 or tuple(places) in seen:
            break
        seen.add(tuple(places))
        # What the kept terms leave of an absent term's moment has that term's t-value, were it added.
        gains = sums.map(partial(_left_over, matrix, subset, pairing)).t_value()[absent]
        # Even a weak one is tried, since it may displace a term that only stood in for it.
        # So are the kept terms' divisors, all at once, since products can stand in for those in pairs.
        divisors = absent[design.divisors(equation, places)[absent]]
        trial = np.union1d(places, np.append(divisors, absent[np.argmax(gains**2 - costs[absent])]))
        subset = system.subset(equation, trial)
        places, t_values = trial, sums.map(subset.coefficients).t_value()
    return places[t_values >= threshold]


def _left_over(matrix: np.ndarray, kept: Subset, pairing: np.ndarray, sums: np.ndarray) -> np.ndarray:
    return (sums - sums @ kept.to_working.T @ matrix.T) @ pairing.T

"""Term selection by significance, which has no units and so needs no threshold from the user."""

from functools import partial

import numpy as np
from scipy import special

from skhocc._solution.fit import Fit
from skhocc._solution.solution import Estimate, degrees_of_freedom
from skhocc._solution.system import Subset

ONE_BY_ONE = 12  # with more weak terms than this, several go at once
MOST_ROUNDS = 20


def select_terms(fit: Fit) -> Fit:
    """Drop each equation's weakest terms, and take back any that prove needed, until all stand.

    A term stands if its squared z-score exceeds the logarithm of the number of rows, as in Schwarz's
    criterion, or twice that of the number of candidates, which is as high as chance would reach.
    """
    solution = fit.solution
    dof = degrees_of_freedom(fit.counts)
    z = np.sqrt(max(np.log(fit.counts.sum()), 2 * np.log(max(solution.used.sum(), 1)) + 2))
    threshold = -special.stdtrit(dof, special.ndtr(-z))
    support = np.zeros_like(solution.used)
    for equation in range(len(support)):
        sums = Estimate(
            fit.system.total.vector[equation], fit.imbalances[:, equation], fit.doubts[:, equation], dof
        )
        support[equation, _select(fit, equation, sums, threshold)] = True
    return fit.restricted(support)


def _select(fit: Fit, equation: int, sums: Estimate, threshold: float) -> np.ndarray:
    system, candidates = fit.system, np.flatnonzero(fit.solution.used[equation])
    if len(candidates) >= fit.counts.sum():
        return candidates
    matrix, pairing = system.total.matrix.of_equation(equation), system.correlator_of_each_term(equation)
    places, t_values = (
        candidates,
        fit.solution.coef.map(lambda coef: coef[..., equation, candidates]).t_value(),
    )
    subset = None
    for _ in range(MOST_ROUNDS):
        while n_weak := np.count_nonzero(t_values < threshold):
            places = np.delete(places, np.argsort(t_values)[: max(1, (n_weak - ONE_BY_ONE) * 7 // 8)])
            subset = system.subset(equation, places)
            t_values = sums.map(subset.coefficients).t_value()
        absent = np.setdiff1d(candidates, places)
        if subset is None or len(absent) == 0:
            break
        # What the kept terms leave of an absent term's moment has that term's t-value, were it added.
        gains = sums.map(partial(_left_over, matrix, subset, pairing)).t_value()[absent]
        if gains.max() < threshold:
            break
        places = np.union1d(places, absent[np.argmax(gains)])
        subset = system.subset(equation, places)
        t_values = sums.map(subset.coefficients).t_value()
    return places


def _left_over(matrix: np.ndarray, kept: Subset, pairing: np.ndarray, sums: np.ndarray) -> np.ndarray:
    return (sums - sums @ kept.to_working.T @ matrix.T) @ pairing.T

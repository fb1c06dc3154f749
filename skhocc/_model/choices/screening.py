"""Where the rows are too few to fit all terms, those that each equation may need: forward selection."""

from dataclasses import replace

import numpy as np
from scipy import special

from skhocc._inference import ratio
from skhocc._inference.subsets import naming_costs
from skhocc._model.equation import DriftEquation
from skhocc._model.step import Step
from skhocc._moments import Sides, Whitening
from skhocc._runs import Runs
from skhocc._terms import Design

FEW_TERMS = 100  # that the likelihood can choose among, if the rows outnumber them
ROWS_PER_TERM = 4  # below which the fit of all terms is too vague to start a selection from
ROWS_PER_KEPT = 10  # under each rule
FEWEST_ROWS = 30
MOST_CELLS = 1 << 24
SPANNED = 1e-10  # of a term's square, that the kept ones leave of it


def is_crowded(n_terms: int, n_rows: int) -> bool:
    return n_rows >= FEWEST_ROWS and (
        n_terms + 2 >= n_rows or n_terms > max(FEW_TERMS, n_rows / ROWS_PER_TERM)
    )


def screen_terms(
    runs: Runs, design: Design, support: np.ndarray, nodes: tuple[int, ...] | None, lag: int, rules: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """The terms that any of the rules takes, with their divisors, and the others' p-values; both by term."""
    equation = DriftEquation(Whitening.unchanged(design), nodes, runs.dt, lag)
    rows = runs.spread_rows(max(MOST_CELLS // design.program.n_slots, 1000), lag, 1)
    window = runs.window(rows, 1, lag, 1)
    kept, p_values = np.zeros_like(support), np.zeros(support.shape)
    for rule in rules:
        taken, scores = _forward(design, support, replace(equation, step=Step(rule)).sides(window))
        kept, p_values = kept | taken, np.maximum(p_values, special.chdtrc(1, scores))
    for at, places in enumerate(map(np.flatnonzero, kept)):
        kept[at] |= design.divisors(at, places)
    kept &= support
    return design.by_term(kept)[0], design.by_term(np.where(support & ~kept, p_values, np.nan), np.nan)[0]


def _forward(design: Design, support: np.ndarray, sides: Sides) -> tuple[np.ndarray, np.ndarray]:
    """Each equation takes the term whose correlator best follows its residuals, while one is worth its price.

    Also the squared z-score that each other term is left with.
    """
    weights = 1.0 if sides.weights is None else np.sqrt(sides.weights[:, 0])
    correlators, stacked = (each[..., 0] * weights for each in (sides.correlators, sides.stacked))
    (size, n_places), n_rows = support.shape, correlators.shape[1]
    equations = np.arange(size)
    if design.intercept:  # first, so that no offset costs digits
        constant = correlators[0] / np.linalg.norm(correlators[0])
        correlators, stacked = (each - np.outer(each @ constant, constant) for each in (correlators, stacked))
    terms, rest = stacked[:-size], stacked[-size:]

    def along(series: np.ndarray, values: np.ndarray = correlators) -> np.ndarray:
        return design.correlate(values[:, None], series[:, None])[0]

    # A low price, since the fit that follows drops what it does not need.
    degrees = np.where(support, design.degrees, design.degrees.max() + 1)
    prices = 2 + np.array([naming_costs(each) for each in degrees])
    whole = along(np.ones_like(rest), correlators**2)
    left, taken = whole.copy(), support & (np.arange(n_places) < design.intercept)
    history: list[tuple[np.ndarray, np.ndarray]] = []
    while True:
        is_open = support & ~taken & (left > SPANNED * whole)
        variance = np.vecdot(rest, rest) / np.maximum(n_rows - taken.sum(axis=1), 1)
        scores = ratio(is_open * along(rest) ** 2, left * variance[:, None])
        best = np.argmax(np.where(is_open, scores - prices, -np.inf), axis=1)
        goes_on = (scores > prices)[equations, best]
        if not goes_on.any() or len(history) >= max(n_rows // ROWS_PER_KEPT, 2):
            return taken, scores
        taken[equations, best] |= goes_on
        outputs = best + np.where(best < design.n_shared, 0, equations * design.n_own)
        correlator, term = correlators[outputs] * goes_on[:, None], terms[outputs]
        for earlier, its_term in history:
            correlator -= np.vecdot(earlier, correlator)[:, None] * earlier
            term -= np.vecdot(earlier, term)[:, None] * its_term
        correlator = ratio(correlator, np.linalg.norm(correlator, axis=1, keepdims=True))
        term = ratio(term * goes_on[:, None], np.vecdot(correlator, term)[:, None])
        rest -= np.vecdot(correlator, rest)[:, None] * term
        left -= along(correlator) ** 2
        history.append((correlator, term))

"""A p-value for each link that holds on short records and on smooth phases.

Phases from a filter or from markers have few independent values in a cycle, so a fit absorbs much of the
noise and its own error bars are too small. A score test does not suffer from that: it asks whether the
residuals of the fit *without* the source still follow the source's harmonics, block after block.
"""

from dataclasses import replace

import numpy as np

from skhocc._inference import Estimate, Solution
from skhocc._inference.links import link_p_value
from skhocc._model.equation import DriftEquation
from skhocc._model.phase.layout import Layout
from skhocc._model.phase.planning import count_cycles, is_smooth, is_white, phase_blocks, smoothing_span
from skhocc._model.plan import Plan
from skhocc._moments import Blocks, Moments, Whitening, sum_moments
from skhocc._runs import Runs

ROWS_PER_TERM = 100
CYCLES_PER_TERM = 50
MOST_CELLS = 1 << 25
MOST_PRODUCTS = 1e12
ECHOING = 0.05  # the p-value of a link strong enough to have an echo
LOUDEST_ECHO = 0.5  # with its sampling error, relative to the link
RIDGE = 1e-10  # keeps terms that locked pairs make collinear from stopping the other links' tests


def link_p_values(runs: Runs, plan: Plan, full: Solution, layout: Layout) -> np.ndarray:
    """By score tests, unless the record is so long that the cheaper Wald tests agree with them."""
    n_rows, size = full.counts.sum(), layout.n_places
    blocks = phase_blocks(runs, plan)
    is_long = n_rows > ROWS_PER_TERM * size if is_white(plan) else count_cycles(runs) > CYCLES_PER_TERM * size
    if (
        plan.equation.baseline
        or len(blocks) * size**2 > MOST_CELLS
        or n_rows * layout.n_nodes * size**2 > MOST_PRODUCTS
    ):
        return wald_p_values(full.coef, layout)
    if is_long:
        p_value = wald_p_values(full.coef, layout)
    else:
        p_value = score_p_values(runs, plan.equation, layout, blocks, ~np.eye(layout.n_nodes, dtype=bool))
    span = smoothing_span(runs)
    if not is_smooth(plan) or plan.equation.lag >= span or runs.count(span, 2) < n_rows / 2:
        return p_value
    # What may be the echo of a stronger link the other way must also show from beyond the smoothing.
    strength = layout.strengths(full.coef.value)
    may_be_echo = (p_value.T < ECHOING) & (strength < LOUDEST_ECHO * strength.T)
    return np.fmax(
        p_value, score_p_values(runs, replace(plan.equation, lag=span), layout, blocks, may_be_echo)
    )


def wald_p_values(coef: Estimate, layout: Layout) -> np.ndarray:
    """From the coefficients and their errors, `[target, source]`: right where rows far outnumber terms."""
    p_value = np.full(layout.pairwise.shape, np.nan)
    for target in range(layout.n_nodes):
        places = layout.places(target)
        for kind in np.unique(layout.pairwise[target]):
            sources = np.setdiff1d(np.flatnonzero(layout.pairwise[target] == kind), target)
            if len(sources):
                links = coef.at(target, np.array([places[source] for source in sources]))
                p_value[target, sources] = link_p_value(
                    links, harmonic_weights(layout.harmonics(target, sources[0]))
                )
    return p_value


def score_p_values(
    runs: Runs, equation: DriftEquation, layout: Layout, blocks: Blocks, tested: np.ndarray
) -> np.ndarray:
    """The larger p-value of two score tests, with and without the other oscillators, `[target, source]`.

    The first rules out indirect links. The second guards against a model too rich for the record.
    """
    p_value = np.full(layout.pairwise.shape, np.nan)
    counts = blocks.counts(runs, equation.before, equation.after)
    for target in np.flatnonzero(tested.any(axis=1)).tolist():
        terms = Whitening.unchanged(layout.design(runs.names, [target]))
        moments = sum_moments(
            runs,
            replace(
                equation,
                terms=terms,
                nodes=(target,),
                weights=equation.weights and equation.weights.of_equation(target),
            ),
            blocks,
            apart=True,
        )
        places = layout.places(target)
        whole = _Restricted(moments, np.arange(moments.vector.shape[-1]))
        for source in np.flatnonzero(tested[target]).tolist():
            pair = _Restricted(moments, np.concatenate([[0], places[target], places[source]]))
            p_value[target, source] = np.max(
                [
                    link_p_value(
                        Estimate.of_sums(model.scores(places[source]), counts[:, None]),
                        harmonic_weights(layout.harmonics(target, source)),
                    )
                    for model in (whole, pair)
                ]
            )
    return p_value


def harmonic_weights(harmonics: np.ndarray) -> np.ndarray:
    """Each harmonic's share of a test's false alarms: most for the low ones, where coupling mostly lies."""
    weights = np.abs(harmonics).max(axis=1) ** -2.0
    return weights / weights.sum()


class _Restricted:
    """One equation on some of its places, in ascending order, from the moments of each block."""

    def __init__(self, moments: Moments, places: np.ndarray) -> None:
        self.places = places
        self.matrices = moments.matrix.of_equation(0)[:, places[:, None], places]
        self.vectors = moments.vector[:, 0, places]
        total = self.matrices.sum(axis=0)
        self.inverse = np.linalg.inv(total + RIDGE * total[0, 0] * np.eye(len(places)))
        self.coef = self.inverse @ self.vectors.sum(axis=0)

    def scores(self, tested: np.ndarray) -> np.ndarray:
        """Each block's sum of the tested correlators, less what the others explain, times the residuals."""
        at = np.searchsorted(self.places, tested)
        corner = np.linalg.pinv(self.inverse[np.ix_(at, at)])
        restricted = self.coef - self.inverse[:, at] @ (corner @ self.coef[at])
        return (self.vectors - self.matrices @ restricted) @ (corner @ self.inverse[at]).T

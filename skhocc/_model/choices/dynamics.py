"""Whether the state flows from one row to the next, or jumps.

The wrong reading mistakes the drift's change within a step for further terms, for correlations between the
nodes' noises, and, where the basis lacks those terms, for noise that the earlier state explains. None of
these depends on how the noise varies with the state, as a Gaussian likelihood's verdict would.
"""

from dataclasses import replace

import numpy as np

from skhocc._inference import Estimate, Pilot, ratio
from skhocc._inference.fit import ROUNDING
from skhocc._inference.pilot import LARGE
from skhocc._inference.select import NEGLIGIBLE
from skhocc._inference.sparse import least_t_value, needed_terms
from skhocc._model.choices.pilots import Pilots
from skhocc._model.choices.roughness import kept_share
from skhocc._model.choices.rule import Rule
from skhocc._model.equation import DriftEquation
from skhocc._model.function import Function
from skhocc._model.inertia import OfStates
from skhocc._model.step import Step
from skhocc._moments import sweep
from skhocc._moments.equation import residuals

COUNTED_EQUATIONS = 16
FORGETFUL = 0.15  # the share of the state kept over a step at which Simpson's rule is 5% off
HASTY = 0.75  # the same, at which whole samples are too rough a measure of a flow's delays
HOPELESS = 0.5  # the rule's error, relative to the drift, at which a flow's terms mean nothing


def is_map(pilots: Pilots, flow: DriftEquation, rule: Rule) -> bool:
    """Where the two do about equally well it is a flow, unless the state forgets itself within a step."""
    flow = replace(flow, lag=max(flow.lag, int(pilots.is_rough)))
    pilot, jumps = pilots.small, replace(flow, step=Step())
    if pilot.runs.steps is not None:
        return False
    has_past = pilot.runs.delays.repeat_any(pilots.owners)
    if has_past and pilot.is_strong(jumps) and _kept(pilots, pilot, jumps) < HASTY:
        return True
    is_comparable = pilot.is_strong(jumps) and pilot.is_strong(flow)
    if is_comparable and not _would_show(pilot, jumps, flow):
        return False
    # They meet at the shortest lag that serves the map. One that only the flow needs would hide its misfit.
    shortest = replace(jumps, lag=int(pilots.is_rough))
    if (
        shortest != jumps
        and pilot.is_strong(shortest)
        and not (is_comparable and pilots.autocovariance(pilot, shortest).is_correlated(shortest.lag))
    ):
        jumps, flow = shortest, replace(flow, lag=shortest.lag)
    if not pilot.is_strong(flow) or not pilot.is_strong(jumps):
        return flow.lag == 0 and pilot.is_strong(jumps)
    evidence = _evidence_for_a_map(pilot, jumps, flow, pilots.owners)
    if abs(evidence) < 1 and (large := pilots.of(LARGE)).share > pilot.share:
        pilot, evidence = large, _evidence_for_a_map(large, jumps, flow, pilots.owners)
    if evidence > -1 and _is_forgetful(pilots, pilot, jumps):
        return True
    if evidence < 1 or not rule.error < HOPELESS:
        return evidence > 1
    # With enough terms, a map follows a coarse flow more closely than any rule. That does not make it one.
    some = np.unique(np.linspace(0, len(pilot.support) - 1, COUNTED_EQUATIONS).astype(int))
    in_flow = needed_terms(pilot.fit(flow).spanning(rule.alternatives(flow.step)), some).sum()
    return bool(needed_terms(pilot.fit(jumps), some).sum() <= in_flow + len(some))


def _is_forgetful(pilots: Pilots, pilot: Pilot, jumps: DriftEquation) -> bool:
    """By the velocities, in which a slow input can hide that; or by the map's own slopes."""
    # The measurement noise that a lag suggests also looks like forgetting, but not like overshooting.
    if kept_share(pilot.runs, jumps.nodes) < (-FORGETFUL if jumps.lag else FORGETFUL):
        return True
    return pilots.owners is not None and _kept(pilots, pilot, jumps) < FORGETFUL


def _kept(pilots: Pilots, pilot: Pilot, jumps: DriftEquation) -> float:
    """The share of itself that the typical node keeps over a step."""
    return float(np.median(pilots.residuals(pilot, jumps).own_slopes(pilot.runs)))


def _would_show(pilot: Pilot, jumps: DriftEquation, flow: DriftEquation) -> bool:
    """Whether the two fits would differ by more than their error on all rows."""
    as_map, as_flow = (pilot.fit(each).solution.field for each in (jumps, flow))
    change, error = as_map - as_flow, pilot.share * as_map.variance + NEGLIGIBLE**2 * as_map.size
    return bool(np.mean(ratio(change.size - (1 - pilot.share) * change.variance, error)) > 1)


def _evidence_for_a_map(
    pilot: Pilot, jumps: DriftEquation, flow: DriftEquation, owners: tuple[int, ...] | None
) -> float:
    """The fall in Andrews's moment selection criterion; between -1 and 1 it is within chance.

    A term or a correlation costs its squared t-value, up to the price of keeping it. A misfit has no cap.
    """
    solutions = [pilot.fit(each).solution for each in (jumps, flow)]
    (as_map, as_flow), n_equations = map(Function, solutions), len(pilot.support)
    extremes = pilot.runs.table.extremes[:, pilot.runs.origins, None, None]

    def later_drift(states: np.ndarray) -> np.ndarray:
        """The flow's, at the end of the map's step."""
        nothing, ahead = np.zeros((n_equations, *states.shape[1:])), states.copy()
        if owners is None:
            return nothing
        ahead[list(owners)] += flow.dt * as_map.values(states)
        return as_flow.values_or(nothing, np.clip(ahead, *extremes))

    price, costs, misfits, scales = least_t_value(solutions[0]) ** 2, [], [], []
    for equation, solution in zip((jumps, flow), solutions, strict=True):
        widening = 1 + ratio(NEGLIGIBLE**2 * solution.field.size, solution.field.variance)
        misfit, products = _check_residuals(pilot, equation, later_drift)
        squares = np.diag(products) * np.sqrt(widening)
        pairs = ratio(products**2, np.outer(squares, squares))[np.triu_indices(n_equations, 1)]
        terms = solution.coef.t_value() ** 2 / widening[:, None]
        costs.append(np.append(terms, pairs * solution.counts.sum() / equation.step.span))
        misfits.append(np.maximum(misfit.size - misfit.variance, 0))
        scales.append(
            misfit.variance * widening + ROUNDING**2 * solutions[0].field.size * solutions[1].field.size
        )
    # The flow's own sampling error correlates its residuals a little, so only clear correlations count.
    larger = np.maximum(*costs)
    falls = np.minimum(costs[1], price) - np.minimum(costs[0], price)
    falls *= (larger > price) | (np.arange(len(falls)) < pilot.support.size)
    chance = 2 * np.linalg.norm(falls[larger < 2 * price]) + price / 2
    return float((falls.sum() + np.sum(ratio(misfits[1] - misfits[0], np.minimum(*scales)))) / chance)


def _check_residuals(
    pilot: Pilot, equation: DriftEquation, correlator: OfStates
) -> tuple[Estimate, np.ndarray]:
    """Each equation's mean of one more `correlator` times them, and the sums of their products."""
    fit, design = pilot.fit(equation), equation.terms.design
    coef, n_equations = fit.solution.coef.map(equation.terms.to_working), len(pilot.support)
    sums, slopes = np.zeros((len(pilot.blocks), n_equations)), np.zeros(pilot.support.shape)
    products = np.zeros((n_equations, n_equations))
    for chunk, window in sweep(pilot.runs, equation, pilot.blocks):
        sides, extra = equation.sides(window), window.earlier(equation.lag, correlator)
        rest = residuals(equation, sides, coef.value)
        sums[chunk] += np.vecdot(extra, rest).T
        extra *= 1 if sides.weights is None else sides.weights
        slopes += design.correlate(sides.stacked, extra).sum(axis=0)
        products += np.tensordot(rest, rest, ((1, 2), (1, 2)))
    # What the terms explain of the correlator, the fit has already taken out.
    influence = (sums - sums.mean(axis=0) - np.vecdot(coef.influence, slopes))[..., None] / fit.counts.sum()
    mean = sums.sum(axis=0)[:, None] / fit.counts.sum()
    return Estimate(mean, influence, influence[:0], coef.dof), products

"""Whether each equation's rows are weighted by the inverse of their noise."""

from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from skhocc._inference import Pilot, ratio, select
from skhocc._inference.pilot import MEDIUM, SMALL
from skhocc._inference.select import CERTAIN, squared_bias
from skhocc._inference.subsets import EXACT
from skhocc._model.choices.pilots import Pilots
from skhocc._model.equation import of_nodes
from skhocc._model.noise.plan import NoisePlan
from skhocc._model.plan import Given, Plan
from skhocc._moments.equation import Equation, residuals
from skhocc._moments.weights import GAIN, Weights, may_be_uneven
from skhocc._runs import Runs

FEWEST_ROWS = 200
GLANCE_ROWS = 1024
MOST_CELLS = 1 << 22  # of the matrices; and of the windows on the rows that weights are found from
MOST_PRODUCTS = 1e11  # that weights may add to a fit

AnyPlan = TypeVar("AnyPlan", Plan, NoisePlan)


def with_weights(pilots: Pilots, plan: Plan, given: Given, are_phases: bool = False) -> Plan:
    """Unless they are given, only where the residuals are plain noise: not a misfit, or a solver's error."""
    equation = plan.equation
    if (
        given.is_weighted is False
        or equation.baseline
        or not can_weigh(pilots.runs, equation, given.is_weighted)
    ):
        return plan
    if plan.longest_bridge:
        pilots = replace(pilots, runs=plan.prepared(pilots.runs))
    pilot = pilots.that_fits(plain := replace(equation, terms=pilots.equation.terms, smoothing=1))
    if not pilot.strength(plain):
        return plan
    solution = pilot.fit(plain).solution
    is_exact = np.all(plan.path.autocovariance.mean_square < EXACT**2 * solution.field.size)
    if not given.is_weighted and (is_exact or plan.path.alternatives or not pilot.is_strong(plain)):
        return plan
    support = None if are_phases else pilot.support
    weights = find_weights(pilot.runs, plain, solution.coef.value, support, bool(given.is_weighted))
    pilot = pilots.of(SMALL, True) if plan.is_tapered and weights else pilot
    return confirmed(pilot, plan, weights, bool(given.is_weighted))


def can_weigh(runs: Runs, equation: Equation, is_given: bool | None) -> bool:
    """Whether the rows are enough to find weights, at a cost that is bearable or was asked for."""
    design, n_rows = equation.terms.design, runs.count(equation.before, equation.after)
    n_cells = design.index.size * design.index.shape[1]
    if is_given and n_cells > 16 * MOST_CELLS:
        raise ValueError(
            f"weights='noise' needs a matrix for each equation, here {n_cells:,} numbers, and the limit is "
            f"{16 * MOST_CELLS:,}. Use fewer terms, or weights='auto'."
        )
    is_costly = design.n_shared > design.n_own and (n_cells > MOST_CELLS or n_rows * n_cells > MOST_PRODUCTS)
    return n_rows >= FEWEST_ROWS and bool(is_given or not is_costly)


def find_weights(
    runs: Runs, equation: Any, coef: np.ndarray, support: np.ndarray | None, is_given: bool
) -> Weights | None:
    """From the residuals of `coef`, along the terms of the `support`, or else along the nodes' phases.

    None if the noise follows none of them; or if they are not given, and promise little.
    """
    working, design = equation.terms.to_working(coef), equation.terms.design
    if not (is_given or may_be_uneven(_sample(runs, equation, working, GLANCE_ROWS)[1])):
        return None
    n_slots = max(len(runs.names), design.program.n_slots)
    states, rest = _sample(runs, equation, working, int(np.clip(MOST_CELLS // n_slots, SMALL, MEDIUM)))
    if support is None:
        found = Weights.of_phases(of_nodes(states, equation.nodes), rest)
    else:
        found = Weights.of_terms(partial(design.of_equation, values=design.program(states)), support, rest)
    return found if found.gain > (1 + 1e-9 if is_given else GAIN) else None


def confirmed(pilot: Pilot, plan: AnyPlan, weights: Weights | None, is_given: bool) -> AnyPlan:
    """With the weights, unless they change what is estimated, as they do if the terms lack something."""
    weighted = replace(plan.equation, weights=weights)
    if weights is None or not pilot.strength(weighted):
        return plan
    fits = [pilot.fit(each) for each in (weighted, plan.equation)]
    fields = [each.solution.field for each in fits]
    # Heavy tails, which weights are for, make the plain fit's errors rough. So it must differ beyond doubt.
    is_moved = squared_bias(fields[0], fields[1], CERTAIN).any()
    if not is_given and is_moved and select(fields, pilot.share, is_sorted=False):
        return plan
    coverage = ratio(fits[0].strength, fits[1].strength)
    return replace(plan, equation=weighted, coverage=np.where(coverage > 0, coverage, 1))


def _sample(runs: Runs, equation: Any, coef: np.ndarray, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The states at the correlators' time, and the residuals, of rows from all over the recording."""
    rows, parts = runs.spread_rows(n_rows, equation.before, equation.after), []
    width = (equation.before + equation.after + 1) * max(
        len(runs.names), *(each.program.n_slots for each in equation.designs)
    )
    for some in np.array_split(rows, min(len(rows), 1 + len(rows) * width // MOST_CELLS)):
        window = runs.window(some, 1, equation.before, equation.after)
        sides = equation.sides(window)
        weights = np.ones(len(some)) if sides.weights is None else sides.weights[:, 0]
        rest = residuals(equation, replace(sides, weights=None), coef)[..., 0] * np.sqrt(weights)
        parts.append(np.vstack([window.earlier(equation.before, np.asarray)[..., 0], rest])[:, weights > 0])
    both = np.hstack(parts)
    return both[: -len(coef)], both[-len(coef) :]

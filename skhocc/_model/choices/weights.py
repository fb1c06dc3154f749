"""Whether each equation's rows are weighted by the inverse of their noise."""

from dataclasses import replace
from typing import Any

import numpy as np

from skhocc._inference import Pilot, ratio, select
from skhocc._inference.pilot import SMALL
from skhocc._inference.subsets import EXACT
from skhocc._model.choices.pilots import Pilots
from skhocc._model.plan import Given, Plan
from skhocc._moments.equation import residuals
from skhocc._moments.weights import GAIN, Weights, may_be_uneven
from skhocc._runs import Runs

FEWEST_ROWS = 200
GLANCE_ROWS = 1024
MOST_CELLS = 1 << 22  # of the matrices; and of the windows on the rows that weights are found from
MOST_PRODUCTS = 1e11  # that weights may add to a fit


def with_weights(pilots: Pilots, plan: Plan, given: Given, allowed: np.ndarray | None = None) -> Plan:
    """Unless they are given, only where the residuals are plain noise: not a misfit, or a solver's error."""
    equation = plan.equation
    if given.is_weighted is False or equation.baseline:
        return plan
    if plan.longest_bridge:
        pilots = replace(pilots, runs=plan.prepared(pilots.runs))
    pilot = pilots.that_fits(plain := replace(equation, terms=pilots.equation.terms, smoothing=1))
    if not pilot.strength(plain):
        return plan
    is_exact = np.all(plan.path.autocovariance.mean_square < EXACT**2 * pilot.fit(plain).solution.field.size)
    if not given.is_weighted and (is_exact or plan.path.alternatives or not pilot.is_strong(plain)):
        return plan
    if (weights := find_weights(pilot, plain, bool(given.is_weighted), allowed)) is None:
        return plan
    pilot, weighted = pilots.of(SMALL, True) if plan.is_tapered else pilot, replace(equation, weights=weights)
    if not pilot.strength(weighted) or not (given.is_weighted or are_better(pilot, weighted, equation)):
        return plan
    coverage = ratio(pilot.fit(weighted).strength, pilot.fit(equation).strength)
    return replace(plan, equation=weighted, coverage=np.where(coverage > 0, coverage, 1))


def find_weights(
    pilot: Pilot, equation: Any, is_given: bool, allowed: np.ndarray | None = None
) -> Weights | None:
    """For an `Equation` with `weights`; None unless they are given, or promise a gain at a bearable cost."""
    runs, design = pilot.runs, equation.terms.design
    n_rows, n_cells = runs.count(equation.before, equation.after), design.index.size * design.index.shape[1]
    if n_cells > 16 * MOST_CELLS and is_given:
        raise ValueError(
            f"weights='noise' needs a matrix for each equation, here {n_cells:,} numbers, and the limit is "
            f"{16 * MOST_CELLS:,}. Use fewer terms, or weights='auto'."
        )
    is_costly = n_cells > MOST_CELLS or (design.n_shared > design.n_own and n_rows * n_cells > MOST_PRODUCTS)
    if n_rows < FEWEST_ROWS or (is_costly and not is_given):
        return None
    coef = equation.terms.to_working(pilot.fit(equation).solution.coef.value)
    if not (is_given or may_be_uneven(sampled_residuals(runs, equation, coef, GLANCE_ROWS)[1])):
        return None
    states, rest = sampled_residuals(runs, equation, coef, SMALL)
    values = design.program(states)
    found = Weights.of(
        lambda at: design.of_equation(at, values), pilot.support if allowed is None else allowed, rest
    )
    return found if found and (is_given or found.gain > GAIN) else None


def are_better(pilot: Pilot, weighted: Any, plain: Any) -> bool:
    """If the terms lack something, weights change what is estimated; the plain fit then stands."""
    return (
        select([pilot.fit(each).solution.field for each in (weighted, plain)], pilot.share, is_sorted=False)
        == 0
    )


def sampled_residuals(
    runs: Runs, equation: Any, coef: np.ndarray, n_rows: int
) -> tuple[np.ndarray, np.ndarray]:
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

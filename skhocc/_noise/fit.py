"""The whole fit of a noise: decide on pilot rows, sum all rows once, and finish."""

from dataclasses import dataclass, replace

import numpy as np

from skhocc._moments import Blocks
from skhocc._moments.blocks import affordable_blocks
from skhocc._noise.equation import NoiseEquation, PrintedEquation
from skhocc._noise.pilot import Reach, allowing_for_coarseness, choose_reach, pilot_blocks
from skhocc._runs import Runs
from skhocc._runs.checks import too_few_rows
from skhocc._solution import Fit, Solution, fit_equation
from skhocc._solution.drift import INFLUENCE_CELLS


@dataclass(frozen=True)
class NoisePlan:
    """All that is decided before the rows are summed, and the evidence for it."""

    equation: NoiseEquation | PrintedEquation
    support: np.ndarray
    reach: Reach
    coarseness: float  # the largest share of Q that the drift carries within a step
    doubts: list[np.ndarray]
    is_auto: bool  # the data chose the lag


@dataclass(frozen=True)
class NoiseFit:
    plan: NoisePlan
    solution: Solution
    strength: np.ndarray


def plan_noise(
    runs: Runs, equation: NoiseEquation, support: np.ndarray, lag: int | None, as_printed: bool
) -> NoisePlan:
    """Choose the lag if it is None, and the corrections that the data calls for."""
    residuals, n_nodes = equation.residuals, len(equation.elements.nodes)
    if as_printed:
        reach = choose_reach(runs, residuals, n_nodes, None)
        # Eq. 14 reaches one step less far ahead than behind.
        printed = PrintedEquation(
            equation.terms,
            replace(residuals, drift=None),
            equation.elements,
            lag or reach.lag + 1,
            equation.correlators,
        )
        return NoisePlan(printed, support, reach, 0.0, [], lag is None)

    reach = choose_reach(runs, residuals, n_nodes, lag)
    residuals, coarseness = allowing_for_coarseness(runs, residuals, reach)
    equation = replace(equation, residuals=residuals, lag=reach.lag, taper=reach.taper)
    # A fixed lag asks for the terms as they stand, on which the two forms agree.
    if lag is None and reach.lag > 0 and residuals.nodes is not None:
        blur = np.zeros(len(runs.names))
        blur[residuals.nodes] = reach.memory.measurement_noise()
        equation = replace(equation, terms=equation.terms.corrected(blur if blur.any() else None))
    doubts = []
    if reach.rival is not None:
        rival = replace(equation, lag=reach.rival, taper=reach.rival + 1)
        other, own = (
            fit_equation(runs, each, pilot_blocks(runs, n_nodes), support).solution.coef.value
            for each in (rival, equation)
        )
        doubts = [other - own, own - other]
    return NoisePlan(equation, support, reach, coarseness, doubts, lag is None)


def sum_noise(runs: Runs, plan: NoisePlan) -> Fit:
    equation = plan.equation
    check_margins(runs, equation.before, equation.after)
    blocks = Blocks.covering(runs, affordable_blocks(plan.support.size, INFLUENCE_CELLS))
    memory = equation.before + equation.after - 1
    return fit_equation(runs, equation, blocks, plan.support).joined(blocks.outlasting(memory))


def finish_noise(plan: NoisePlan, fit: Fit) -> NoiseFit:
    fit = fit.doubting(plan.doubts)
    return NoiseFit(plan, fit.solution, fit.strength)


def check_margins(runs: Runs, before: int, after: int) -> None:
    if (usable := runs.count(before, after)) < 2:
        reason = f"{before} earlier and {after} later samples" if before else "a next sample"
        raise ValueError(too_few_rows(runs, usable, reason))

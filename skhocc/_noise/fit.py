"""The whole fit of a noise: decide on pilot rows, sum all rows once, and finish."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from skhocc._noise.coarseness import allowing_for_coarseness
from skhocc._noise.equation import NoiseEquation, PrintedEquation
from skhocc._noise.reach import Reach, choose_reach, pilot_blocks
from skhocc._noise.residuals import Residuals
from skhocc._noise.trials import Trials
from skhocc._runs import Runs
from skhocc._runs.checks import check_margins
from skhocc._solution import Fit, Solution
from skhocc._solution.ladder import next_rung
from skhocc._solution.solution import ratio
from skhocc._streaming import Source


@dataclass(frozen=True)
class NoisePlan:
    """All that is decided before the rows are summed, and the evidence for it."""

    equation: NoiseEquation | PrintedEquation
    support: np.ndarray
    reach: Reach
    coarseness: float  # the largest share of Q that the drift carries within a step
    drift_error: float  # the share of Q that the drift's sampling error can amount to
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
    residuals = equation.residuals
    if as_printed:
        reach = choose_reach(runs, residuals)
        # Eq. 14 reaches one step less far ahead than behind.
        printed = PrintedEquation(
            equation.terms,
            replace(residuals, drift=None),
            equation.elements,
            lag or reach.lag + 1,
            equation.correlators,
        )
        return NoisePlan(printed, support, reach, 0.0, 0.0, [], lag is None)

    trials = Trials(runs, equation, support, pilot_blocks(runs, residuals.n_nodes))
    reach = choose_reach(runs, residuals, lag, trials if lag is None and support.shape[1] > 1 else None)
    doubts, longer = [], next_rung(reach.lag)
    rival = longer, max(reach.taper, longer + 1)
    if lag is None and not reach.is_enough and runs.count(longer, sum(rival)) > 1:
        change = trials.solution(rival).coef.value - trials.solution(reach.span).coef.value
        doubts = [change, -change]
    residuals, coarseness = allowing_for_coarseness(runs, residuals, reach)
    final = replace(equation, residuals=residuals, lag=reach.lag, taper=reach.taper)
    # A fixed lag asks for the terms as they stand, on which the two forms agree.
    if lag is None and reach.lag > 0 and residuals.nodes is not None:
        blur = np.zeros(len(runs.names))
        blur[residuals.nodes] = reach.memory.measurement_noise()
        final = replace(final, terms=final.terms.corrected(blur if blur.any() else None))
    return NoisePlan(final, support, reach, coarseness, _drift_error(residuals, reach), doubts, lag is None)


def _drift_error(residuals: Residuals, reach: Reach) -> float:
    """An error in the drift is the same in every step of the window, so the sum repeats it."""
    if residuals.drift is None:
        return 0.0
    variance = np.sum(residuals.drift.fit.solution.field.sampling_error**2, axis=1)
    return float(np.median(ratio(variance * (2 * reach.lag + reach.taper), np.abs(reach.total))))


def sum_noise(source: Source, runs: Runs, plan: NoisePlan, prepare: Callable[[Runs], Runs] | None) -> Fit:
    equation = plan.equation
    check_margins(runs, equation.before, equation.after)
    return source.fit(runs, equation, plan.support, equation.before + equation.after - 1, prepare)


def finish_noise(plan: NoisePlan, fit: Fit) -> NoiseFit:
    fit = fit.doubting(plan.doubts)
    return NoiseFit(plan, fit.solution, fit.strength)

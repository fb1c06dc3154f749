"""The lag, and the blocks for error bars, where phases are smoother than the noise that drives them.

A filter, or interpolation between markers, mixes each phase with its own future for up to a cycle or two.
Correlators from within that span have seen the noise, so a strong link shows an echo in the other direction.
The bias fades over many samples, too slowly for the doubling of a short lag to notice it.
"""

import math
from dataclasses import replace

import numpy as np

from skhocc._inference.fit import affordable
from skhocc._inference.pilot import MEDIUM
from skhocc._model.choices import Pilots, plan_drift, plan_recording
from skhocc._model.choices.lag import lag_evidence
from skhocc._model.choices.weights import with_weights
from skhocc._model.equation import DriftEquation
from skhocc._model.phase.layout import Layout
from skhocc._model.plan import Given, Plan
from skhocc._moments import Blocks, whiten
from skhocc._moments.blocks import MOST_BLOCKS
from skhocc._runs import Runs

SMOOTH = 0.3  # the correlation of successive residuals
STRONG = 0.6  # the correlators' strength that a longer lag must keep
ROWS_PER_LAG = 100  # on a shorter record the echo is lost in the noise, and power matters more
FEWEST_BLOCKS = 12
PIECES_PER_TERM = 4
SHORTEST_PIECE = 32


def plan_phases(runs: Runs, layout: Layout, given: Given, targets: tuple[int, ...]) -> Plan:
    """Lay out the equations of `targets`, and choose what is left to choose."""
    design = layout.design(runs.names, list(targets))
    equation = DriftEquation(whiten(design, runs, 0, 1), targets, runs.dt)
    # Phases change slowly, so a pilot's piece is nearly one state, and the pieces must outnumber the terms.
    pieces = min(PIECES_PER_TERM * layout.n_places, runs.count(0, 1) // SHORTEST_PIECE)
    blocks = Blocks.of_length(runs, runs.count(0, 1) // pieces) if pieces > MOST_BLOCKS else None
    pilots = Pilots(runs, equation, design.support(), targets, blocks)
    return with_weights(pilots, _past_the_smoothing(pilots, given), given, are_phases=True)


def _past_the_smoothing(pilots: Pilots, given: Given) -> Plan:
    plan, runs, equation = plan_recording(pilots, given), pilots.runs, pilots.equation
    if plan.equation.baseline or plan.longest_bridge:
        equation = replace(equation, baseline=plan.equation.baseline)
        pilots = replace(pilots, runs=plan.prepared(runs), equation=equation)
    is_open = plan.path.alternatives or plan.is_correlated or (is_smooth(plan) and plan.path.lag <= 1)
    if given.lag is not None or not is_open or is_white(plan):
        return plan
    # The lag is then two cycles, or as near to that as the record's length and its noise allow.
    pilot, span = pilots.of(MEDIUM), smoothing_span(runs)
    lag = min(runs.count(0, 1) // ROWS_PER_LAG, span)
    while lag > max(plan.path.lag, span / 20):
        half, whole = (replace(equation, lag=each, step=plan.equation.step) for each in (lag // 2, lag))
        if pilot.strength(whole) > STRONG and pilot.strength(half):
            path = lag_evidence(pilots, pilot, whole, [half, whole], [half])
            longer = plan_drift(pilots, replace(given, lag=lag, smoothing=given.smoothing or 1))
            return replace(
                longer,
                path=path,
                longest_bridge=plan.longest_bridge,
                coverage=plan.coverage,
                rough=plan.rough,
            )
        lag //= 2
    return plan


def is_white(plan: Plan) -> bool:
    """Whether the residuals have no memory, or too little to matter to error bars."""
    bands = np.abs(plan.path.autocovariance.bands.value)
    is_faint = np.all(bands[1:].sum(axis=0) <= SMOOTH * bands[0])
    return plan.equation.lag == 0 and not is_smooth(plan) and bool(is_faint or not plan.is_correlated)


def is_smooth(plan: Plan) -> bool:
    """Whether some oscillator's successive residuals are much alike."""
    return bool(plan.path.autocovariance.correlation[1].max() > SMOOTH)


def phase_blocks(runs: Runs, plan: Plan, is_tapered: bool = False) -> Blocks:
    """Unless the noise is white, blocks of at least two cycles, which grow longer with the record."""
    most, cycles = affordable(plan.equation), count_cycles(runs)
    if not is_white(plan):
        most = min(most, max(int(min(cycles / 2, 3 * math.sqrt(cycles))), FEWEST_BLOCKS))
    return Blocks.covering(
        runs,
        most,
        plan.equation.before + plan.equation.smoothing - 1,
        is_tapered,
        plan.equation.shortest_block,
    )


def count_cycles(runs: Runs) -> float:
    """Of a typical oscillator; of the slower one, where there are two."""
    advance = np.abs(runs.values[runs.stops - 1] - runs.values[runs.starts]).sum(axis=0)
    return float(np.quantile(advance, 0.5, method="lower")) / math.tau


def smoothing_span(runs: Runs) -> int:
    """The rows in two cycles: one phase may have seen a cycle ahead, and the other's step a cycle back."""
    return round(2 * runs.count(0, 1) / max(count_cycles(runs), 1))

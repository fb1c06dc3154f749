"""The lag, and the blocks for error bars, where phases are smoother than the noise that drives them.

A filter, or interpolation between markers, mixes each phase with its own future for up to a cycle or two.
Correlators from within that span have seen the noise, so a strong link shows an echo in the other direction.
The bias fades over many samples, too slowly for the doubling of a short lag to notice it.
"""

import math
from dataclasses import replace

import numpy as np

from skhocc._inference.fit import affordable
from skhocc._model.choices import Pilots, plan_recording
from skhocc._model.choices.weights import with_weights
from skhocc._model.equation import DriftEquation
from skhocc._model.phase.layout import Layout
from skhocc._model.plan import Given, Plan
from skhocc._moments import Blocks, whiten
from skhocc._moments.blocks import MOST_BLOCKS
from skhocc._runs import Runs

SMOOTH = 0.3  # the correlation of successive residuals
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
    plan = plan_recording(pilots, given)
    is_open = plan.path.alternatives or plan.is_correlated or (is_smooth(plan) and plan.path.lag <= 1)
    # The nearest lag on the selector's path to two cycles, or to what the record's length allows.
    least = min(runs.count(0, 1) / ROWS_PER_LAG, smoothing_span(runs)) / math.sqrt(2)
    if given.lag is None and is_open and not is_white(plan) and plan.path.lag < least:
        pilots.least_lag = least
        plan = plan_recording(pilots, replace(given, baseline=plan.equation.baseline))
    return with_weights(pilots, plan, given, are_phases=True)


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

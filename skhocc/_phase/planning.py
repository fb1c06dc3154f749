"""The lag, and the blocks for error bars, where phases are smoother than the noise that drives them.

A filter, or interpolation between markers, mixes each phase with its own future for up to a cycle or two.
Correlators from within that span have seen the noise, so a strong link shows an echo in the other direction.
The bias fades over many samples, too slowly for the doubling of a short lag to notice it.
"""

import math
from dataclasses import replace

import numpy as np

from skhocc._moments import Blocks, DriftEquation, whiten
from skhocc._moments.blocks import MOST_BLOCKS
from skhocc._phase.layout import Layout
from skhocc._runs import Runs
from skhocc._solution import Plan, plan_drift
from skhocc._solution.fit import all_blocks
from skhocc._solution.ladder import Ladder, LagChoice
from skhocc._solution.pilot import QUICK_ROWS
from skhocc._solution.plan import plan_at

SMOOTH = 0.3  # the correlation of successive residuals
STRONG = 0.6  # the correlators' strength that a longer lag must keep
ROWS_PER_LAG = 100  # on a shorter record the echo is lost in the noise, and power matters more
FEWEST_BLOCKS = 12
PIECES_PER_TERM = 4
SHORTEST_PIECE = 32


def plan_phases(runs: Runs, layout: Layout, lag: int | None, targets: list[int]) -> Plan:
    """Lay out the equations of `targets`, and choose the rule and any lag that is left to choose."""
    design = layout.design(runs.names, targets)
    equation = DriftEquation(whiten(design, runs, 0, 1), np.array(targets), runs.dt)
    # Phases change slowly, so a pilot's piece is nearly one state, and the pieces must outnumber the terms.
    pieces = min(PIECES_PER_TERM * layout.n_places, runs.count(0, 1) // SHORTEST_PIECE)
    blocks = Blocks.of_length(runs, runs.count(0, 1) // pieces) if pieces > MOST_BLOCKS else None
    plan = plan_drift(runs, equation, design.support(), lag, None, blocks)
    is_open = plan.rivals or (is_smooth(plan) and plan.equation.lag <= 1)
    return _past_smoothing(runs, plan) if lag is None and is_open and not is_white(plan) else plan


def is_white(plan: Plan) -> bool:
    """Whether the residuals have no memory, or too little to matter to error bars."""
    is_faint = np.all(np.abs(plan.memory.covariance).sum(axis=0) <= SMOOTH * plan.memory.squares)
    return plan.equation.lag == 0 and not is_smooth(plan) and bool(is_faint or not plan.remembers)


def phase_blocks(runs: Runs, plan: Plan) -> Blocks:
    """Unless the noise is white, blocks of at least two cycles, which grow longer with the record."""
    blocks = all_blocks(runs, plan.equation)
    if is_white(plan):
        return blocks
    cycles = count_cycles(runs)
    most = min(cycles / 2, 3 * math.sqrt(cycles), blocks.n_rows / (6 * plan.equation.before + 1))
    return Blocks.covering(runs, min(max(int(most), FEWEST_BLOCKS), len(blocks)))


def count_cycles(runs: Runs) -> float:
    """Of a typical oscillator; of the slower one, where there are two."""
    advance = np.abs(runs.values[runs.stops - 1] - runs.values[runs.starts]).sum(axis=0)
    return float(np.quantile(advance, 0.5, method="lower")) / math.tau


def smoothing_span(runs: Runs) -> int:
    """The rows in two cycles: one phase may have seen a cycle ahead, and the other's step a cycle back."""
    return round(2 * runs.count(0, 1) / max(count_cycles(runs), 1))


def is_smooth(plan: Plan) -> bool:
    """Whether some oscillator's successive residuals are much alike."""
    return bool(plan.memory.correlation[0].max() > SMOOTH)


def _past_smoothing(runs: Runs, plan: Plan) -> Plan:
    """The plan at a lag of two cycles, or as near to it as the record's length and its noise allow."""
    n_rows, equation = runs.count(0, 1), replace(plan.equation, lag=0, smoothing=1)
    span, blocks = smoothing_span(runs), phase_blocks(runs, plan)
    pilot = blocks.thinned(max(4 * QUICK_ROWS, 20 * plan.support.shape[1]))
    ladder = Ladder(runs, equation, plan.support, pilot, pilot, pilot.n_rows / blocks.n_rows)
    lag = min(n_rows // ROWS_PER_LAG, span)
    while lag > max(plan.equation.lag, span / 20):
        if ladder.has_rows(lag) and ladder.strength(lag) > STRONG and ladder.strength(lag // 2):
            return plan_at(ladder, LagChoice(lag, True, ladder.memory(lag), [lag // 2]), None)
        lag //= 2
    return plan

"""The lag, and the blocks for error bars, where phases are smoother than the noise that drives them.

A filter, or interpolation between markers, mixes each phase with its own future for up to a cycle or two.
Correlators from within that span have seen the noise, so a strong link shows an echo in the other direction.
The bias fades over many samples, too slowly for the doubling of a short lag to notice it.
"""

import math
from dataclasses import replace

import numpy as np

from skhocc._moments import Blocks, DriftEquation, residual_memory, whiten
from skhocc._moments.blocks import MOST_BLOCKS
from skhocc._phase.layout import Layout
from skhocc._runs import Runs
from skhocc._solution import Plan, plan_drift
from skhocc._solution.drift import QUICK_ROWS, plan_at
from skhocc._solution.fit import all_blocks
from skhocc._solution.ladder import Ladder, LagChoice

SMOOTH = 0.3  # the correlation of successive residuals
FADED = 0.1
STRONG = 0.6  # the correlators' strength that a longer lag must keep
ROWS_PER_LAG = 100  # on a shorter record the echo is lost in the noise, and power matters more
FEWEST_BLOCKS = 12
PIECES_PER_TERM = 4
SHORTEST_PIECE = 32


def plan_phases(runs: Runs, layout: Layout, lag: int | None, targets: list[int]) -> Plan:
    """Lay out the equations of `targets`, and choose the rule and any lag that is left to choose."""
    design = layout.design(runs.names, targets)
    equation = DriftEquation(whiten(design, runs, 0, 1), np.array(targets), runs.dt)
    # Phases change slowly, so a piece of the pilot is nearly one state, and the pieces must outnumber the terms.
    pieces = min(PIECES_PER_TERM * layout.n_places, runs.count(0, 1) // SHORTEST_PIECE)
    blocks = Blocks.of_length(runs, runs.count(0, 1) // pieces) if pieces > MOST_BLOCKS else None
    plan = plan_drift(runs, equation, design.support(), lag, None, blocks)
    return _past_smoothing(runs, plan) if lag is None and _is_smooth(plan) else plan


def is_white(plan: Plan) -> bool:
    """Whether the residuals have no memory, or too little to matter to error bars."""
    is_faint = np.all(np.abs(plan.memory.covariance).sum(axis=0) <= SMOOTH * plan.memory.squares)
    return plan.equation.lag == 0 and not _is_smooth(plan) and bool(is_faint or not plan.remembers)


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


def _is_smooth(plan: Plan) -> bool:
    return bool(plan.memory.correlation[0].max() > SMOOTH)


def _past_smoothing(runs: Runs, plan: Plan) -> Plan:
    """The plan at the lag where the residuals' memory has faded, or as near to it as the record allows."""
    n_rows, equation = runs.count(0, 1), replace(plan.equation, lag=0, smoothing=1)
    longest = min(n_rows // ROWS_PER_LAG, int(2 * n_rows / max(count_cycles(runs), 1)))
    if longest < 2 * max(plan.equation.lag, 1):
        return plan
    blocks = phase_blocks(runs, plan)
    pilot = blocks.thinned(
        max(QUICK_ROWS, 20 * equation.terms.design.index.shape[1], 2 * longest * len(blocks))
    )
    ladder = Ladder(runs, equation, plan.support, pilot, pilot, pilot.n_rows / blocks.n_rows)
    if not (ladder.has_rows(0) and ladder.strength(0)):
        return plan
    memory = residual_memory(runs, equation, pilot, ladder.fit(0).solution.coef.value, longest)
    has_faded = np.logical_or.accumulate(memory.correlation < FADED).all(axis=1)
    lags = memory.edges[1 : 1 + np.argmax(np.append(has_faded, True))]
    for lag in lags[(lags > plan.equation.lag) & (lags <= longest)][::-1].tolist():
        if ladder.has_rows(lag) and ladder.strength(lag) > STRONG:
            return plan_at(ladder, LagChoice(lag, True, ladder.memory(lag), []), None)
    return plan

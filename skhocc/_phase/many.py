"""The lag and the rule for many oscillators, where pilot fits of all would cost more than the fit itself."""

from dataclasses import replace

import numpy as np

from skhocc._moments import DriftEquation, Memory, Whitening, residual_memory
from skhocc._moments.drift import TWO_TRAPEZOIDS
from skhocc._phase.iteration import Iterate, iterate, residual_sums
from skhocc._phase.layout import Layout
from skhocc._phase.planning import phase_blocks, plan_phases
from skhocc._phase.products import ResidualEquation
from skhocc._runs import Runs
from skhocc._solution import Fit, Plan
from skhocc._solution.fit import all_blocks
from skhocc._solution.plan import Rung

PROBED_ROWS = 1 << 15
FAINT = 0.025  # a correlation of the residuals that biases the drift by about as much
NEGLIGIBLE = 0.3  # of the sampling error


def solve_many(runs: Runs, layout: Layout, lag: int | None) -> tuple[Plan, Fit]:
    """Fit at lag 0 by the trapezoid rule; if that shows a need, a few oscillators choose again for all."""
    terms = Whitening.unchanged(layout.design(runs.names), np.sqrt(0.5))
    equation = DriftEquation(terms, np.arange(layout.n_nodes), runs.dt, lag or 0, "trapezoid")
    found = iterate(runs, equation, all_blocks(runs, equation))
    fit, memory = found.as_fit(equation), _memory(runs, equation, found, 8)
    coef, error = fit.solution.coef, _trapezoid_error(runs, equation, found)
    chance = 4.5 / np.sqrt(memory.counts[:, 0].sum() + 1)
    remembers = bool(np.abs(memory.correlation).max() > max(FAINT, chance))
    if not lag and not remembers and np.linalg.norm(error) < NEGLIGIBLE * np.linalg.norm(coef.sampling_error):
        rung = Rung(0, coef.value, coef.stderr, float(np.median(fit.strength)), 0.0, 0.0)
        rule_error = float(np.linalg.norm(error) / np.linalg.norm(coef.value))
        return Plan(equation, fit.system.support, memory, False, [rung], rule_error, [], [], []), fit
    del found, fit, coef  # their matrices are most of the memory
    likeness = np.argsort(memory.correlation[0])
    return _solve_as_scouted(runs, layout, lag, terms, sorted(likeness[[0, len(likeness) // 2, -1]].tolist()))


def _solve_as_scouted(
    runs: Runs, layout: Layout, lag: int | None, terms: Whitening, scouts: list[int]
) -> tuple[Plan, Fit]:
    def for_all(of_scouts: np.ndarray) -> np.ndarray:
        filled = np.full(terms.design.index.shape, np.nan)
        filled[scouts] = of_scouts
        return filled

    pilot, nodes = plan_phases(runs, layout, lag, scouts), list(range(layout.n_nodes))
    equation = replace(pilot.equation, terms=terms, nodes=np.array(nodes), smoothing=1)
    rungs = [replace(rung, coef=for_all(rung.coef), stderr=for_all(rung.stderr)) for rung in pilot.rungs]
    plan = replace(pilot, equation=equation, support=terms.design.support(), rungs=rungs, rule_doubts=[])
    blocks = phase_blocks(runs, plan)
    rivals = [iterate(runs, replace(equation, lag=rival), blocks).coef for rival in plan.rivals]
    found = iterate(runs, equation, blocks)
    plan = replace(plan, memory=_memory(runs, equation, found, pilot.memory.edges[-1]))
    plan = plan.corrected(nodes, len(nodes))
    scale, design = np.ones(found.coef.shape), plan.equation.terms.design
    if plan.is_corrected:
        # Correcting a harmonic for measurement noise only rescales it, by the value of its cosine at zero.
        at_zero = design.split(design.program(np.zeros((len(nodes), 1))))[1]
        scale[:, 1:] = np.repeat(at_zero[:, 1::2, 0], 2, axis=1)
        found.matrices.corner[...] /= scale[..., None].astype(np.float32)
    plan = replace(plan, lag_doubts=[(rival - found.coef) / scale for rival in rivals])
    return plan, replace(found, coef=found.coef / scale).as_fit(plan.equation)


def _memory(runs: Runs, equation: DriftEquation, found: Iterate, reach: int) -> Memory:
    residuals = ResidualEquation.of(replace(equation, lag=0), found.coef)
    blocks = all_blocks(runs, equation).thinned(PROBED_ROWS)
    return residual_memory(runs, residuals, blocks, np.zeros((len(found.coef), 1)), reach)


def _trapezoid_error(runs: Runs, equation: DriftEquation, found: Iterate) -> np.ndarray:
    """How far Simpson's rule would move each coefficient."""
    blocks = all_blocks(runs, equation).thinned(PROBED_ROWS)
    rough, fine = (
        residual_sums(runs, ResidualEquation.of(replace(equation, rule=rule), found.coef), blocks).sum(axis=0)
        for rule in (TWO_TRAPEZOIDS, "simpson")
    )
    return found.matrices.solve(rough - fine) * found.counts.sum() / blocks.n_rows

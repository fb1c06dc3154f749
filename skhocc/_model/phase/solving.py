"""From runs of phases to a plan and its sums."""

from dataclasses import replace

from skhocc._inference.fit import fit_recording
from skhocc._model.equation import Baseline
from skhocc._model.phase.layout import Layout
from skhocc._model.phase.many import solve_many
from skhocc._model.phase.planning import is_white, phase_blocks, plan_phases, smoothing_span
from skhocc._model.phase.solver import Solved, check_size, fits_directly, is_worth_iterating, solve
from skhocc._model.phase.unwrap import unwrapped_phases
from skhocc._model.plan import Given, Plan
from skhocc._runs import Runs
from skhocc._runs.cleaning import Cleaning
from skhocc._runs.outliers import Outliers
from skhocc._runs.source import Source

MANY = 8  # oscillators


def solve_phases(
    source: Source, runs: Runs, layout: Layout, given: Given, cleaning: Cleaning
) -> tuple[Plan, Solved, Outliers | None]:
    """Plan on `runs`, the source's pilot. Raises if the model is too large."""
    has_baseline = not isinstance(given.baseline, str) and given.baseline
    if source.is_lazy or has_baseline or not is_worth_iterating(layout, runs.count(given.lag or 0, 2)):
        check_size(layout)
    if layout.n_nodes >= MANY and not (source.is_lazy or has_baseline):
        found = solve_many(
            runs, layout, given if fits_directly(layout) else replace(given, baseline=Baseline())
        )
        if found is not None:
            return *found, None
    plan = plan_phases(runs, layout, given, tuple(range(layout.n_nodes)))
    runs = plan.prepared(runs)
    if not source.is_lazy:
        solved = solve(runs, layout, plan.equation, phase_blocks(runs, plan, plan.is_tapered))
        return replace(plan, equation=solved.equation), solved, None
    fit, outliers = fit_recording(
        source,
        runs,
        plan.equation,
        plan.support,
        lambda piece: plan.prepared(cleaning(unwrapped_phases(piece, check=False))),
        memory=0 if is_white(plan) else smoothing_span(runs) // 2,
        is_tapered=plan.is_tapered,
    )
    return plan, Solved(replace(plan.equation, terms=fit.system.terms), fit), outliers

"""From runs of phases to a plan and its sums: directly, or by iteration where the oscillators are many."""

from dataclasses import replace

from skhocc._inference import Fit, fit_equation
from skhocc._inference.fit import fit_recording
from skhocc._model.phase.iteration import NotConvergedError
from skhocc._model.phase.layout import Layout
from skhocc._model.phase.many import solve_many
from skhocc._model.phase.planning import is_white, phase_blocks, plan_phases, smoothing_span
from skhocc._model.phase.unwrap import unwrapped_phases
from skhocc._model.plan import Given, Plan
from skhocc._runs import Runs
from skhocc._runs.cleaning import Cleaning
from skhocc._runs.outliers import Outliers
from skhocc._runs.source import Source
from skhocc._terms.design import MOST_MOMENT_BYTES

FEWEST_NODES = 8
FEWEST_PRODUCTS = 4e9  # in a direct sum; below it, that takes about a second
MOST_DIRECT_BYTES = 6e8  # of one copy of the matrices; a direct fit holds several


def solve_phases(
    source: Source, runs: Runs, layout: Layout, given: Given, cleaning: Cleaning
) -> tuple[Plan, Fit, Outliers | None]:
    """Plan on `runs`, the source's pilot. Raises if the model is too large for either way."""
    has_baseline = not isinstance(given.baseline, str) and given.baseline
    may_iterate = not source.is_lazy and given.smoothing in (None, 1) and not has_baseline
    if may_iterate and _is_worth_iterating(layout, runs.count(given.lag or 0, 2)):
        try:
            return *solve_many(runs, layout, replace(given, smoothing=1)), None
        except NotConvergedError:
            pass
    if not fits_directly(layout):
        raise ValueError(
            f"The model is too large: {layout.n_nodes} oscillators with up to {layout.n_places:,} terms "
            f"each have {layout.matrix_bytes / 1e9:,.1f} GB of moments, and the limit is "
            f"{MOST_DIRECT_BYTES / 1e9:g} GB, or {MOST_MOMENT_BYTES / 1e9:g} GB for difference coupling on "
            "a long record, in memory, of oscillators that are not locked. Lower the order, or fit fewer "
            "columns."
        )
    plan = plan_phases(runs, layout, given, tuple(range(layout.n_nodes)))
    runs = plan.prepared(runs)
    if not source.is_lazy:
        return (
            plan,
            fit_equation(runs, plan.equation, phase_blocks(runs, plan, plan.is_tapered), plan.support),
            None,
        )
    memory = 0 if is_white(plan) else smoothing_span(runs) // 2
    return plan, *fit_recording(
        source,
        runs,
        plan.equation,
        plan.support,
        lambda piece: plan.prepared(cleaning(unwrapped_phases(piece, check=False))),
        memory=memory,
        is_tapered=plan.is_tapered,
    )


def fits_directly(layout: Layout) -> bool:
    return layout.matrix_bytes <= MOST_DIRECT_BYTES


def _is_worth_iterating(layout: Layout, n_rows: int) -> bool:
    is_large = layout.n_nodes >= FEWEST_NODES and n_rows * layout.matrix_bytes / 8 > FEWEST_PRODUCTS
    is_held = layout.matrix_bytes <= MOST_MOMENT_BYTES
    return is_large and is_held and not layout.pairwise.any() and n_rows > 4 * layout.n_places

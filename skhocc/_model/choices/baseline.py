"""Whether levels, trends or cycles bias the fit, and over how many rows a level may count as constant."""

from collections.abc import Callable
from dataclasses import replace
from itertools import takewhile

import numpy as np

from skhocc._inference import Estimate, ratio, select
from skhocc._inference.fit import WEAK
from skhocc._inference.pilot import LARGE
from skhocc._inference.select import LENIENT, STRICT, UNEXPECTED, squared_bias
from skhocc._inference.subsets import EXACT
from skhocc._model.choices.driven import is_driven
from skhocc._model.choices.glance import Glance, is_slow
from skhocc._model.choices.pilots import Pilots
from skhocc._model.cycles import find_periods, strongest_line
from skhocc._model.equation import Baseline, DriftEquation
from skhocc._model.plan import Plan
from skhocc._model.residuals import Residuals
from skhocc._model.step import Step

FEWEST_ROWS = 256
SHORTEST_WINDOW, LONGEST_WINDOW = 16, 1 << 14
FEWEST_WINDOWS = 16
FEWEST_RUNS = 4  # whose levels are looked for directly
IDLE = 1e-7  # the strength of correlators that have nothing but a baseline

Planner = Callable[[Baseline], tuple[Pilots, Plan]]


def choose_baseline(pilots: Pilots, plan: Plan, planner: Planner) -> Baseline:
    """`plan` is that without any. Cycles come first, since they would pass for levels in short windows."""
    runs, pilot = pilots.runs, pilots.that_fits(plan.equation)
    if runs.count(0, 1) < FEWEST_ROWS or not pilot.strength(plan.equation):
        return Baseline()
    if np.all(plan.path.autocovariance.mean_square < EXACT**2 * pilot.fit(plan.equation).solution.field.size):
        return Baseline()  # nothing is left to explain
    residuals = _residuals(pilots, plan)
    if plan.evident_noise.all() and residuals.nodes and not is_driven(runs, residuals, plan.evident_noise):
        return Baseline()  # nor here; and what is left of an oscillation without its cycle would be noise
    glance = Glance.at_all(runs, residuals)
    if strongest_line(glance.velocities) and (periods := find_periods(runs, replace(residuals, drift=None))):
        path = [Baseline(), Baseline(0, periods)]
        if _best(*planner(path[1]), path, bool(strongest_line(glance.residuals))):
            pilots, plan = planner(path[1])
            glance = Glance.at_all(pilots.runs, residuals := _residuals(pilots, plan))

    has_runs = len(runs.starts if runs.cells is None else runs.breaks) >= FEWEST_RUNS
    is_expected, is_possible = Glance.at_runs(pilots.runs, residuals).by_run() if has_runs else (False, False)
    is_expected, plain = is_expected or is_slow(glance.residuals), plan.equation.baseline
    if not (is_expected or is_possible or is_slow(glance.terms)):
        return plain
    longest = min(
        runs.count(0, 1) // FEWEST_WINDOWS, LONGEST_WINDOW, 8 * int(np.max(runs.limits - runs.starts))
    )
    path = [
        replace(plain, window=longest >> halving)
        for halving in range((longest // SHORTEST_WINDOW).bit_length())
    ]
    # A baseline lengthens the lag, so the windows are compared at the lag that a short one leaves.
    plan = planner(path[min(2, len(path) - 1)])[1]
    return _best(
        pilots, plan, [plain, *[replace(path[0], is_stationary=True)] * has_runs, *path], is_expected
    )


def _residuals(pilots: Pilots, plan: Plan) -> Residuals:
    return pilots.residuals(pilots.that_fits(plan.equation), plan.equation)


def _best(pilots: Pilots, plan: Plan, path: list[Baseline], is_expected: bool) -> Baseline:
    """The first stands unless another shows it to be biased by about its error, or more."""
    pilot = replace(pilots, equation=replace(pilots.equation, baseline=path[1])).of(LARGE)

    def is_usable(equation: DriftEquation) -> bool:
        return pilot.strength(equation) > max(
            IDLE, WEAK * pilot.strength(replace(equation, lag=0, step=Step()))
        )

    plain, *others = (replace(plan.equation, baseline=each) for each in path)
    if not pilot.strength(plain) or not (others := list(takewhile(is_usable, others))):
        return path[0]
    # The states' spread is mostly the baseline's, so each direction counts by its error instead.
    fields = [pilot.fit(each).solution.field for each in (plain, *others)]
    errors = np.median([each.sampling_error for each in fields[1:4]], axis=0)
    first, *rest = (_in_units(each, errors) for each in fields)
    level = (LENIENT if is_expected else STRICT) / min(len(rest), 3)
    biases = [ratio(squared_bias(first, each, level), pilot.share * first.variance).mean() for each in rest]
    if not max(biases[: None if is_expected else 3]) > UNEXPECTED:
        return path[0]
    return path[1 + select(rest, pilot.share, is_expected=True, is_sorted=False)]


def _in_units(field: Estimate, errors: np.ndarray) -> Estimate:
    """Without the constant, which holds the mean level."""
    return field.map(lambda each: (each / np.where(errors > 0, errors, np.inf))[..., 1:])

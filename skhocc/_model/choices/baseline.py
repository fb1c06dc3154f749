"""Whether levels, trends or cycles bias the fit, and over how many rows a level may count as constant."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import takewhile

import numpy as np

from skhocc._inference import Estimate, Pilot, ratio, select
from skhocc._inference.pilot import LARGE, MEDIUM
from skhocc._inference.select import LENIENT, STRICT, UNEXPECTED, squared_bias
from skhocc._inference.subsets import EXACT
from skhocc._model.choices.driven import is_driven
from skhocc._model.choices.glance import Glance, is_slow
from skhocc._model.choices.pilots import Pilots
from skhocc._model.cycles import find_periods, strongest_line
from skhocc._model.equation import Baseline, DriftEquation
from skhocc._model.plan import Plan
from skhocc._model.residuals import Residuals
from skhocc._moments import Blocks
from skhocc._runs import Runs

FEWEST_ROWS = 256
SHORTEST_WINDOW, LONGEST_WINDOW = 16, 1 << 14
FEWEST_WINDOWS = 16
FEWEST_RUNS = 4  # whose levels are looked for directly
WITNESSES = 3  # the windows that the fit without any is tested against
IDLE = 1e-7  # the strength of correlators that have nothing but a baseline

Planner = Callable[[Baseline], tuple[Pilots, Plan]]


def choose_baseline(pilots: Pilots, plan: Plan, planner: Planner, has_levels: bool) -> Baseline:
    """`plan` is that without any. Cycles come first, since they would pass for levels in short windows."""
    runs, pilot = pilots.runs, pilots.that_fits(plan.equation)
    if runs.count(0, 1) < FEWEST_ROWS or not pilot.strength(plan.equation):
        return Baseline()
    if np.all(plan.path.autocovariance.mean_square < EXACT**2 * pilot.fit(plan.equation).solution.field.size):
        return Baseline()  # nothing is left to explain
    glance = Glance.at_all(runs, residuals := _residuals(pilots, plan))
    lengths = runs.episodes.stops - runs.episodes.starts
    longest = min(runs.count(0, 1) // FEWEST_WINDOWS, LONGEST_WINDOW, 8 * int(lengths.max()))
    trend = (np.inf,) * (has_levels and glance.is_steep and _is_noisy(pilots, plan))
    if strongest_line(glance.velocities) and _is_noisy(pilots, plan):
        path = [Baseline(), Baseline(0, periods := find_periods(runs, replace(residuals, drift=None)))]
        # A steep trend would drown the test.
        if periods and (
            trend or _best(runs, *planner(path[1]), path, bool(strongest_line(glance.residuals)))
        ):
            pilots, plan = planner(Baseline(0, periods))
            glance = Glance.at_all(pilots.runs, residuals := _residuals(pilots, plan))
    if not has_levels:
        return plan.equation.baseline

    has_runs = len(lengths) >= FEWEST_RUNS
    close, plain = Glance.at_runs(pilots.runs, residuals) if has_runs else glance, plan.equation.baseline
    is_expected, is_possible = close.by_run() if has_runs else (False, False)
    if not (is_expected := is_expected or is_slow(glance.residuals, glance.slack)) and not trend:
        is_possible = (is_possible or is_slow(glance.terms)) and close.is_misfit_within(FEWEST_WINDOWS)
        if not (is_possible and _differs(pilots, plan, longest, has_runs)):
            return plain
    windows = [longest >> halving for halving in range((longest // SHORTEST_WINDOW).bit_length())]
    path = [Baseline(each, plain.periods + trend) for each in windows]
    # A baseline lengthens the lag, so the windows are compared at the lag that a short one leaves.
    levelled, short = planner(path[min(2, len(path) - 1)])
    if plan.path.alternatives and short.path.lag > max(plan.path.lag, 1):
        return plain  # the memory that keeps the fit from settling is not a baseline's
    path = [plain, *[replace(path[0], is_stationary=True)] * has_runs, *path]
    return _best(pilots.runs, levelled, short, path, is_expected)


def _residuals(pilots: Pilots, plan: Plan) -> Residuals:
    return pilots.residuals(pilots.that_fits(plan.equation), plan.equation)


def _is_noisy(pilots: Pilots, plan: Plan) -> bool:
    """Whether anything but measurement noise would be left of an oscillation without its cycle."""
    if pilots.owners is None or not plan.evident_noise.all():
        return True
    nearest = replace(plan, equation=replace(plan.equation, lag=min(plan.equation.lag, 1)))
    return is_driven(pilots.runs, _residuals(pilots, nearest), plan.evident_noise)


def _differs(pilots: Pilots, plan: Plan, window: int, has_runs: bool) -> bool:
    """Whether windows change the fit on a few of them. On long strides, a glance can be fooled."""
    whole = Blocks.of_length(pilots.runs, window)
    plain = replace(plan.equation, lag=min(plan.equation.lag, 1))
    blocks = Blocks(
        whole.starts[:: max(len(whole) // (4 * FEWEST_WINDOWS), 1)], min(window, MEDIUM // FEWEST_WINDOWS)
    )
    pilot = Pilot(pilots.runs, blocks, pilots.support, 1.0)
    for rows, is_stationary in (max(window // 4, SHORTEST_WINDOW), False), (window, has_runs):
        other = replace(plain, baseline=replace(plain.baseline, window=rows, is_stationary=is_stationary))
        if pilot.strength(plain) and pilot.strength(other) > IDLE:
            fields = [pilot.fit(each).solution.field for each in (plain, other)]
            first, second = (_in_units(each, fields[1].sampling_error) for each in fields)
            if squared_bias(first, second, LENIENT / 2).any():
                return True
    return False


def _best(runs: Runs, pilots: Pilots, plan: Plan, path: list[Baseline], is_expected: bool) -> Baseline:
    """The first stands unless one of the next shows it to be biased by about its error, or more.

    The `runs` hold the first one's cycles, and the `pilots` those of the others.
    """
    pilot = replace(pilots, equation=replace(pilots.equation, baseline=path[1])).of(LARGE)

    def is_usable(equation: DriftEquation) -> bool:
        return pilot.strength(equation) > IDLE

    plain, *others = (replace(plan.equation, baseline=each) for each in path)
    unlevelled = replace(pilot, runs=runs)
    if not unlevelled.strength(plain) or not (is_usable(others[0]) and pilot.is_strong(others[0])):
        return path[0]
    # The states' spread is mostly the baseline's, so each direction counts by its error instead.
    errors = pilot.fit(others[int(path[1].is_stationary)]).solution.field.sampling_error
    first = _in_units(unlevelled.fit(plain).solution.field, errors)
    level = LENIENT / WITNESSES if is_expected else STRICT

    def fields(most: int | None = None) -> Iterator[Estimate]:
        return (
            _in_units(pilot.fit(each).solution.field, errors) for each in takewhile(is_usable, others[:most])
        )

    biases = (
        ratio(squared_bias(first, each, level), pilot.share * first.variance)
        for each in fields(WITNESSES + is_expected)
    )
    if not any(each.mean() > UNEXPECTED for each in biases):
        return path[0]
    best = 1 + select(fields(), pilot.share, is_expected=True, is_sorted=False)
    return path[0 if WITNESSES < best == len(others) else best]  # levels would have let the fit settle


def _in_units(field: Estimate, errors: np.ndarray) -> Estimate:
    """Without the constant, which holds the mean level."""
    return field.map(lambda each: (each / np.where(errors > 0, errors, np.inf))[..., 1:])

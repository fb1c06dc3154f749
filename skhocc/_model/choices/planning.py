"""The order of the choices: held inputs, rule, lag, map or flow, measurement noise, smoothing.

They are made again if bridges or a baseline prove to bias the fit.

Each depends on the rows and on the choices before it, but not on whether those were given or chosen. So a
fit with its own choices fixed has the same coefficients.
"""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from skhocc._inference.pilot import LARGE
from skhocc._model.choices.baseline import choose_baseline
from skhocc._model.choices.bridges import choose_bridges
from skhocc._model.choices.dynamics import is_map
from skhocc._model.choices.held import find_held, input_columns
from skhocc._model.choices.lag import choose_lag, choose_smoothing
from skhocc._model.choices.pilots import Pilots
from skhocc._model.choices.rule import Rule, choose_rule
from skhocc._model.cycles import with_cycles
from skhocc._model.equation import Baseline, DriftEquation
from skhocc._model.plan import Given, LagPath, Plan
from skhocc._model.residuals import column_variances
from skhocc._model.step import Step
from skhocc._runs.checks import check_margins


def plan_recording(pilots: Pilots, given: Given) -> Plan:
    """`plan_drift`, with the bridges and the baseline."""
    plan = plan_drift(pilots, given)
    if (longest := choose_bridges(pilots, plan.equation)) is not None:
        pilots = replace(pilots, runs=pilots.runs.with_bridges(longest))
        plan = replace(plan_drift(pilots, given), longest_bridge=longest)

    # The baseline is chosen without a given lag or rule, whose bias it would only change.
    free = replace(given, lag=None, rule="euler" if given.rule == "euler" else None)

    @cache
    def planned(is_free: bool, baseline: Baseline) -> tuple[Pilots, Plan]:
        equation, rough = replace(pilots.equation, baseline=baseline), None
        own = replace(pilots, runs=with_cycles(pilots.runs, equation, None), equation=equation)
        if baseline.periods and own.small.strength(first := first_candidate(own, Given(held=given.held))):
            rough = own.residuals(own.of(LARGE), first)
            own = replace(own, runs=with_cycles(pilots.runs, equation, rough))
        return own, replace(
            plan_drift(own, free if is_free else given),
            longest_bridge=longest,
            coverage=own.small.coverage,
            rough=rough,
        )

    if isinstance(baseline := given.baseline, str):
        if given.is_weighted:
            return plan
        baseline = choose_baseline(pilots, plan, partial(planned, True), has_levels=baseline == "auto")
    return planned(given.lag is None and given.rule == free.rule, baseline)[1] if baseline else plan


def plan_drift(pilots: Pilots, given: Given) -> Plan:
    first = first_candidate(pilots, given)
    if given.dynamics != "map" and (plan := _as_flow(pilots, first, given)) is not None:
        return plan
    first = replace(first, step=Step("euler", input_columns(pilots), "map"))
    path = choose_lag(pilots, first, given.lag is not None)
    return _with_measurement_noise(pilots, replace(first, lag=path.lag), path, given)


def first_candidate(pilots: Pilots, given: Given) -> DriftEquation:
    """The equation with its held inputs, at the shortest lag that is in question."""
    step = Step(given.rule or ("euler" if given.dynamics == "map" else "trapezoid"))
    step = replace(step, dynamics="inertial") if pilots.runs.positions else step
    first = replace(pilots.equation, lag=given.lag or 0, step=step)
    check_margins(pilots.runs, first.lag, first.after + (given.smoothing or 1) - 1)
    held = pilots.runs.with_copies(find_held(pilots) if given.held is None else given.held)
    first = replace(first, step=replace(step, held=held))
    is_given = given.measurement_noise is not None and given.measurement_noise.any()
    if step.is_inertial and given.lag is None:  # a second difference reaches one row back, too
        first, lagged = replace(first, lag=1), replace(first, lag=2)
        check_margins(pilots.runs, first.lag, first.after)
        is_noisy = pilots.small.strength(lagged) and (is_given or _evident_noise(pilots, lagged).any())
        return lagged if is_noisy else first
    # Near an attractor, some combination of the terms can be mostly measurement noise. Lag 0 fits that
    # noise itself, which leaves clean residuals and narrow errors around nonsense.
    if (
        given.lag is None
        and (pilots.is_rough or is_given)
        and pilots.small.strength(lagged := replace(first, lag=1))
    ):
        return lagged
    return first


def _as_flow(pilots: Pilots, first: DriftEquation, given: Given) -> Plan | None:
    """None if the rows are better read as a map."""
    needs_rule = given.rule != "euler" or given.dynamics is None
    rule = choose_rule(pilots.small, first) if needs_rule else Rule(first.step)
    flow = first if given.rule else replace(first, step=rule.step)
    path = choose_lag(pilots, flow, given.lag is not None)
    flow = replace(flow, lag=path.lag)
    if needs_rule and flow.lag != first.lag:  # noise may have spoilt the fits at the first lag
        rule = choose_rule(pilots.small, flow)
    if given.dynamics is None and is_map(pilots, replace(flow, step=rule.step), rule):
        return None
    flow = flow if given.rule else replace(flow, step=rule.step)
    plan = _with_measurement_noise(pilots, flow, path, given)
    if given.rule == "euler":
        return plan
    return replace(plan, rule_error=rule.error, rule_alternatives=rule.alternatives(flow.step))


def _with_measurement_noise(pilots: Pilots, equation: DriftEquation, path: LagPath, given: Given) -> Plan:
    """The plan that allows for it, in the correlators and in the terms."""
    evident = _evident_noise(pilots, equation)
    variance = evident if given.measurement_noise is None else given.measurement_noise
    smoothing, terms = given.smoothing or 1, equation.terms
    if equation.lag:
        terms = terms.corrected(
            column_variances(pilots.runs, pilots.owners, variance, equation.step.rule, path.autocovariance)
        )
        if variance.any() and given.smoothing is None and not path.alternatives:
            smoothing = choose_smoothing(pilots, equation)
    return Plan(replace(equation, terms=terms, smoothing=smoothing), pilots.support, path, evident, variance)


def _evident_noise(pilots: Pilots, equation: DriftEquation) -> np.ndarray:
    pilot = pilots.that_fits(equation)
    if equation.step.is_map and equation.lag and pilot.share < 1:
        pilot = pilots.of(LARGE)  # the error of a map's slope enters in full
    residuals = pilots.residuals(pilot, equation)
    if (pilots.is_rough or equation.step.is_inertial) and not pilot.is_strong(equation):
        # A wild fit multiplies the noise into its own residuals. The velocities alone show it better.
        residuals = replace(residuals, drift=None)
        return residuals.measurement_noise(pilots.runs, residuals.autocovariance(pilots.runs, 0))
    return residuals.measurement_noise(pilots.runs, pilots.autocovariance(pilot, equation))

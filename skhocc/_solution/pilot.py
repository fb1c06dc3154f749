"""Choosing a drift's rule and lag on pilot rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from skhocc._moments import Blocks, DriftEquation
from skhocc._moments.drift import TWO_TRAPEZOIDS
from skhocc._runs import Runs
from skhocc._runs.checks import check_margins
from skhocc._solution.fit import INFLUENCE_CELLS, all_blocks
from skhocc._solution.ladder import Ladder, LagChoice, squared_bias
from skhocc._solution.plan import Plan, plan_at
from skhocc._solution.solution import ratio

QUICK_ROWS = 1 << 13
THOROUGH_ROWS = 1 << 18
THOROUGH_PRODUCTS = 2e9  # multiplications in one pilot fit
MOST_SMOOTHING = 16


def plan_drift(
    runs: Runs,
    equation: DriftEquation,
    support: np.ndarray,
    lag: int | None,
    rule: str | None,
    blocks: Blocks | None = None,
) -> Plan:
    """Choose whichever of `lag` and `rule` is None, on pilot rows from the start of each of `blocks`."""
    equation = replace(equation, lag=lag or 0, rule=rule or "trapezoid")
    check_margins(runs, equation.before, equation.after)
    blocks, design = blocks or all_blocks(runs, equation, INFLUENCE_CELLS // 32), equation.terms.design
    n_equations, n_places = design.index.shape
    quick = max(QUICK_ROWS, 12 * n_places)
    thorough = max(
        quick, min(THOROUGH_ROWS, int(THOROUGH_PRODUCTS / (n_equations * n_places * (3 + design.n_own))))
    )
    # Weak memory matters the more, the longer the recording, so it is sought in a fixed share of the rows.
    listened = quick if lag is not None and rule is not None else max(thorough // 2, blocks.n_rows // 8)

    def ladder(n_rows: int) -> Ladder:
        pilot = blocks.thinned(n_rows)
        if pilot is not blocks:
            heard = blocks.thinned(max(pilot.n_rows, listened))
            thinned = Ladder(runs, equation, support, pilot, heard, pilot.n_rows / blocks.n_rows)
            # Thinned rows can fall into the gaps, or miss the few at which some term is not zero.
            if thinned.has_rows(equation.lag) and thinned.strength(equation.lag) > 0.05:
                return thinned
        return Ladder(runs, equation, support, blocks, blocks, 1.0)

    pilot, trapezoid_error = _with_rule(ladder(quick), lag or 0) if rule is None else (ladder(quick), None)
    if lag is not None:
        return plan_at(pilot, LagChoice(lag, True, pilot.memory(lag), []), trapezoid_error)
    # A few rows can confirm lag 0 or 1, but it takes many to tell where a memory ends.
    is_final = pilot.share == 1 or thorough < 2 * quick
    choice = (
        pilot.climb() if is_final or not pilot.remembers(pilot.memory(pilot.first_rung), 1, np.inf) else None
    )
    if choice is None or not (is_final or (choice.lag <= 1 and choice.is_settled)):
        pilot = replace(ladder(thorough), equation=pilot.equation)
        choice = pilot.climb()
    return _revised(
        pilot, choice, trapezoid_error, lambda: pilot if is_final else ladder(min(4 * quick, thorough))
    )


def _with_rule(ladder: Ladder, lag: int) -> tuple[Ladder, np.ndarray | None]:
    """The ladder under the better rule at this lag, and the trapezoid's error in each coefficient."""
    rules = {
        rule: ladder
        if rule == ladder.equation.rule
        else replace(ladder, equation=replace(ladder.equation, rule=rule))
        for rule in ("trapezoid", "simpson", TWO_TRAPEZOIDS)
    }
    if not all(each.has_rows(lag) and each.strength(lag) for each in rules.values()):
        return rules["trapezoid"], None
    fine, rough = (rules[rule].fit(lag).solution for rule in ("simpson", TWO_TRAPEZOIDS))
    variance = rules["trapezoid"].variance(lag)
    gain = np.mean(ratio(squared_bias(rough.field - fine.field), variance)) / ladder.share
    cost = np.mean(ratio(rules["simpson"].variance(lag) - variance, variance))
    return rules["simpson" if gain > max(cost, 0) + 0.1 else "trapezoid"], rough.coef.value - fine.coef.value


def _revised(
    ladder: Ladder, choice: LagChoice, trapezoid_error: np.ndarray | None, fresh: Callable[[], Ladder]
) -> Plan:
    """Choose the rule again, if noise had spoilt the fit at lag 0; and the smoothing, on a `fresh` ladder."""
    if trapezoid_error is not None and choice.lag > 0:
        better, trapezoid_error = _with_rule(ladder, choice.lag)
        if better is not ladder:
            ladder, choice = better, better.climb()
    plan = plan_at(ladder, choice, trapezoid_error)
    if choice.lag and choice.is_settled and choice.memory.measurement_noise().any():
        return replace(plan, equation=_smoothed(replace(fresh(), equation=ladder.equation), choice.lag))
    return plan


def _smoothed(ladder: Ladder, lag: int) -> DriftEquation:
    """Average the correlators over more rows for as long as that makes the fit more precise."""
    while ladder.has_rows(lag + 2 * ladder.equation.smoothing):
        smoother = replace(ladder, equation=replace(ladder.equation, smoothing=2 * ladder.equation.smoothing))
        if (
            np.mean(ratio(smoother.variance(lag), ladder.variance(lag))) > 0.99
            or smoother.equation.smoothing > MOST_SMOOTHING
        ):
            break
        ladder = smoother
    return replace(ladder.equation, lag=lag)

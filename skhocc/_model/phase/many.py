"""The choices for many oscillators, where pilot fits of all would cost more than the fit itself."""

from dataclasses import replace

import numpy as np

from skhocc._inference import ratio
from skhocc._inference.fit import affordable
from skhocc._inference.pilot import MEDIUM
from skhocc._model.choices.rule import Rule
from skhocc._model.choices.weights import find_weights
from skhocc._model.equation import DriftEquation
from skhocc._model.function import Function
from skhocc._model.inertia import TWO_TRAPEZOIDS
from skhocc._model.phase.layout import Layout
from skhocc._model.phase.planning import phase_blocks, plan_phases
from skhocc._model.phase.products import DifferenceFunction, ResidualEquation
from skhocc._model.phase.solver import Solved, solve
from skhocc._model.plan import Given, LagPath, Plan
from skhocc._model.residuals import Residuals, by_column
from skhocc._model.step import Step
from skhocc._moments import Blocks, Whitening
from skhocc._moments.weights import Weights
from skhocc._runs import Runs


def solve_many(runs: Runs, layout: Layout, given: Given) -> tuple[Plan, Solved] | None:
    """Three oscillators choose for all: those with the least, the middle and the most correlated residuals.

    None if they find a baseline, which takes a plan for all.
    """
    terms, nodes = Whitening.unchanged(layout.design(runs.names)), tuple(range(layout.n_nodes))
    first = DriftEquation(terms, nodes, runs.dt, given.lag or 0, Step("trapezoid"))
    blocks = Blocks.covering(runs, affordable(first), first.lag)
    solved = solve(runs, layout, first, blocks)
    residuals = _residuals(layout, solved)
    evident = residuals.measurement_noise(
        runs, autocovariance := residuals.autocovariance(runs, 4 * first.lag, MEDIUM)
    )
    scouts = np.unique(np.argsort(autocovariance.correlation[1])[[0, len(nodes) // 2, -1]])
    if given.lag is None and not autocovariance.is_correlated():
        given = replace(given, lag=0)
    plan = plan_phases(runs, layout, given, tuple(scouts.tolist()))
    if (chosen := plan.equation).baseline:
        return None

    runs, terms = plan.prepared(runs), solved.equation.terms
    equation = replace(solved.equation, lag=chosen.lag, step=chosen.step, smoothing=chosen.smoothing)
    if chosen.weights:
        equation = replace(equation, weights=_weights(runs, layout, equation, solved.fit.solution.coef.value))
    if equation.lag:
        equation = replace(equation, terms=terms.corrected(by_column(evident, nodes, len(nodes))))
    final = phase_blocks(runs, replace(plan, equation=equation), plan.is_tapered)
    if equation != solved.equation or final.length != blocks.length or final.taper or plan.longest_bridge:
        del solved  # its matrices are most of the memory
        solved = solve(runs, layout, equation, final)
        autocovariance = _residuals(layout, solved).autocovariance(runs, 4 * equation.lag, MEDIUM)
    strength = next(each.strength for each in plan.path.candidates if each.lag == equation.lag)
    return replace(
        plan,
        equation=solved.equation,
        support=solved.fit.system.support,
        path=replace(_path_for_all(plan.path, scouts, solved), autocovariance=autocovariance),
        evident_noise=evident,
        measurement_noise=evident,
        rule_alternatives=_rule_alternatives(plan, solved),
        coverage=solved.fit.strength / strength if equation.weights and strength else 1.0,
    ), solved


def _path_for_all(path: LagPath, scouts: np.ndarray, solved: Solved) -> LagPath:
    """The evidence stays that of the scouts; the changes that the intervals must reach become everyone's."""

    def padded(of_scouts: np.ndarray) -> np.ndarray:
        filled = np.full(solved.fit.system.support.shape, np.nan)
        filled[scouts, : of_scouts.shape[1]] = of_scouts
        return filled

    remainder = []
    if path.remainder:
        before, here = [each for each in path.candidates if each.lag <= path.lag][-2:]
        multiple = ratio(np.linalg.norm(path.remainder), np.linalg.norm(here.coef - before.coef))
        remainder = [-multiple * solved.change(lag=before.lag)]
    return replace(
        path,
        candidates=[
            replace(each, coef=padded(each.coef), stderr=padded(each.stderr)) for each in path.candidates
        ],
        alternatives={lag: solved.change(lag=lag) for lag in path.alternatives},
        remainder=remainder,
    )


def _rule_alternatives(plan: Plan, solved: Solved) -> list[np.ndarray]:
    if not plan.rule_alternatives:
        return []
    rough, fine = (solved.change(step=Step(rule)) for rule in (TWO_TRAPEZOIDS, "simpson"))
    return Rule(plan.equation.step, plan.rule_error, rough - fine).alternatives(plan.equation.step)


def _residuals(layout: Layout, solved: Solved) -> Residuals:
    function = (Function if layout.pairwise.any() else DifferenceFunction)(solved.fit.solution)
    return Residuals.of(function, solved.equation, solved.equation.nodes)


def _weights(runs: Runs, layout: Layout, equation: DriftEquation, coef: np.ndarray) -> Weights | None:
    equation = replace(equation, smoothing=1)
    if not layout.pairwise.any():
        equation, coef = ResidualEquation.of(equation, coef), np.zeros((len(coef), 1))
    return find_weights(runs, equation, coef, None, is_given=True)

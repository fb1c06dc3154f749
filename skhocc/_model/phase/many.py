"""The choices for many oscillators, where pilot fits of all would cost more than the fit itself."""

from dataclasses import replace

import numpy as np

from skhocc._inference import Autocovariance, Fit
from skhocc._inference.fit import affordable
from skhocc._inference.pilot import MEDIUM, SMALL, sample
from skhocc._model.choices.rule import is_fine
from skhocc._model.choices.weights import find_weights
from skhocc._model.equation import Baseline, DriftEquation
from skhocc._model.phase.iteration import Iterate, iterate, residual_sums
from skhocc._model.phase.layout import Layout
from skhocc._model.phase.planning import phase_blocks, plan_phases
from skhocc._model.phase.products import DifferenceFunction, ResidualEquation
from skhocc._model.plan import Candidate, Given, LagPath, Plan
from skhocc._model.residuals import Residuals, by_column
from skhocc._model.step import Step
from skhocc._moments import Blocks, Whitening
from skhocc._moments.weights import Weights
from skhocc._runs import Runs


def solve_many(runs: Runs, layout: Layout, given: Given) -> tuple[Plan, Fit]:
    """Fit by the trapezoid rule, and if that leaves a doubt, let three oscillators choose for all.

    They are those with the least, the middle and the most correlated residuals.
    """
    terms, nodes = Whitening.unchanged(layout.design(runs.names), np.sqrt(0.5)), tuple(range(layout.n_nodes))
    first = DriftEquation(terms, nodes, runs.dt, given.lag or 0, Step("trapezoid"))
    found = iterate(runs, first, Blocks.covering(runs, affordable(first), first.lag))
    fit = found.as_fit(first)
    autocovariance, evident = _residuals(runs, first, fit)
    scouts = np.unique(np.argsort(autocovariance.correlation[1])[[0, len(nodes) // 2, -1]])
    lag = first.lag if given.lag is not None or not autocovariance.is_correlated() else None
    weights = _weights(runs, first, found.coef, given)
    if lag == 0 and not weights and _is_fine(runs, first, found, fit):
        coef = fit.solution.coef
        path = LagPath(0, [Candidate(0, coef.value, coef.stderr, np.median(fit.strength))], autocovariance)
        return Plan(first, terms.design.support(), path, evident, evident, 0.0), fit
    given = replace(given, lag=lag, baseline=Baseline(), is_weighted=given.is_weighted if weights else False)
    plan, others = plan_phases(runs, layout, given, tuple(scouts.tolist())), {}
    equation = replace(first, lag=plan.equation.lag, step=plan.equation.step)
    if plan.equation.weights:
        equation = replace(equation, weights=_weights(runs, equation, found.coef, given))
    if equation != first or equation.lag or plan.path.alternatives:
        del found, fit  # their matrices are most of the memory
        blocks = phase_blocks(runs, replace(plan, equation=equation), plan.is_tapered)
        others = {
            lag: iterate(runs, replace(equation, lag=lag), blocks).coef for lag in plan.path.alternatives
        }
        found = iterate(runs, equation, blocks)
        autocovariance, evident = _residuals(runs, equation, fit := found.as_fit(equation))

    scale = np.ones(found.coef.shape)
    if equation.lag and evident.any():
        equation = replace(equation, terms=terms.corrected(by_column(evident, nodes, len(nodes))))
        # Correcting a harmonic for measurement noise only rescales it, by the value of its cosine at zero.
        design = equation.terms.design
        scale[:, 1:] = np.repeat(
            design.split(design.program(np.zeros((len(nodes), 1))))[1][:, 1::2, 0], 2, axis=1
        )
        found.matrices.corner[...] /= scale[..., None].astype(np.float32)
        fit = replace(found, coef=found.coef / scale).as_fit(equation)

    def for_all(of_scouts: np.ndarray) -> np.ndarray:
        filled = np.full(scale.shape, np.nan)
        filled[scouts] = of_scouts
        return filled

    path = replace(
        plan.path,
        candidates=[
            replace(each, coef=for_all(each.coef), stderr=for_all(each.stderr))
            for each in plan.path.candidates
        ],
        autocovariance=autocovariance,
        remainder=[],
        alternatives={lag: (coef - found.coef) / scale for lag, coef in others.items()},
    )
    coverage: float | np.ndarray = 1.0
    if equation.weights:
        coverage = fit.strength / next(
            each.strength for each in plan.path.candidates if each.lag == equation.lag
        )
    return Plan(
        equation, terms.design.support(), path, evident, evident, plan.rule_error, coverage=coverage
    ), fit


def _weights(runs: Runs, equation: DriftEquation, coef: np.ndarray, given: Given) -> Weights | None:
    if given.is_weighted is False:
        return None
    residuals, none = ResidualEquation.of(equation, coef), np.zeros((len(coef), 1))
    return find_weights(runs, residuals, none, None, bool(given.is_weighted))


def _is_fine(runs: Runs, trapezoid: DriftEquation, found: Iterate, fit: Fit) -> bool:
    """One step of the iteration, on thinned rows, tells how far Euler's rule would move the fit."""
    blocks = sample(runs, Blocks.covering(runs), SMALL)
    rough, fine = (
        residual_sums(runs, ResidualEquation.of(each, found.coef), blocks).sum(axis=0)
        for each in (replace(trapezoid, step=Step()), trapezoid)
    )
    change = found.matrices.solve(rough - fine) * found.counts.sum() / blocks.counts(runs, 0, 1).sum()
    return is_fine(trapezoid.terms.factor @ change, fit.solution.field, 1.0)


def _residuals(runs: Runs, equation: DriftEquation, fit: Fit) -> tuple[Autocovariance, np.ndarray]:
    """Their autocovariance, and the measurement noise that it shows."""
    residuals = Residuals.of(DifferenceFunction(fit.solution), equation, equation.nodes)
    autocovariance = residuals.autocovariance(runs, 4 * equation.lag, MEDIUM)
    return autocovariance, residuals.measurement_noise(runs, autocovariance)

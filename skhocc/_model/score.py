"""A score that a biased fit cannot win.

Least squares predicts the next step best even where noise has biased it, so R^2 rewards the wrong model.
A right drift is known instead by residuals that the earlier state says nothing about. The functions of
that state, the rule and the lag come from the held-out rows alone, so all candidates face the same test.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import comb

import numpy as np

from skhocc._inference import System, ratio
from skhocc._model.choices import Pilots, plan_recording
from skhocc._model.drift import DriftModel
from skhocc._model.equation import DriftEquation
from skhocc._model.inertia import OfStates
from skhocc._model.plan import Given, Plan
from skhocc._model.residuals import column_variances
from skhocc._moments import Blocks, Sides, moment_residuals, sum_moments, whiten
from skhocc._moments.sums import OnCorrelators
from skhocc._runs import Runs, Window
from skhocc._runs.checks import check_margins
from skhocc._terms import Design, Terms
from skhocc.basis import Basis, NetworkBasis, PolynomialBasis
from skhocc.basis._base import terms_of

ROWS_PER_FUNCTION = 20
MOST_CROSS_TERMS = 130
VARIANCE_WEIGHT = 2
MOST_REMEMBERED = 32

TestFunctions = Callable[[Runs, int], Terms]


@dataclass(frozen=True)
class _Test:
    """What all candidates are scored against on some rows."""

    plan: Plan
    equation: DriftEquation  # its correlators are the functions of the earlier state
    gram: System  # of those
    strength: float
    measurement_noise: np.ndarray | None  # of each column
    scale: np.ndarray  # the mean squared velocities


@dataclass(frozen=True, kw_only=True)
class _LessDrift(DriftEquation):
    """Its targets are the velocities less a known `drift`."""

    drift: OfStates
    drift_designs: tuple[Design, ...]

    @property
    def designs(self) -> list[Design]:
        return [*super().designs, *self.drift_designs]

    def sides(self, window: Window) -> Sides:
        return self.sides_less(window, self.drift(window.values), self.drift)


_REMEMBERED: dict[tuple, _Test] = {}


def powers(runs: Runs, order: int) -> Terms:
    return terms_of(affordable_powers(runs, order), runs.clean_table)


def affordable_powers(runs: Runs, order: int) -> Basis:
    """All linear terms and each node's own powers, up to `order`; cross terms where the rows allow."""
    n_columns, affordable = len(runs.names), runs.count(0, 1) // ROWS_PER_FUNCTION
    degree = max(
        each
        for each in range(1, order + 1)
        if each == 1 or comb(n_columns + each, each) <= min(affordable, MOST_CROSS_TERMS)
    )
    own = int(np.clip(runs.count(0, 1) // 6 - n_columns, 1, order))
    return PolynomialBasis(degree) + NetworkBasis(own)


def drift_score(
    model: DriftModel,
    runs: Runs,
    functions: TestFunctions = powers,
    equations: np.ndarray | slice = slice(None),
) -> float:
    """Minus what the earlier state explains of the residuals, as a share of the squared velocities.

    The model's sampling variance counts against it, too: held-out rows alone would let a needless term or
    lag win by chance in one search out of four.
    """
    check_margins(runs, 0, 1)
    owners = model.recording.owners if runs.targets is None else None
    states = runs if owners else runs.as_states()
    nodes = tuple(np.array(owners or range(len(model.labels)))[equations].tolist())
    rule = "euler" if model.step.is_map or not model.recording.is_forward else None
    given = Given(model.step.dynamics, rule, held=model.step.held if owners else (), smoothing=1)
    test = _remembered_test(states, nodes, functions, given)
    states = test.plan.prepared(states, equation=test.equation)
    if owners:
        function = model.function.measured_with(test.measurement_noise)
        drift, designs = (lambda rows: function.values(rows, 1)[equations]), function.designs
    else:
        states = replace(states, values=np.hstack([states.values, model.function(runs.values)]))
        drift, designs = (lambda rows: rows[len(nodes) :]), []
    equation = _LessDrift(**vars(test.equation), drift=drift, drift_designs=tuple(designs))
    sums = moment_residuals(
        states, equation, Blocks.covering(states, 4), np.zeros(test.gram.support.shape)
    ).sum(axis=0)
    loss = np.vecdot(test.gram.solve(sums)[1], sums) / states.count(equation.before, equation.after)
    # An error in the drift shows in the earlier state only as strongly as that tracks the present.
    loss += VARIANCE_WEIGHT * test.strength**2 * model.solution.field.variance[equations]
    return -float(np.mean(ratio(loss, np.where(test.scale > 0, test.scale, 1))))


def _remembered_test(runs: Runs, nodes: tuple[int, ...], functions: TestFunctions, given: Given) -> _Test:
    """A search scores every candidate on the same few folds, so each fold's test is built once."""
    digest = hashlib.sha1(usedforsecurity=False)
    for part in runs.values, runs.starts, runs.stops, runs.steps, runs.importance:
        digest.update(b"" if part is None else np.ascontiguousarray(part).data)
    key = digest.digest(), runs.values.shape, runs.dt, nodes, functions, given
    if (found := _REMEMBERED.get(key)) is None:
        found = _build_test(runs, nodes, functions, given)
        if len(_REMEMBERED) >= MOST_REMEMBERED:
            _REMEMBERED.clear()
        if found.gram.support.size < 100_000:
            _REMEMBERED[key] = found
    return found


def _build_test(runs: Runs, nodes: tuple[int, ...], functions: TestFunctions, given: Given) -> _Test:
    def reference(order: int) -> DriftEquation:
        return DriftEquation(whiten(Design(functions(runs, order), nodes), runs), nodes, runs.dt)

    cubic = reference(3)
    plan = plan_recording(Pilots(runs, cubic, cubic.terms.design.support(), nodes), given)
    # Any bias left at the best lag for fitting would favour candidates that share it, so go one further.
    here, *longer = (each for each in plan.path.candidates if each.lag >= plan.path.lag)
    here = longer[0] if longer and longer[0].strength > 0.8 * here.strength else here
    equation = replace(reference(5), lag=here.lag, step=plan.equation.step, baseline=plan.equation.baseline)
    runs = plan.prepared(runs, equation=equation)
    gram = sum_moments(runs, OnCorrelators(equation), Blocks.covering(runs, 4)).total()
    return _Test(
        plan,
        equation,
        System(equation.terms, gram, equation.terms.design.support()),
        min(here.strength, 1),
        column_variances(runs, nodes, plan.measurement_noise, equation.step.rule, plan.path.autocovariance)
        if here.lag
        else None,
        np.nanmean(runs.velocities()[:, nodes] ** 2, axis=0),
    )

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

from skhocc._moments import Blocks, DriftEquation, Sides, Whitening, block_imbalances, sum_moments, whiten
from skhocc._runs import Runs, Window
from skhocc._runs.checks import check_margins
from skhocc._solution import Solution, System, plan_drift
from skhocc._solution.ladder import next_rung
from skhocc._solution.solution import ratio
from skhocc._terms import Design, Terms
from skhocc.basis import Basis, NetworkBasis, PolynomialBasis
from skhocc.basis._base import terms_of

ROWS_PER_FUNCTION = 20
MOST_CROSS_TERMS = 130
VARIANCE_WEIGHT = 2
MOST_REMEMBERED = 32

TestFunctions = Callable[[Runs, int], Terms]
_Reference = tuple[
    "_Test", System, np.ndarray, float
]  # with its Gram matrix, squared velocities and strength
_REMEMBERED: dict[tuple, _Reference] = {}


def powers(runs: Runs, order: int) -> Terms:
    return terms_of(affordable_powers(runs, order), runs.table)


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


def as_states(runs: Runs) -> Runs:
    """The running sum of a given y: the states, up to an offset in each run."""
    increments = np.nan_to_num(runs.velocities()) * (runs.dt if runs.steps is None else runs.steps[:, None])
    states = np.cumsum(increments, axis=0) - increments
    states -= states[runs.starts[np.searchsorted(runs.starts, np.arange(len(states)), side="right") - 1]]
    table = replace(runs.table, values=states, labels=None)
    return replace(runs, table=table, values=states, targets=None)


def drift_score(
    runs: Runs,
    nodes: list[int],
    drift: np.ndarray,
    functions: TestFunctions = powers,
    rule: str | None = None,
    solution: Solution | None = None,
) -> float:
    """Minus what the earlier state explains of the residuals, as a share of the squared velocities.

    The sampling variance of the `solution` behind `drift` counts against it, too: held-out rows alone
    would let a needless term or lag win by chance in one search out of four.
    """
    check_margins(runs, 0, 1)
    test, system, scale, strength = _remembered_test(runs, nodes, functions, rule)
    joint = replace(runs, values=np.hstack([runs.values, drift]))
    sums = block_imbalances(joint, test, Blocks.covering(runs, 1), np.zeros(system.support.shape)).sum(axis=0)
    loss = np.sum(system.solve(sums)[1] * sums, axis=1) / runs.count(test.before, test.after)
    if solution is not None:
        # An error in the drift shows in the earlier state only as strongly as that tracks the present.
        loss += VARIANCE_WEIGHT * strength**2 * np.sum(solution.field.sampling_error**2, axis=1)
    return -float(np.mean(ratio(loss, np.where(scale > 0, scale, 1))))


def _remembered_test(runs: Runs, nodes: list[int], functions: TestFunctions, rule: str | None) -> _Reference:
    """A search scores every candidate on the same few folds, so each fold's test is built once."""
    digest = hashlib.sha1(usedforsecurity=False)
    for part in runs.values, runs.starts, runs.stops, np.empty(0) if runs.steps is None else runs.steps:
        digest.update(np.ascontiguousarray(part).data)
    key = digest.digest(), runs.values.shape, runs.dt, tuple(nodes), functions, rule
    if (found := _REMEMBERED.get(key)) is None:
        found = _build_test(runs, nodes, functions, rule)
        if len(_REMEMBERED) >= MOST_REMEMBERED:
            _REMEMBERED.clear()
        if found[1].support.size < 100_000:
            _REMEMBERED[key] = found
    return found


def _build_test(runs: Runs, nodes: list[int], functions: TestFunctions, rule: str | None) -> _Reference:
    def reference(order: int) -> DriftEquation:
        return DriftEquation(whiten(Design(functions(runs, order), nodes), runs), np.array(nodes), runs.dt)

    equation = reference(3)
    plan = plan_drift(runs, equation, equation.terms.design.support(), None, rule)
    # Any bias left at the best lag for fitting would favour candidates that share it, so go one further.
    strengths = {rung.lag: rung.strength for rung in plan.rungs}
    lag = plan.equation.lag
    lag = next_rung(lag) if strengths.get(next_rung(lag), 0) > 0.8 * strengths[lag] else lag
    test = _Test(replace(reference(5), lag=lag, rule=plan.equation.rule), len(runs.names))
    undriven = replace(runs, values=np.hstack([runs.values, np.zeros((len(runs.values), len(nodes)))]))
    gram = sum_moments(undriven, test, Blocks.covering(runs, 1)).total()
    scale = np.nanmean(runs.velocities()[:, nodes] ** 2, axis=0)
    return test, System(test.terms, gram, test.terms.design.support()), scale, min(strengths[lag], 1)


@dataclass(frozen=True)
class _Test:
    """Least squares of the residuals on the earlier functions. The window's last columns hold the drift."""

    reference: DriftEquation
    n_columns: int
    correlators: None = None

    @property
    def terms(self) -> Whitening:
        return self.reference.terms

    @property
    def before(self) -> int:
        return self.reference.before

    @property
    def after(self) -> int:
        return self.reference.after

    def sides(self, window: Window) -> Sides:
        sides = self.reference.sides(replace(window, values=window.values[: self.n_columns]))
        size = len(sides.correlators)
        mean_drift = np.empty_like(sides.stacked[size:])
        self.reference.average(window, window.values[self.n_columns :], mean_drift)
        sides.stacked[:size] = sides.correlators
        sides.stacked[size:] -= mean_drift
        return sides

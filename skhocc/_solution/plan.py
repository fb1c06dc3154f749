"""What is decided about a drift before its rows are summed, and the finished fit that follows from it."""

from dataclasses import dataclass, replace
from statistics import median

import numpy as np

from skhocc._moments import DriftEquation, Memory
from skhocc._solution.fit import Fit
from skhocc._solution.ladder import Ladder, LagChoice
from skhocc._solution.solution import Solution, ratio
from skhocc._solution.sparse import select_terms
from skhocc._solution.system import System

SIMPSON_REMAINDER = 0.25  # of the trapezoid's error; Simpson's share grows with the error itself


@dataclass(frozen=True)
class Rung:
    """One pilot fit, as evidence for the lag."""

    lag: int
    coef: np.ndarray
    stderr: np.ndarray
    strength: float
    change: float  # of the fitted drift from that at the chosen lag, relative to its size
    change_error: float


@dataclass(frozen=True)
class Plan:
    """All that is decided before the rows are summed, and the evidence for it."""

    equation: DriftEquation
    support: np.ndarray
    memory: Memory
    remembers: bool  # the residuals are correlated beyond the lag
    rungs: list[Rung]
    rule_error: float  # of the trapezoid rule, relative to the drift; NaN where it was not measured
    rule_doubts: list[np.ndarray]
    lag_doubts: list[np.ndarray]
    rivals: list[int]
    is_corrected: bool = False

    def corrected(self, columns: list[int], n_columns: int) -> "Plan":
        """With terms that the measurement noise in `columns`, one for each equation, leaves unbiased."""
        blur = np.zeros(n_columns)
        blur[columns] = self.memory.measurement_noise()
        factors = (factor for term in self.equation.terms.design.terms.terms for factor in term.factors)
        if self.equation.lag == 0 or not blur.any() or not any(factor.is_correctable for factor in factors):
            return self
        return replace(
            self,
            equation=replace(self.equation, terms=self.equation.terms.corrected(blur)),
            is_corrected=True,
        )


@dataclass(frozen=True)
class DriftFit:
    plan: Plan
    solution: Solution
    full: Solution  # before term selection, which would bias any test
    strength: np.ndarray
    system: System  # the sums, which later rows can be added to


def plan_at(ladder: Ladder, choice: LagChoice, trapezoid_error: np.ndarray | None) -> Plan:
    chosen = ladder.fit(choice.lag).solution
    size = np.linalg.norm(chosen.field.value, axis=1)

    def relative(lengths: np.ndarray) -> float:
        return median(ratio(np.linalg.norm(lengths, axis=1), size).tolist())

    rungs = []
    for lag, fit in sorted(ladder.fits.items()):
        change, coef = ladder.change(choice.lag, lag), fit.solution.coef
        strength = ladder.strength(lag)
        rungs.append(
            Rung(
                lag,
                coef.value,
                coef.stderr,
                strength,
                relative(change.value),
                relative(change.sampling_error),
            )
        )
    rule_error, rule_doubts = np.nan, []
    if trapezoid_error is not None:
        rule_error = relative(chosen.terms.factor @ trapezoid_error)
        rule_doubts = [-trapezoid_error]
        if ladder.equation.rule == "simpson":
            remainder = max(SIMPSON_REMAINDER, 4 * min(rule_error, 1)) * trapezoid_error
            rule_doubts = [remainder, -remainder]
    return Plan(
        replace(ladder.equation, lag=choice.lag),
        ladder.support,
        choice.memory,
        ladder.remembers(choice.memory, choice.lag, np.inf),
        rungs,
        rule_error,
        rule_doubts,
        [ladder.deviation(choice.lag, lag) for lag in choice.rivals],
        choice.rivals,
    )


def finish_drift(plan: Plan, fit: Fit, sparse: bool) -> DriftFit:
    fit = fit.doubting(plan.rule_doubts)
    full = fit.doubting(plan.lag_doubts)
    chosen = select_terms(fit).doubting(plan.lag_doubts) if sparse else full
    return DriftFit(plan, chosen.solution, full.solution, full.strength, replace(full.system))

"""A fitted drift: the function, its variables, how a step is formed, and the clock."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from skhocc._inference import Estimate, Fit, Solution, System
from skhocc._inference.constrained import constrained, selected_under
from skhocc._inference.constraints import allowed_rivals
from skhocc._inference.sparse import absent_p_values, select_terms
from skhocc._inference.subsets import Rival
from skhocc._likelihood.problem import Problem
from skhocc._likelihood.series import Series
from skhocc._likelihood.states import estimated_states
from skhocc._model import diagnostics
from skhocc._model.equation import DriftEquation
from skhocc._model.function import Function
from skhocc._model.links import Links, find_links
from skhocc._model.plan import Plan
from skhocc._model.recording import Recording
from skhocc._model.residuals import Residuals
from skhocc._model.step import Step
from skhocc._runs import Runs, Table
from skhocc._runs.checks import check_margins


@dataclass(frozen=True)
class DriftModel:
    recording: Recording
    plan: Plan
    solution: Solution
    strength: np.ndarray  # of the correlators, for each equation's terms in `solution`
    is_weak: np.ndarray
    full: Solution  # before term selection
    full_strength: np.ndarray
    is_full_weak: bool  # in most equations, so that its errors are no measure of it
    system: System  # the sums, which later rows can be added to
    rivals: list[Rival]  # of the selected terms
    aside: str = field(default="", kw_only=True)  # why the other method was not taken
    shared_noise: str = field(default="", kw_only=True)  # a note, where it is strong
    # A fit that suits the test for links better: with a longer past, or with fewer terms.
    for_links: "DriftModel | None" = field(default=None, kw_only=True)
    parameters: Estimate | None = field(default=None, kw_only=True)  # the constants inside the terms

    @classmethod
    def of(cls, recording: Recording, plan: Plan, fit: Fit, sparse: bool, **more: Any) -> Self:
        fit = replace(fit, coverage=plan.coverage) if np.any(plan.coverage != 1) else fit
        fit = fit.spanning(plan.rule_alternatives + plan.path.remainder)
        other_lags = list(plan.path.alternatives.values())
        full = fit.spanning(other_lags)
        chosen, constraints, rivals = full, plan.constraints, list[Rival]()
        if sparse:
            selected, rivals = select_terms(fit, plan.path.autocovariance)
            if constraints:
                selected = selected_under(constraints, selected, plan.support)
            chosen = selected.spanning(other_lags)
        solution = constrained(chosen, constraints) if constraints else chosen.solution
        if sparse:
            solution = replace(solution, absent=absent_p_values(chosen, full.solution))
        system = full.system.restricted(plan.support)  # without its factorisations
        return cls(
            recording,
            plan,
            solution,
            chosen.strength,
            chosen.is_weak(),
            full.solution,
            full.strength,
            bool(full.is_weak().mean() >= 0.5),
            system,
            allowed_rivals(constraints, rivals),
            **more,
        )

    @property
    def equation(self) -> DriftEquation:
        return self.plan.equation

    @property
    def step(self) -> Step:
        return self.plan.equation.step

    @property
    def labels(self) -> list[str]:
        """One for each equation."""
        return self.recording.nodes

    @property
    def held(self) -> list[str]:
        """The names of the held inputs."""
        return [name for column, name in enumerate(self.recording.present) if column in self.step.held]

    @cached_property
    def function(self) -> Function:
        return Function(self.solution)

    @cached_property
    def residuals(self) -> Residuals:
        return Residuals.of(self.function, self.equation, self.recording.owners)

    @cached_property
    def links(self) -> Links:
        return find_links(self.for_links or self)

    @property
    def is_doubtful(self) -> bool:
        """Whether the correlators are weak, or the residuals outlast every lag at which they are not."""
        return self.is_full_weak or (self.plan.path.is_cut_short and self.plan.is_correlated)

    @property
    def concerns(self) -> list[str]:
        """The reasons why the data does not support the fit."""
        return diagnostics.concerns(self)

    @property
    def notes(self) -> list[str]:
        """Findings for the summary, beyond those that the fit warns of."""
        return diagnostics.notes(self)

    @property
    def by_node(self) -> pd.DataFrame:
        return diagnostics.node_diagnostics(self)

    @property
    def method(self) -> str:
        return "correlations"

    @property
    def measurement_noise(self) -> np.ndarray:
        return self.plan.measurement_noise

    def facts(self, alpha: float) -> dict[str, str]:
        """The data, and what was given or chosen, for the summary."""
        counts, recording = self.full.counts, self.recording
        return {
            "Rows": recording.describe_rows(counts.sum()),
            "Time": f"rates are per {recording.unit}; dt = {recording.dt:.6g}",
            **recording.facts,
            "Method": f"correlations{self.aside}",
            **diagnostics.choices(self),
            "Intervals": f"{100 * (1 - alpha):g}%, from {np.count_nonzero(counts)} blocks",
        }

    def states(self, runs: Runs, is_causal: bool = False, most: int | None = None) -> np.ndarray:
        """The rows, with the nodes' best estimates in place of what was measured; NaN beyond `most`."""
        if runs.delays:
            check_margins(runs, 0, 1)
        series = Series.of(runs, tuple(self.recording.node_columns("states")))
        series = series.thinned(most or len(series))
        problem = Problem.of(series, self.function.design, self.step.is_map, self.step.held)
        values = runs.observed if most is None else np.full(runs.values.shape, np.nan)
        values[series.rows[:, None], series.states] = estimated_states(
            problem, self.solution.coef.value, is_causal
        )
        return values[:, : len(self.recording.present)]

    def read(
        self, table: Table, targets: Table | None = None, time: Any = None, trajectory: Any = None
    ) -> Runs:
        """New rows, as the fit saw its own."""
        if targets is None and self.recording.owners is None:
            raise ValueError(
                "This model was fitted to a given y, so it needs y here too: pass velocities(states)."
            )
        return self.prepare(self.recording.read(table, targets, time, trajectory))

    def prepare(self, runs: Runs) -> Runs:
        """What `read` does to runs once they are read; the pieces of a recording need it, too."""
        if self.step.is_map:
            self.recording.check_equal_steps(runs)
        return self.plan.prepared(self.recording.cleaning(runs), self.residuals)

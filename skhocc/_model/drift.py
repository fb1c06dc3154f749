"""A fitted drift: the function, its variables, how a step is formed, and the clock."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from skhocc._inference import Fit, Solution, System
from skhocc._inference.sparse import select_terms
from skhocc._model import diagnostics
from skhocc._model.equation import DriftEquation
from skhocc._model.function import Function
from skhocc._model.links import Links, find_links
from skhocc._model.plan import Plan
from skhocc._model.recording import Recording
from skhocc._model.residuals import Residuals
from skhocc._model.step import Step
from skhocc._runs import Runs, Table


@dataclass(frozen=True)
class DriftModel:
    recording: Recording
    plan: Plan
    solution: Solution
    strength: np.ndarray  # of the correlators, for each equation's terms in `solution`
    is_weak: np.ndarray
    full: Solution  # before term selection, which would bias any test
    system: System  # the sums, which later rows can be added to

    @classmethod
    def of(cls, recording: Recording, plan: Plan, fit: Fit, sparse: bool, **more: Any) -> Self:
        fit, other_lags = (
            fit.spanning(plan.rule_alternatives + plan.path.remainder),
            list(plan.path.alternatives.values()),
        )
        full = fit.spanning(other_lags)
        chosen = select_terms(fit).spanning(other_lags) if sparse else full
        system = full.system.restricted(plan.support)  # without its factorisations
        return cls(
            recording,
            plan,
            chosen.solution,
            chosen.strength,
            chosen.is_weak(),
            full.solution,
            system,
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

    @cached_property
    def function(self) -> Function:
        return Function(self.solution)

    @cached_property
    def residuals(self) -> Residuals:
        return Residuals.of(self.function, self.equation, self.recording.owners)

    @cached_property
    def links(self) -> Links:
        return find_links(self.recording, self.solution, self.full)

    @property
    def concerns(self) -> list[str]:
        """The reasons why the data does not support the fit."""
        return diagnostics.concerns(self)

    def read(
        self, table: Table, targets: Table | None = None, time: Any = None, trajectory: Any = None
    ) -> Runs:
        """New rows, as the fit saw its own."""
        if targets is None and self.recording.owners is None:
            raise ValueError(
                "This model was fitted to a given y, so it needs y here too: pass velocities(states)."
            )
        runs = self.recording.read(table, targets, time, trajectory)
        if self.step.is_map:
            self.recording.check_equal_steps(runs)
        return runs

    @staticmethod
    def prepare(runs: Runs) -> Runs:
        """What `read` does to runs once they are read; the pieces of a Dask collection need it, too."""
        return runs

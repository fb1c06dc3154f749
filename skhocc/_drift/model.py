"""A fitted drift as a function of the state."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skhocc._runs import Runs
from skhocc._solution import DriftFit
from skhocc._solution.function import FittedFunction

SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class Recording:
    """What a model keeps of its data."""

    columns: list[str]
    nodes: list[str]  # one for each equation
    owners: list[int] | None  # each equation's column; None where X holds terms, not states
    dt: float
    unit: str
    n_runs: int
    sample: np.ndarray  # rows from all over it
    is_scalar: bool = False  # y was 1-D
    is_forward: bool = True  # the velocities are means over a step, not values at the rows

    @classmethod
    def of(cls, runs: Runs, nodes: list[str], owners: list[int] | None) -> "Recording":
        sample = runs.values[runs.spread_rows(SAMPLE_ROWS)].astype(float)
        return cls(runs.names, nodes, owners, runs.dt, runs.unit, len(runs.starts), sample)

    def in_its_unit(self, runs: Runs) -> Runs:
        """New runs, with time in the unit that the model's rates are per."""
        if runs.unit == "sample" and self.unit != "sample":
            return runs.with_step(self.dt, self.unit)
        if runs.unit != self.unit and runs.steps is None and not np.isclose(runs.dt, self.dt, rtol=0.02):
            raise ValueError(
                f"The model's rates are per {self.unit}, with dt={self.dt:.6g}, but this X has steps of "
                f"{runs.dt:.6g} ({runs.unit}). Give it the same kind of index as in fit."
            )
        return runs


@dataclass(frozen=True)
class DriftModel:
    fit: DriftFit
    recording: Recording

    @cached_property
    def function(self) -> FittedFunction:
        return FittedFunction(self.fit.solution, self.recording.nodes)

    def owners(self, purpose: str) -> list[int]:
        """Each equation's column, for a `purpose` that needs to know which node is which."""
        if self.recording.owners is None:
            raise ValueError(
                f"{purpose} needs to know which node each term belongs to, and here X holds the terms. Use "
                "the nested form without y: HOCCRegressor(basis).fit(X), or skhocc.nest(pipeline).fit(X)."
            )
        return self.recording.owners

    def residuals(self, runs: Runs) -> np.ndarray:
        """Each row's velocity less the drift's mean over its step, NaN where it has no next sample."""
        rule, owners = self.fit.plan.equation.rule, self.recording.owners
        rest = runs.velocities() if runs.targets is not None else runs.velocities()[:, owners]
        drift = self.function(runs.values)
        if rule == "euler":
            return rest - drift
        mean = (drift[:-1] + drift[1:]) / 2
        if rule == "simpson" and owners is not None:
            # Simpson's rule within one step, with the midpoint of the cubic that matches both ends.
            middle = np.add(runs.values[:-1], runs.values[1:], dtype=float) / 2
            middle[:, owners] += (
                (runs.dt if runs.steps is None else runs.steps[:-1, None]) / 8 * (drift[:-1] - drift[1:])
            )
            mean = (mean + 2 * self.function(middle)) / 3
        rest[:-1] -= mean
        return rest

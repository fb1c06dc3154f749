"""A fitted drift as a function of the state."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from skhocc._runs import Runs
from skhocc._runs.clock import units_agree
from skhocc._solution import DriftFit
from skhocc._solution.function import FittedFunction
from skhocc._streaming import Source

SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class Recording:
    """What a model keeps of its data."""

    columns: list[str]
    nodes: list[str]  # one for each equation
    owners: list[int] | None  # each equation's column; None where X holds terms, not states
    dt: float
    unit: str
    n_runs: int | None  # None where it came in pieces
    sample: np.ndarray  # rows from all over it
    is_scalar: bool = False  # y was 1-D
    is_forward: bool = True  # the velocities are means over a step, not values at the rows
    findings: dict[str, str] = field(default_factory=dict)  # reasons to distrust a fit to it, by kind

    @classmethod
    def of(cls, runs: Runs, nodes: list[str], owners: list[int] | None) -> "Recording":
        sample = runs.values[runs.spread_rows(SAMPLE_ROWS)].astype(float)
        return cls(
            runs.names, nodes, owners, runs.dt, runs.unit, int(np.sum(runs.stops - runs.starts > 1)), sample
        )

    def describe_rows(self, n_used: int) -> str:
        runs = "" if self.n_runs is None else f", in {self.n_runs:,} run{'s' * (self.n_runs > 1)}"
        return f"{n_used:,} used{runs}"

    def noting(self, kind: str, message: str | None) -> "Recording":
        """With this finding, or without any of its kind."""
        others = {key: each for key, each in self.findings.items() if key != kind}
        return replace(self, findings=others if message is None else others | {kind: message})

    def read_from(self, source: Source) -> "Recording":
        """Of a Dask collection, only the pilot's runs were counted."""
        return replace(self, n_runs=None) if source.is_lazy else self

    def including(self, runs: Runs, share: float) -> "Recording":
        """With later `runs`, which hold this share of all the rows, in the sample."""
        rng = np.random.default_rng(int(1e9 * share))
        later = runs.values[runs.spread_rows(rng.binomial(SAMPLE_ROWS, share))]
        return replace(
            self,
            n_runs=None,
            sample=np.vstack([rng.permutation(self.sample)[: SAMPLE_ROWS - len(later)], later]),
        )

    def in_its_unit(self, runs: Runs) -> Runs:
        """New runs, with time in the unit that the model's rates are per."""
        if runs.unit == "sample" and self.unit != "sample":
            return runs.with_step(self.dt, self.unit)
        if not units_agree(self.unit, self.dt, runs.unit, runs.dt if runs.steps is None else self.dt):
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
        rule, drift = self.fit.plan.equation.rule, self.function(runs.values)
        rest = runs.velocities() if runs.targets is not None else runs.velocities()[:, self.recording.owners]
        if rule == "euler":
            return rest - drift
        steps = runs.dt if runs.steps is None else runs.steps[:-1, None]
        rest[:-1] -= self.step_means(runs.values, drift, steps, rule)
        return rest

    def step_means(
        self, states: np.ndarray, drift: np.ndarray, steps: float | np.ndarray, rule: str
    ) -> np.ndarray:
        """The mean of the drift from each row of `states` to the next, given its values at the rows."""
        if rule == "euler":
            return drift[:-1]
        owners, held = self.recording.owners, list(self.fit.plan.equation.held)
        later, later_drift = states[1:], drift[1:]
        if held:
            later = later.astype(float)
            later[:, held] = states[:-1, held]
            later_drift = self.function(later)
        mean = (drift[:-1] + later_drift) / 2
        if rule != "simpson" or owners is None:
            return mean
        # Simpson's rule within one step, with the midpoint of the cubic that matches both ends.
        middle = np.add(states[:-1, owners], states[1:, owners], dtype=float) / 2
        middle += steps / 8 * (drift[:-1] - later_drift)
        # Inputs are never interpolated: halfway from month 12 to month 1 is not month 6.5.
        ends = [states[:-1]] if len(owners) == states.shape[1] else [states[:-1], later]
        for end in ends:
            between = end.astype(float)
            between[:, owners] = middle
            mean += 2 / len(ends) * self.function(between)
        return mean / 3

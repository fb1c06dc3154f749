"""What a model keeps of its data: the variables, the clock, and a sample of the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from skhocc._runs import Runs, Table, read_runs
from skhocc._runs.checks import check_margins
from skhocc._runs.cleaning import Cleaning
from skhocc._runs.clock import Span, steps_agree, units_agree
from skhocc._runs.delays import Delays, delayed
from skhocc._runs.order import UNRELATED, Seams, are_unrelated
from skhocc._runs.outliers import Outliers
from skhocc._runs.source import Source
from skhocc._runs.table import listing
from skhocc._runs.targets import check_targets

SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class Recording:
    columns: list[str]  # the measured ones, any velocities, then any delayed
    nodes: list[str]  # one for each equation
    owners: tuple[int, ...] | None  # each equation's column; None where X holds terms, not states
    dt: float
    unit: str
    n_runs: int | None  # None where it came in pieces
    sample: np.ndarray  # rows from all over it
    given_dt: Span | None  # the step, if the user gave it
    cleaning: Cleaning
    outliers: Outliers
    n_left_out: int = 0  # early rows, that were summed under choices which later ones have overturned
    is_scalar: bool = False  # y was 1-D
    is_forward: bool = True  # the velocities are means over a step, not values at the rows
    is_step_known: bool = True  # False where y may be per another unit than that of the rows
    seams: Seams | None = None
    findings: dict[str, str] = field(default_factory=dict)  # reasons to distrust a fit to it, by kind

    @classmethod
    def of(
        cls,
        runs: Runs,
        nodes: list[str],
        owners: Sequence[int] | None,
        given_dt: Span | None,
        cleaning: Cleaning,
    ) -> "Recording":
        sample = runs.values[runs.spread_rows(SAMPLE_ROWS)].astype(float)
        columns = None if owners is None else tuple(owners)
        n_runs = int(np.sum(runs.reach.stops - runs.reach.starts > 1))
        recording = cls(
            runs.names,
            nodes,
            columns,
            runs.dt,
            runs.unit,
            n_runs,
            sample,
            given_dt,
            cleaning,
            Outliers.of(runs),
        )
        doubt = f"{UNRELATED} If so, the fit is no drift, or one that any measurement noise has biased."
        return recording.noting("order", doubt if are_unrelated(runs) else None)

    @property
    def delays(self) -> Delays:
        return self.cleaning.delays

    @property
    def positions(self) -> tuple[int, ...]:
        """With inertia, each equation's measured column; its owner is then that column's velocity."""
        return self.cleaning.positions

    @property
    def present(self) -> list[str]:
        return self.columns[: len(self.columns) - len(self.delays)]

    @property
    def origins(self) -> np.ndarray:
        return self.delays.origins(len(self.present))

    @property
    def has_delayed_nodes(self) -> bool:
        return self.delays.repeat_any((*self.positions, *(self.owners or ())))

    def with_delays(self, runs: Runs) -> "Recording":
        """With the delayed columns of these runs."""
        if runs.delays == self.delays:
            return self
        check_margins(runs, 0, 1)
        sample = runs.values[runs.spread_rows(SAMPLE_ROWS)].astype(float)
        cleaning = replace(self.cleaning, delays=runs.delays)
        return replace(self, columns=runs.names, sample=sample, cleaning=cleaning)

    def node_columns(self, purpose: str) -> list[int]:
        """Each equation's column, for a `purpose` that needs to know which node is which."""
        if self.owners is None:
            raise ValueError(
                f"{purpose} needs to know which node each term belongs to, and here X holds the terms. Use "
                "the nested form without y: HOCCRegressor(basis).fit(X), or skhocc.nest(pipeline).fit(X)."
            )
        return list(self.owners)

    def state_columns(self, purpose: str) -> list[int]:
        """Those that the equations move."""
        return [*self.positions, *self.node_columns(purpose)]

    def named(self, mask: np.ndarray) -> str:
        """Some of the nodes, for a message."""
        return listing(np.array(self.nodes)[mask].tolist())

    def describe_rows(self, n_used: int) -> str:
        runs = "" if self.n_runs is None else f", in {self.n_runs:,} run{'s' * (self.n_runs > 1)}"
        left = f"; the first {self.n_left_out:,} were dropped when the choices changed" * bool(
            self.n_left_out
        )
        return f"{n_used:,} used{runs}{left}"

    @property
    def facts(self) -> dict[str, str]:
        """For a summary."""
        return {"Cells set aside": str(self.outliers)} if self.outliers.counts else {}

    def noting(self, kind: str, message: str | None) -> "Recording":
        """With this finding, or without any of its kind."""
        others = {key: each for key, each in self.findings.items() if key != kind}
        return replace(self, findings=others if message is None else others | {kind: message})

    def read_from(self, source: Source, runs: Runs, outliers: Outliers | None = None) -> "Recording":
        """With what the form of the arguments implies. Of a Dask collection, the `runs` are only a pilot."""
        is_told = source.time is not None or source.trajectory is not None
        return replace(
            self,
            n_runs=None if source.is_lazy else self.n_runs,
            seams=Seams.of(runs) if is_told else None,
            outliers=outliers or self.outliers,
        )

    def including(self, runs: Runs, share: float) -> "Recording":
        """With later `runs`, which hold this share of all the rows, in the sample."""
        rng = np.random.default_rng(int(1e9 * share))
        later = runs.values[runs.spread_rows(rng.binomial(SAMPLE_ROWS, share))]
        return replace(
            self,
            n_runs=None,
            sample=np.vstack([rng.permutation(self.sample)[: SAMPLE_ROWS - len(later)], later]),
        )

    def check_equal_steps(self, runs: Runs) -> None:
        """Raise unless these rows lie one step of a map apart."""
        if runs.count(0, 1) and (runs.steps is not None or not steps_agree(runs.dt, self.dt)):
            raise ValueError(
                f"A map takes equal steps, here of {self.dt:.6g}, and the times of X do not. If each row is "
                "one step, drop the index with X.reset_index(drop=True); else fit with dynamics='flow'."
            )

    def states_of(self, table: Table, time: Any = None, trajectory: Any = None) -> np.ndarray:
        """New rows as they are, with any delayed columns."""
        if not self.delays:
            return table.values
        runs = self.read(table, None, time, trajectory)
        if self.seams is not None and time is None and trajectory is None and len(runs.seams) == 0:
            runs = self.seams.found_in(runs)
        runs = delayed(runs.between_empty_rows(), self.delays)
        return runs.in_order(runs.values)

    def read(self, table: Table, targets: Table | None, time: Any, trajectory: Any) -> Runs:
        """New runs, not yet cleaned, with time in the unit that the model's rates are per."""
        check_targets(targets, self.nodes)
        runs = read_runs(table, targets, dt=self.given_dt, time=time, trajectory=trajectory)
        if runs.unit == "sample" and self.unit != "sample":
            return runs.with_step(self.dt, self.unit)
        if not units_agree(self.unit, self.dt, runs.unit, runs.dt if runs.steps is None else self.dt):
            raise ValueError(
                f"The model's rates are per {self.unit}, with dt={self.dt:.6g}, but this X has steps of "
                f"{runs.dt:.6g} ({runs.unit}). Give it the same kind of index as in fit."
            )
        if self.delays and runs.count(0, 1) and not steps_agree(runs.dt, self.dt):
            raise ValueError(f"The delays count steps of {self.dt:.6g}, but X has steps of {runs.dt:.6g}.")
        return runs

"""The delays that a basis needs: one at a time, and then less those that prove needless."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from skhocc._inference.select import STRICT
from skhocc._model.choices import Pilots, plan_drift
from skhocc._model.choices.delays import FARTHEST, Proposal, Scan, rows_with_a_past
from skhocc._model.choices.held import input_columns
from skhocc._model.choices.planning import first_candidate
from skhocc._model.equation import Baseline
from skhocc._model.past import FEWEST_ROWS, delay_p_values, moves, scan_lag
from skhocc._model.plan import Plan
from skhocc._model.residuals import Residuals
from skhocc._model.solving import Task
from skhocc._model.step import Step
from skhocc._runs.delays import Delay, Delays
from skhocc._terms import Program

MOST_FOUND = 32

TaskWith = Callable[[Delays], Task]


def find_delays(task_with: TaskWith) -> Delays:
    plain, found = task_with(Delays()), Delays()
    rows, reach = rows_with_a_past(plain.runs, FARTHEST, len(plain.terms))
    # With inertia, a node's recent past is little but its position and velocity.
    states = plain.recording.state_columns("delays") if plain.runs.positions else []
    columns = [each for each in range(len(plain.runs.names)) if each not in states]
    if len(rows) < FEWEST_ROWS or not reach or not columns:
        return found
    search = _Search(task_with, plain, rows, reach, columns)
    for _ in range(MOST_FOUND):
        more, is_clear = search.with_another(found)
        if more == found or (not is_clear and set(more := search.needed(more, lag=1)) <= set(found)):
            break
        found = more
    if (kept := search.needed(found)) != found:  # those that went may have displaced the others
        for each in kept:
            kept = search.moved(kept, each)
        kept = search.needed(kept)
    return kept


@dataclass(frozen=True)
class _Search:
    task_with: TaskWith
    plain: Task
    rows: np.ndarray
    reach: int
    columns: list[int]

    def with_another(self, found: Delays) -> tuple[Delays, bool]:
        """And whether the scan leaves no doubt of it."""
        pilots, plan, lag = self._planned(found)
        if (residuals := _residuals(pilots, plan.equation.step, lag)) is None:
            return found, False
        scan = Scan.of(pilots.runs, self.rows, residuals, lag)
        (is_clear, gain, delay), column = max(
            (self._proposal(scan, each, plan.equation.step, lag), each) for each in self.columns
        )
        if not (is_clear or (gain and lag)):
            return found, False
        return self.moved(Delays.of([*found, (column, delay)]), Delay(column, delay)), is_clear

    def moved(self, found: Delays, delay: Delay) -> Delays:
        """With this one where the whole basis fits best, nearby."""
        others = [each for each in found if each != delay]
        (pilots, plan, lag), given = self._planned(found), self.plain.given
        share = np.clip(1 + 2 * plan.path.autocovariance.correlation[1], 0, 1)
        steps = {plan.equation.step}
        if given.dynamics is None and not lag:  # a delay that is a row off can sway that choice
            steps = {first_candidate(pilots, given).step, Step("euler", input_columns(pilots), "map")}

        @cache
        def misfit(rows: int) -> float:
            if not 0 < rows <= self.reach or (delay.column, rows) in others:
                return np.inf
            pilots = self.task_with(Delays.of([*others, (delay.column, rows)])).pilots()[0]
            return min(_misfit(pilots, self.rows, each, lag, share) for each in steps)

        best = delay.rows
        while (nearer := min(best, best - 1, best + 1, key=misfit)) != best:
            best = nearer
        return Delays.of([*others, (delay.column, best)])

    def needed(self, found: Delays, lag: int | None = None) -> Delays:
        """Less those that a whole fit does not confirm, the weakest first.

        A node's distant rows can stand in for a trend, and at lag 0 its near ones for measurement noise.
        """
        while found and self.plain.terms.reads is not None:
            task = self.task_with(found)
            if task.recording.has_delayed_nodes:
                task = task.giving(
                    baseline=self._baseline, lag=lag if task.given.lag is None else task.given.lag
                )
            p_values = delay_p_values(replace(task, sparse=task.is_crowded).solve(), np.arange(len(found)))
            if p_values.max() < STRICT / self.reach:
                break
            found = Delays(each for at, each in enumerate(found) if at != np.argmax(p_values))
        return found

    @cached_property
    def _baseline(self) -> Baseline:
        return self.plain.solve().equation.baseline

    def _planned(self, found: Delays) -> tuple[Pilots, Plan, int]:
        """With the shortest lag that may serve."""
        plan = plan_drift(pilots := self.task_with(found).pilots()[0], self.plain.given)
        # A map's earlier rows can pass for measurement noise, until one is found that this cannot explain.
        is_known = bool(found) and plan.equation.step.is_map
        return pilots, plan, 0 if is_known else max(scan_lag(plan), int(pilots.is_rough))

    def _proposal(self, scan: Scan, column: int, step: Step, lag: int) -> Proposal:
        """For the terms that the basis would make of one more delayed column."""
        runs, size = scan.runs, len(scan.runs.names)
        terms = self.task_with(Delays([*runs.delays, Delay(column, self.reach + 1)])).terms
        reads = terms.reads or [frozenset([size])] * len(terms)
        program = Program(
            [term.factors for term, each in zip(terms.terms, reads, strict=True) if size in each]
        )
        n_scans, known = len(runs.table.names), [each.rows for each in runs.delays if each.column == column]
        delays = np.setdiff1d(scan.affordable(self.reach, max(program.n_outputs, 1), n_scans), known)
        states = runs.values[scan.rows - lag].T[:, None]

        def candidates(delays: np.ndarray) -> np.ndarray:
            earlier = scan.earlier([column], delays, moves(step, column))
            return program(np.concatenate([np.broadcast_to(states, (size, *earlier.shape[1:])), earlier]))

        is_open = program.n_outputs and len(delays)
        return scan.best(candidates, delays, n_scans) if is_open else Proposal(False, 0.0, 0)


def _residuals(pilots: Pilots, step: Step, lag: int) -> Residuals | None:
    held = pilots.runs.with_copies(each for each in step.held if each < len(pilots.runs.table.names))
    equation = replace(pilots.equation, lag=lag, step=replace(step, held=held))
    return pilots.residuals(pilots.small, equation) if pilots.small.strength(equation) else None


def _misfit(pilots: Pilots, rows: np.ndarray, step: Step, lag: int, share: np.ndarray) -> float:
    """The deviance of a row. A flow's implicit step scales the `share` of process noise by `1 - J dt / 2`."""
    if (residuals := _residuals(pilots, step, lag)) is None:
        return np.inf
    squares = np.sum(residuals.weighted(pilots.runs.window(rows, 1, 0, 1)) ** 2, axis=(1, 2))
    scales = 1.0 if step.rule == "euler" else (3 - residuals.own_slopes(pilots.runs)) / 2
    return float(np.sum(np.log(squares + 1e-300) - share * np.log(scales**2)))

"""Rows without times that do not follow one another, because a tool has split or resampled them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from skhocc._runs.runs import PROBE_ROWS, Runs

MOST_ROWS = 8192
MOST_COLUMNS = 100
FEWEST_ROWS = 256  # among fewer, a plain dependence could go unseen
FALSE_ORDER = 0.002  # the chance that shuffled rows pass for a series
VISIBLE = 0.8  # the share of a recording's seams that must show in its values
UNRELATED = (
    "No row of X depends on the row before, so the rows are pure noise, or they were shuffled or resampled, "
    "as BaggingRegressor and HalvingGridSearchCV do."
)
ROUTING = (
    "Pass it here too. A search does so after sklearn.set_config(enable_metadata_routing=True), and a "
    "DataFrame's index needs neither. For a single run, pass trajectory=np.zeros(len(X))."
)


@dataclass(frozen=True)
class Seams:
    """What `time=` and `trajectory=` told a fit. A search without metadata routing does not tell `score`."""

    longest: int  # the rows in the longest run
    bound: np.ndarray | None  # the largest leap within a run; None if seams hide below it
    is_uneven: bool
    take_turns: bool  # the rows of several trajectories

    @classmethod
    def of(cls, runs: Runs) -> "Seams | None":
        """None if the rows alone say as much."""
        starts, values = runs.starts - runs.delays.longest, runs.values[:, : len(runs.table.names)]
        ends = runs.stops[:-1][runs.stops[:-1] == starts[1:]] - 1
        if len(ends) == 0 and runs.steps is None:
            return None
        inner = runs.spread_rows(MOST_ROWS, 1, 2)
        bound = 1.2 * _leaps(values, inner).max(axis=0, initial=0)
        shown = np.count_nonzero(np.any(_leaps(values, ends) > bound, axis=1))
        are_visible = len(inner) >= FEWEST_ROWS and shown >= VISIBLE * len(ends)
        longest = int(np.max(runs.stops - starts))
        return cls(
            longest,
            bound if are_visible else None,
            runs.steps is not None,
            runs.rows is not None and len(runs.seams) > 0,
        )

    def found_in(self, runs: Runs) -> Runs:
        """Other rows, cut wherever they leap as they never did within a run."""
        if self.is_uneven and runs.pace.unit == "sample":
            raise ValueError(
                f"The fit was given uneven times with time=, and these rows have none. {ROUTING}"
            )
        if self.take_turns:
            raise ValueError(f"The fit was told by trajectory= that its rows take turns. {ROUTING}")
        if self.bound is not None:
            rows = np.arange(len(runs.values) - 1)
            ends = rows[np.any(_leaps(runs.values[:, : len(self.bound)], rows) > self.bound, axis=1)]
            # No delay may reach back across one, either.
            return runs.cut_after(np.unique(ends[:, None] + np.arange(runs.delays.longest + 1)))
        if (length := np.max(runs.stops - runs.starts)) > 1.5 * self.longest:
            raise ValueError(
                f"The fit was told by trajectory= or time= of runs of at most {self.longest:,} rows, and "
                f"here {length:,} rows would count as one. {ROUTING}"
            )
        return runs


def cut_by_targets(runs: Runs) -> Runs:
    """Where y is mostly some column's own difference, a row that it does not lead to starts a new run."""
    assert runs.targets is not None
    rows = runs.spread_rows(PROBE_ROWS // 8, after=1)
    rows = rows[runs.targets[rows, 0] != 0]
    if runs.pace.unit != "sample" or len(rows) < 8:
        return runs
    steps = (runs.values[rows + 1] - runs.values[rows]) / runs.targets[rows, :1]
    step = np.median(steps, axis=0)
    agreement = np.mean(np.abs(steps - step) < 1e-4 * np.abs(step), axis=0)
    if agreement[column := np.argmax(agreement)] < 0.9:
        return runs
    states, expected = runs.values[:, column], step[column] * runs.targets[:-1, 0]
    return runs.cut_after(np.flatnonzero(np.abs(np.diff(states) - expected) > np.nanstd(expected) / 10))


def are_unrelated(runs: Runs) -> bool:
    """Whether rows that are merely counted show no trace of the row before, in their values or sizes."""
    if not runs.is_counted or runs.count(0, 1) < FEWEST_ROWS:
        return False
    tables = [each for each in (runs.targets, runs.values) if each is not None]
    for n_rows, n_columns in (FEWEST_ROWS, 1), (MOST_ROWS, MOST_COLUMNS):
        rows = runs.spread_rows(n_rows, after=1)
        now, later = (
            _ranks(np.hstack([each[rows + shift, :n_columns] for each in tables])) for shift in (0, 1)
        )
        scores, size = now.T @ later * np.sqrt(len(rows)), now.shape[1] // 2
        # One pair may depend much, or every column a little on its own past.
        pooled = np.trace(scores[:size, :size]) / max(np.linalg.norm(now[:, :size].T @ now[:, :size]), 1)
        if (
            min(special.ndtr(-np.abs(scores).max()) * scores.size, special.ndtr(-abs(pooled)))
            < FALSE_ORDER / 4
        ):
            return False
    return True


def repeats_rows(runs: Runs) -> bool:
    """As a sample that was drawn with replacement does."""
    tables = [each for each in (runs.targets, runs.values) if each is not None]
    return bool(pd.DataFrame(np.hstack([each[:, :8] for each in tables])).duplicated().mean() > 0.1)


def _leaps(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """How far the step after each row lies from the nearer of its two neighbours."""
    near = np.clip(rows + np.arange(-1, 3)[:, None], 0, len(values) - 1)
    before, step, after = np.diff(values[near].astype(float), axis=0)
    return np.fmin(np.abs(step - before), np.abs(step - after))


def _ranks(values: np.ndarray) -> np.ndarray:
    """Each column's ranks and their distances from the middle, centred and of unit length."""
    ranks = pd.DataFrame(values).rank().fillna(len(values) / 2).to_numpy()
    both = np.hstack([ranks, np.abs(ranks - len(values) / 2)])
    both -= both.mean(axis=0)
    return both / np.maximum(np.linalg.norm(both, axis=0), np.finfo(float).tiny)

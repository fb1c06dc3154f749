"""From runs to the steps that the model explains, on one time axis shared by all replicates."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from skhocc._runs import Runs


@dataclass(frozen=True)
class Steps:
    """The rows that are explained, sorted by position. A position is a time at which there is one."""

    values: np.ndarray  # all rows, standardised; NaN where missing
    mean: np.ndarray
    spread: np.ndarray
    rows: np.ndarray
    positions: np.ndarray  # of each of `rows`
    has_past: bool  # whether the row before each of `rows` is in its run
    times: pd.Index  # all distinct stamps, in order
    time_of_position: np.ndarray  # indexes `times`
    time_of_row: np.ndarray  # likewise, for each row of the caller's table; -1 for one without a stamp

    @property
    def n_positions(self) -> int:
        return len(self.time_of_position)

    def in_units(self, equations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights and constants, in the data's units, of standardised `(..., N, N + 1)` equations."""
        weights = equations[..., :-1] * self.spread[:, None] / self.spread
        return weights, self.mean + self.spread * equations[..., -1] - weights @ self.mean


def explained_rows(runs: Runs, has_past: bool) -> np.ndarray:
    """The rows that hold a value and, with `has_past`, follow one that does in the same run."""
    rows = np.arange(len(runs.values))
    filled = ~np.isnan(runs.values).all(axis=1)
    if has_past:
        filled &= np.roll(filled, 1) & runs.has_margins(rows, 1, 0)
    return rows[filled]


def read_steps(runs: Runs, has_past: bool) -> Steps:
    """Standardise the nodes, and line up the replicates by their time stamps."""
    values = runs.values.astype(float)
    # Dividing first keeps the squares of very large or small values in range.
    size = np.nanmax(np.abs(values), axis=0)
    mean, spread = size * np.nanmean(values / size, axis=0), size * np.nanstd(values / size, axis=0)
    time_of_row, times = _distinct_times(runs)
    rows = explained_rows(runs, has_past)
    rows = rows[np.argsort(time_of_row[rows], kind="stable")]
    time_of_position, positions = np.unique(time_of_row[rows], return_inverse=True)
    if runs.rows is not None:
        stamped, time_of_row = time_of_row, np.full(len(runs.table.values), -1)
        time_of_row[runs.rows] = stamped
    values = np.ascontiguousarray((values - mean) / spread)
    values[np.isnan(values).all(axis=1)] = 0.0  # no step reads an empty row
    return Steps(values, mean, spread, rows, positions, has_past, times, time_of_position, time_of_row)


def _distinct_times(runs: Runs) -> tuple[np.ndarray, pd.Index]:
    codes, times = pd.factorize(runs.stamps, sort=True)
    if times.dtype.kind != "f" or len(times) == len(codes) == runs.stops[0]:
        return codes, times.rename(runs.stamps.name)
    # Replicates whose stamps differ by rounding alone share their times.
    within = np.diff(runs.stamps.to_numpy())[runs.has_margins(np.arange(1, len(codes)), 1, 0)]
    is_new = np.diff(times.to_numpy(), prepend=-np.inf) > 1e-3 * within.min(initial=np.ptp(times))
    return (np.cumsum(is_new) - 1)[codes], times[is_new].rename(runs.stamps.name)

"""Single values so far from the rest of their column that they would decide the fit."""

from collections.abc import Sequence

import numpy as np

from skhocc._runs.runs import Runs
from skhocc._runs.table import row_slices

MISSING_CODES = (-99.0, -99.9, -99.99, -999.0, -999.9, -999.99, -9999.0, -9999.9, -99999.0, 9999.0, 99999.0)
ABSURD = 100  # times the range of the other values


def check_codes(runs: Runs, nodes: Sequence[int], sample: np.ndarray) -> None:
    """Raise if a column holds a code for missing data; `sample` holds rows from all over the recording."""
    extremes = runs.table.extremes
    distance = _distances(extremes, sample)
    is_code = np.abs(extremes[..., None] / MISSING_CODES - 1).min(axis=2) < 1e-7
    is_absurd = np.isin(np.arange(extremes.shape[1]), nodes) & np.isfinite(distance) & (distance > ABSURD)
    for end, column in np.argwhere((is_code & (distance > 1)) | is_absurd):
        value = extremes[end, column]
        row = _first_row(runs.values[:, column], value)
        if (
            is_code[end, column]
            or _leap(runs, row, column) > abs(value - np.nanmedian(sample[:, column])) * 0.99
        ):
            raise ValueError(
                f"Column {runs.names[column]!r} holds {value:g} {_where(runs, row)}, far from its other "
                f"values: a code for missing data, or a glitch. Read the file with na_values=[{value:g}], "
                "or replace such values with NaN."
            )


def find_spike(runs: Runs, nodes: Sequence[int], sample: np.ndarray) -> str | None:
    """A sentence on an extreme value that is far outside its node's range, and reached in one step."""
    extremes = runs.table.extremes
    distance = _distances(extremes, sample)
    for end, column in np.argwhere(
        np.isin(np.arange(extremes.shape[1]), nodes) & np.isfinite(distance) & (distance > 0.75)
    ):
        value = extremes[end, column]
        row = _first_row(runs.values[:, column], value)
        if _leap(runs, row, column) > 0.7 * abs(value - np.nanmedian(sample[:, column])):
            return (
                f"Column {runs.names[column]!r} leaps to {value:.4g} {_where(runs, row)}, far outside its "
                "other values. A spike like this can decide the whole fit, beyond the error bars. If it is "
                "a glitch, replace it and any like it with NaN; if the column is skewed, fit its logarithm."
            )
    return None


def _distances(extremes: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """How far each column's lowest and highest value lies from the others, in units of their range."""
    inner = np.where((sample > extremes[0]) & (sample < extremes[1]), sample, np.nan)
    low, high = np.fmin.reduce(inner), np.fmax.reduce(inner)
    # A few values, or a few levels, have no range to speak of.
    with np.errstate(divide="ignore", invalid="ignore"):
        distance = np.array([low - extremes[0], extremes[1] - high]) / (high - low)
    return np.where(np.count_nonzero(~np.isnan(inner), axis=0) >= 20, distance, 0)


def _first_row(column: np.ndarray, value: float) -> int:
    hits = (rows.start + np.flatnonzero(column[rows] == value) for rows in row_slices(column[:, None]))
    return int(next((rows[0] for rows in hits if len(rows)), 0))


def _leap(runs: Runs, row: int, column: int) -> float:
    """The longer of the steps into and out of a row, within its run."""
    starts = np.array([row - 1, row])
    starts = starts[runs.has_margins(starts, 0, 1)]
    return float(np.abs(runs.values[starts + 1, column] - runs.values[starts, column]).max(initial=0))


def _where(runs: Runs, row: int) -> str:
    stamp = runs.stamps[row]
    return (
        f"at row {stamp}"
        if runs.pace.unit == "sample"
        else f"at time {stamp:.10g}"
        if isinstance(stamp, float)
        else f"at {stamp}"
    )

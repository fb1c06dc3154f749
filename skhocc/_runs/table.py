"""Arrays, frames and lists of either, as one table of numbers."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

SCAN_CELLS = 1 << 20
MOST_OUTPUT_BYTES = 16e9  # of any result with a row for each row


class Numbered(str):
    """The name of a column whose label is an integer."""


@dataclass(frozen=True)
class Table:
    """Numbers by row and column, and what is needed to hand results back in the caller's form.

    `values` may be the caller's own memory (a memory map, or float32), so it is never written to.
    """

    values: np.ndarray
    labels: pd.Index | None  # a frame's columns
    indexes: list[pd.Index | None]  # one for each member of a list, else one in all
    lengths: list[int]
    is_list: bool
    is_flat: bool = False  # a y that was given as 1-D

    @cached_property
    def names(self) -> list[str]:
        if self.labels is None or self.labels.equals(pd.RangeIndex(len(self.labels))):
            return [f"x{position}" for position in range(self.values.shape[1])]
        return [Numbered(f"x{each}") if isinstance(each, Integral) else str(each) for each in self.labels]

    @property
    def has_nan(self) -> bool:
        return bool(np.isnan(self._bounds).any())

    @cached_property
    def extremes(self) -> np.ndarray:
        """Each column's lowest and highest value, NaN aside."""
        return (
            np.array([down_columns(each, self.values) for each in (np.fmin, np.fmax)])
            if self.has_nan
            else self._bounds
        )

    @cached_property
    def _bounds(self) -> np.ndarray:
        return np.array([down_columns(each, self.values) for each in (np.minimum, np.maximum)])

    def like(self, values: np.ndarray, columns: Sequence[Hashable] | pd.Index) -> Any:
        """Row-wise results as a frame, an array or a list, whichever was read."""
        parts = [
            part if index is None and self.labels is None else pd.DataFrame(part, index, columns, copy=False)
            for part, index in zip(np.split(values, np.cumsum(self.lengths)[:-1]), self.indexes, strict=True)
        ]
        return parts if self.is_list else parts[0]

    def register(self, estimator: BaseEstimator) -> None:
        """Record `n_features_in_` and `feature_names_in_`; a fit calls it last, once nothing can fail."""
        validate_data(estimator, self._header(), skip_check_array=True)

    def check_columns(self, estimator: BaseEstimator) -> None:
        """Raise unless the columns are those that `estimator` was fitted on."""
        validate_data(estimator, self._header(), skip_check_array=True, reset=False)

    def _header(self) -> Any:
        return self.values[:1] if self.labels is None else pd.DataFrame(self.values[:1], columns=self.labels)


def read_table(X: Any, name: str = "X", *, fitted: BaseEstimator | None = None) -> Table:
    """Read an array, a frame, a series, or a list of trajectories. NaN passes; infinities do not.

    With `fitted`, the columns must be those that it was fitted on.
    """
    if isinstance(X, Table):
        return X
    X = X.compute() if is_lazy(X) else X
    X = _as_trajectories(X, fitted)
    is_list = isinstance(X, list | tuple) and len(X) > 0 and all(map(_is_trajectory, X))
    parts, indexes = map(list, zip(*map(with_index, X if is_list else [X]), strict=True))
    labels = pd.Index(parts[0].columns) if hasattr(parts[0], "columns") else None
    parts = [parts[0], *(_matching(part, parts[0]) for part in parts[1:])]
    arrays = [_numbers(part, name) for part in parts]
    values = np.concatenate(arrays) if len(arrays) > 1 else arrays[0]
    table = Table(values, labels, indexes, [len(array) for array in arrays], is_list)
    if np.isinf(table.extremes).any():
        _refuse_infinities(table, name)
    if fitted is not None:
        table.check_columns(fitted)
    return table


def as_pandas(X: Any) -> Any:
    """What polars, Arrow, xarray and the like make of their own containers; anything else as it is."""
    return X.to_pandas() if hasattr(type(X), "to_pandas") else X


def is_lazy(X: Any) -> bool:
    """Whether `X` is a Dask collection."""
    return hasattr(type(X), "__dask_graph__") and hasattr(X, "npartitions")


def column_positions(selection: Any, names: Sequence[str], parameter: str) -> list[int]:
    """The positions of columns that the user chose by name, by label or by position."""
    names, positions = list(names), []
    is_one = isinstance(selection, str | Real) or (isinstance(selection, tuple) and str(selection) in names)
    for item in [selection] if is_one else selection:
        found = {names.index(name)} if (name := name_of(item, names)) is not None else set()
        if (
            isinstance(item, Integral)
            and not isinstance(item, bool)
            and -len(names) <= int(item) < len(names)
        ):
            found.add(int(item) % len(names))
        if not found:
            raise ValueError(f"{parameter} names {item!r}, which is not among the columns: {listing(names)}.")
        if len(found) > 1:
            raise ValueError(
                f"In {parameter}, {item!r} is the label of one column and the position of another. Give the "
                f"name: {name!r} for that label, or {names[item]!r} for that position."
            )
        positions.append(found.pop())
    return list(dict.fromkeys(positions))


def name_of(label: Any, names: Sequence[str]) -> str | None:
    """The one of `names` that is, or was made from, this label."""
    if isinstance(label, Integral):
        return next((name for name in names if isinstance(name, Numbered) and name == f"x{label}"), None)
    return str(label) if str(label) in names else None


def listing(names: Sequence[str], most: int = 8) -> str:
    """Names for a message, cut short where there are many."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(repr(str(name)) for name in names[:most]) + rest


def is_scaled(column: np.ndarray) -> bool:
    """Whether some measure of its spread is 1, as scikit-learn's scalers leave it."""
    lowest, low, high, highest = np.nanquantile(column, [0, 0.25, 0.75, 1])
    spreads = np.nanstd(column), highest - lowest, high - low, max(highest, -lowest)
    return bool(np.isclose(spreads, 1, rtol=1e-6, atol=0).any())


def row_slices(values: np.ndarray, cells: int = SCAN_CELLS) -> list[slice]:
    """Slices that cover the rows, so that a scan needs bounded memory."""
    step = max(1, cells // max(1, values.shape[1]))
    return [slice(start, start + step) for start in range(0, len(values), step)]


def nan_rows(values: np.ndarray, quantifier: Callable[..., np.ndarray] = np.any) -> np.ndarray:
    """The rows in which any cell is NaN, or all are. NumPy is slow along short rows, and NaN is rare."""
    return quantifier(np.isnan(values), axis=1) if np.isnan(values.min()) else np.zeros(len(values), bool)


def down_columns(reduction: np.ufunc, values: np.ndarray) -> np.ndarray:
    """NumPy is slow down the columns of a narrow row-major array, so rows are first laid side by side."""
    whole = len(values) // 256 * 256
    if whole and values.flags.c_contiguous:
        wide = reduction.reduce(values[:whole].reshape(whole // 256, -1))
        values = np.vstack([wide.reshape(256, -1), values[whole:]])
    return np.asarray(reduction.reduce(values))


def _as_trajectories(X: Any, fitted: BaseEstimator | None) -> Any:
    """Trials stacked in a 3-D array, or a list of long 1-D arrays, which cannot be meant as rows."""
    if getattr(X, "ndim", None) == 3:
        return list(X)
    if (
        isinstance(X, list | tuple)
        and len(X)
        and all(isinstance(each, np.ndarray) and each.ndim == 1 for each in X)
    ):
        lengths = {len(each) for each in X}
        if len(lengths) > 1 or (
            min(lengths) >= max(20, 2 * len(X)) and getattr(fitted, "n_features_in_", 1) == 1
        ):
            return [each[:, None] for each in X]
    return X


def _is_trajectory(item: Any) -> bool:
    return isinstance(item, pd.Series) or getattr(item, "ndim", None) == 2 or hasattr(type(item), "to_pandas")


def with_index(given: Any) -> tuple[Any, pd.Index | None]:
    """An array or a frame, and its index. Another library's table has none, so a column may hold its time."""
    part = as_pandas(given)
    is_foreign = part is not given
    part = part.to_frame() if isinstance(part, pd.Series) else part
    if not isinstance(part, pd.DataFrame):
        return part, None
    if not is_foreign or not part.index.equals(pd.RangeIndex(len(part))):
        return part, part.index
    times = [
        label
        for label, column in part.items()
        if _holds_times(column)
        or (str(label).lower() == "time" and column.dtype.kind in "fiu" and not is_scaled(column.to_numpy()))
    ]
    return (part.drop(columns=times), pd.Index(part[times[0]])) if len(times) == 1 else (part, None)


def _holds_times(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column).startswith(("date", "time", "period"))


def _matching(part: Any, first: Any) -> Any:
    frames = isinstance(part, pd.DataFrame), isinstance(first, pd.DataFrame)
    if frames[0] != frames[1] or part.shape[1] != first.shape[1] or (all(frames) and {*part} != {*first}):
        raise ValueError(
            "The trajectories in a list must be all frames or all arrays, with the same columns."
        )
    return part[first.columns] if all(frames) and not part.columns.equals(first.columns) else part


def _numbers(X: Any, name: str) -> np.ndarray:
    if isinstance(X, pd.DataFrame):
        dtypes = set(X.dtypes)
        _check_frame(X, all(dtype.kind in "fiub" for dtype in dtypes))
        if len(dtypes) == 1 and dtypes < {np.dtype("float32"), np.dtype("float64")}:
            X = X.to_numpy()
        elif not any(dtype.kind == "c" for dtype in dtypes):
            X = X.astype("Float64").to_numpy(float, na_value=np.nan) if np.dtype("O") in dtypes else X
    elif np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(float), np.nan)
    return check_array(X, dtype=[np.float64, np.float32], ensure_all_finite=False, input_name=name)


def _check_frame(frame: pd.DataFrame, is_numeric: bool) -> None:
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise ValueError(f"Several columns are named {repeated!r}. Rename or drop all but one.")
    for separator in ";\t":
        if frame.shape[1] == 1 and separator in str(frame.columns[0]):
            raise ValueError(
                f"The only column is named {frame.columns[0]!r}, so the file was not split at its separator. "
                f"Read it with sep={separator!r}, and with decimal=',' if it has decimal commas."
            )
    if not is_numeric:
        for label, column in frame.items():
            _check_column(label, column.dropna())


def _check_column(label: Hashable, column: pd.Series) -> None:
    kind = pd.api.types.infer_dtype(column)
    if _holds_times(column):
        raise ValueError(f"Column {label!r} holds times. Make it the index: df.set_index({label!r}).")
    if kind in ("string", "categorical", "bytes") or kind.startswith("mixed"):
        text = column[[isinstance(cell, str | bytes) for cell in column]]
        if len(text):
            raise ValueError(
                f"Column {label!r} holds text, such as {first_non_number(text)!r}. If these are numbers, "
                "read the file with the right decimal=, thousands= or na_values=. If they are dates, parse "
                "them with pandas.to_datetime and make them the index. If they label trajectories, make "
                "them the first level of a MultiIndex, with time last. Otherwise drop the column."
            )


def first_non_number(text: Any) -> Any:
    """The entry that best shows why pandas left a column as text."""
    entries = np.asarray(text, dtype=object)
    return entries[np.argmax(pd.isna(pd.to_numeric(entries, errors="coerce")) & pd.notna(entries))]


def _refuse_infinities(table: Table, name: str) -> None:
    for rows in row_slices(table.values):
        infinite = np.isinf(table.values[rows])
        if infinite.any():
            row, column = np.argwhere(infinite)[0]
            raise ValueError(
                f"Column {table.names[column]!r} of {name} holds an infinity at row {rows.start + row}. "
                "Replace it with NaN if the value is missing (the logarithm of zero is a common cause)."
            )

"""Earlier values of some columns, as further columns."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from skhocc._runs.cells import Mark, spare
from skhocc._runs.table import row_slices

if TYPE_CHECKING:
    from skhocc._runs.runs import Runs

MOST_DELAYED = 5_000  # columns


class NoPastError(ValueError):
    """The runs are shorter than a delay."""


class Delay(NamedTuple):
    column: int
    rows: int


class Delays(tuple[Delay, ...]):
    """The delayed columns, which follow the measured ones in this order."""

    @classmethod
    def of(cls, pairs: Iterable[tuple[int, int]]) -> "Delays":
        return cls(Delay(*each) for each in sorted(set(pairs), key=lambda each: each[::-1]))

    @property
    def longest(self) -> int:
        return max((each.rows for each in self), default=0)

    def names(self, measured: list[str]) -> list[str]:
        return [*measured, *(f"{measured[each.column]}[k-{each.rows}]" for each in self)]

    def origins(self, n_measured: int) -> np.ndarray:
        """For each column, the measured one that it is, or repeats."""
        return np.array([*range(n_measured), *(each.column for each in self)], np.intp)

    def shifts(self, n_measured: int) -> np.ndarray:
        """For each column, the rows that it lags behind."""
        return np.array([0] * n_measured + [each.rows for each in self], np.intp)

    def repeat_any(self, columns: Iterable[int] | None) -> bool:
        return not {each.column for each in self}.isdisjoint(columns or ())

    def by_name(self, measured: list[str]) -> dict[str, list[int]]:
        columns = sorted({each.column for each in self})
        return {measured[at]: [each.rows for each in self if each.column == at] for at in columns}


def delayed(runs: "Runs", delays: Delays) -> "Runs":
    """Clean runs with these columns after their own, less the first rows of each, which have NaN there.

    Any delayed columns that they already have come first among the `delays`.
    """
    if not (new := Delays(delays[len(runs.delays) :])):
        return runs
    if len(runs.starts) == 0:
        return replace(runs, values=_extended(runs.values, new), delays=delays)
    if runs.steps is not None:
        raise ValueError("delays count samples, so they need even steps, and the times of X are uneven.")
    size, values, cells = len(runs.names), _extended(runs.values, new), runs.cells
    if cells is not None:
        marks, ages, spans = (_extended(each, new) for each in (cells.marks, cells.ages, cells.spans))
        oldest = spare(cells.oldest.shape, np.uint8)
        for rows in row_slices(values):
            marks[rows, size:] = np.minimum(marks[rows, size:], Mark.MISSING)  # each cell is listed once
            oldest[rows] = ages[rows].max(axis=1)
        longest = cells.longest[new.origins(size)]
        cells = replace(cells, marks=marks, ages=ages, spans=spans, oldest=oldest, longest=longest)
    whole, further = runs.reach, max(new.longest - runs.delays.longest, 0)

    def lack_a_past(rows: slice) -> np.ndarray:
        lacking = ~whole.has_margins(np.arange(*rows.indices(len(values))), further, 0)
        values[rows][lacking, size:] = np.nan
        return lacking

    return replace(runs.without(lack_a_past), values=values, cells=cells, delays=delays)


def _extended(table: np.ndarray, delays: Delays) -> np.ndarray:
    n_rows, size = table.shape
    result = spare((n_rows, size + len(delays)), table.dtype)
    result[:, :size] = table
    for place, (column, rows) in enumerate(delays, size):
        result[rows:, place] = result[: max(n_rows - rows, 0), column]
    return result

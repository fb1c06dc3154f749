"""The cells that were set aside, as the user sees or gives them."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from skhocc._runs.cells import Mark, spare
from skhocc._runs.repeats import clipping_mark
from skhocc._runs.runs import Runs
from skhocc._runs.table import column_positions, listing, row_slices

MOST_LISTED = 200_000
REASONS = np.array(["clipped" if each == Mark.CENSORED else each.name.lower() for each in Mark], dtype=object)


@dataclass(frozen=True)
class Outliers:
    """`counts` covers all cells, by reason and column; `parts` lists the first of them."""

    n_rows: int  # of the table
    counts: Counter[tuple[str, str]]
    parts: tuple[pd.DataFrame, ...] = ()

    @classmethod
    def of(cls, runs: Runs, first: int = 0) -> "Outliers":
        """From the table's row `first` on."""
        found, names = cls(0, Counter()), np.array(runs.names, dtype=object)
        for part in [] if runs.cells is None else row_slices(runs.values):
            assert runs.cells is not None
            rows, columns = np.nonzero(runs.cells.marks[part] > Mark.MISSING)
            rows += part.start
            positions = rows if runs.rows is None else runs.rows[rows]
            rows, columns, positions = (each[positions >= first] for each in (rows, columns, positions))
            table = {
                "row": positions - first,
                **({} if runs.is_counted else {"time": runs.stamps[rows]}),
                "column": names[columns],
                "value": runs.table.values[positions, columns].astype(float),
                "reason": REASONS[runs.cells.marks[rows, columns]],
            }
            if len(rows):
                counts = Counter(zip(table["reason"], table["column"], strict=True))
                found = found.then(cls(0, counts, (pd.DataFrame(table),)))
        return replace(found, n_rows=len(runs.table.values) - first)

    def then(self, later: "Outliers") -> "Outliers":
        room = MOST_LISTED - sum(map(len, self.parts))
        more = (
            [later.table[:room].assign(row=lambda table: table.row + self.n_rows)]
            if later.parts and room
            else []
        )
        return Outliers(self.n_rows + later.n_rows, self.counts + later.counts, (*self.parts, *more))

    @property
    def table(self) -> pd.DataFrame:
        if not self.parts:
            return pd.DataFrame(columns=["row", "column", "value", "reason"])
        return pd.concat(self.parts, ignore_index=True)

    def __str__(self) -> str:
        by_reason: dict[str, dict[str, int]] = {}
        for (reason, column), count in self.counts.items():
            by_reason.setdefault(reason, {})[column] = count
        return "; ".join(
            f"{sum(counts.values()):,} ({reason}) in {listing(list(counts), 3)}"
            for reason, counts in by_reason.items()
        )


def check_outliers(outliers: Any) -> None:
    is_table = (
        isinstance(outliers, pd.DataFrame) and "column" in outliers and bool({"row", "time"} & {*outliers})
    )
    if not (outliers is None or is_table or (isinstance(outliers, str) and outliers == "auto")):
        raise ValueError(
            "outliers must be 'auto', None, or a DataFrame like outliers_, with each cell's 'column', and "
            f"its 'time' or 'row'; got {outliers!r}."
        )


def listed_marks(runs: Runs, table: pd.DataFrame) -> np.ndarray | None:
    """Of the cells in a table that lie in these runs, and hold its ``value`` if it has any."""
    if table.empty:
        return None
    key = "time" if "time" in table and not ("row" in table and runs.is_counted) else "row"
    positions = np.arange(len(runs.values)) if runs.rows is None else runs.rows
    keys = runs.stamps if key == "time" else pd.Index(positions)
    rows = np.flatnonzero(keys.isin(table[key]))
    cells = table.merge(pd.DataFrame({key: keys[rows], "own row": rows}), on=key)
    marks = spare(runs.values.shape, np.uint8)
    for name, own in cells.groupby("column"):
        (column,) = column_positions([name], runs.names, "outliers")
        if "value" in own:
            own = own[own["value"] == runs.table.values[positions[own["own row"]], column]]
        reasons = own["reason"] if "reason" in own else pd.Series("", own.index)
        marks[own["own row"], column] = [
            Mark.__members__.get(str(each).upper(), Mark.GIVEN) for each in reasons
        ]
        if (is_clipped := marks[:, column] == Mark.CLIPPED).any():
            values = np.where(is_clipped | (marks[:, column] == Mark.GOOD), runs.values[:, column], np.nan)
            marks[is_clipped, column] = clipping_mark(values, is_clipped)
    return marks

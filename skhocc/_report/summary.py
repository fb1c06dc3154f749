"""A fit on one page."""

import textwrap
from dataclasses import dataclass
from html import escape

import pandas as pd

MOST_ROWS = 80


@dataclass(frozen=True, repr=False)
class Summary:
    """What ``summary()`` returns. It prints as text, and as HTML in a notebook.

    Attributes
    ----------
    title : str
    facts : dict
        The data and the settings that were used.
    coefficients, diagnostics : DataFrame
        A row for each term, and a row for each equation.
    notes : list of str
        Anything that limits trust in the fit.
    """

    title: str
    facts: dict[str, str]
    coefficients: pd.DataFrame
    diagnostics: pd.DataFrame
    notes: list[str]

    def __repr__(self) -> str:
        width = max(map(len, self.facts)) + 2
        facts = "\n".join(f"{name + ':':<{width}}{value}" for name, value in self.facts.items())
        tables = [table.to_string(max_rows=MOST_ROWS, float_format=_number) for table in self._tables]
        notes = [textwrap.fill(note, 100, initial_indent="* ", subsequent_indent="  ") for note in self.notes]
        return "\n\n".join([f"{self.title}\n{'=' * len(self.title)}\n{facts}", *tables, *notes])

    def _repr_html_(self) -> str:
        facts = "<br>".join(f"{escape(name)}: {escape(value)}" for name, value in self.facts.items())
        tables = "".join(table.to_html(max_rows=MOST_ROWS, float_format=_number) for table in self._tables)
        notes = "".join(f"<li>{escape(note)}</li>" for note in self.notes)
        body = f"<b>{escape(self.title)}</b><p>{facts}</p>{tables}<ul>{notes}</ul>"
        # These classes keep a notebook from typesetting dollar signs in the user's names.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'

    @property
    def _tables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        return self.coefficients, self.diagnostics


def _number(value: float) -> str:
    return f"{value:.4g}"

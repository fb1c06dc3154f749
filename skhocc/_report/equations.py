"""Fitted equations as lines of text."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skhocc._inference import Solution
from skhocc._inference.estimate import ratio
from skhocc._report.tables import undetermined
from skhocc._terms.design import INTERCEPT


class Equations(list[str]):
    """One string for each equation, which print a line each."""

    def __repr__(self) -> str:
        return "\n".join(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))


def write_equations(
    solution: Solution, left_sides: Sequence[str], unit: str, precision: int | None
) -> Equations:
    """`?` stands for a coefficient that the data does not determine."""
    design, unknown, lines = solution.terms.design, undetermined(solution), Equations()
    for equation, left in enumerate(left_sides):
        coef, names = solution.coef.value[equation], design.names(equation)
        digits = _digits(solution, equation) if precision is None else np.full(len(coef), precision)
        parts = []
        for place in np.flatnonzero(solution.used[equation] | unknown[equation]):
            is_unknown = unknown[equation, place]
            number = "?" if is_unknown else f"{abs(coef[place]):.{digits[place]}g}"
            sign = "-" if coef[place] < 0 and not is_unknown else "+"
            parts.append(
                f"{sign} {number}"
                + ("" if design.index[equation, place] == INTERCEPT else f" {_after_a_number(names[place])}")
            )
        right = " ".join(parts) or "+ 0"
        lines.append(f"{left} = {'-' if right[0] == '-' else ''}{right[2:]}  [per {unit}]")
    return lines


def _after_a_number(term: str) -> str:
    return f"({term})" if term[:1] in set("0123456789.+-") else term


def _digits(solution: Solution, equation: int) -> np.ndarray:
    """Enough that rounding moves the function by little, even where large terms cancel."""
    sizes = np.abs(solution.coef.value[equation]) * np.linalg.norm(
        solution.terms.factor.of_equation(equation), axis=0
    )
    excess = np.maximum(ratio(sizes, np.linalg.norm(solution.field.value[equation])), 1)
    return np.clip(np.round(np.log10(excess)) + 3, 4, 17).astype(int)

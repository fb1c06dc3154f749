"""Coefficients and their uncertainty, labelled."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from skhocc._inference import Estimate, Solution
from skhocc._runs.table import listing


def undetermined(solution: Solution) -> np.ndarray:
    """The places whose coefficients mean nothing on their own.

    Stock transformers hold a constant, or sum to one. Dropping a term then only fixes the level that the
    others are measured from, so a redundancy that takes in the intercept leaves them determined.
    """
    design = solution.terms.design
    fixes_level = design.intercept & design.terms.is_opaque & solution.entangled[:, 0] & ~solution.lacks_rows
    return solution.entangled & ~fixes_level[:, None]


def stderr_by_place(solution: Solution) -> np.ndarray:
    return np.where(undetermined(solution), np.inf, solution.coef.stderr)


def unidentified(solution: Solution) -> str | None:
    """A sentence that names the terms which the data cannot tell apart."""
    unknown, n_rows = undetermined(solution), int(solution.counts.sum())
    if not unknown.any():
        return None
    names = listing(list(dict.fromkeys(solution.terms.design.names(slice(None))[unknown])))
    if solution.lacks_rows.any():
        return (
            f"{n_rows} usable rows are too few for this basis, so these terms are unidentified: {names}. "
            "Lower the order."
        )
    return (
        f"The data cannot tell these terms apart, so they are unidentified: {names}. Each is a combination "
        "of the others, to rounding. Drop a redundant column or term, or subtract a large offset."
    )


def coefficient_table(solution: Solution, labels: Sequence[str], level: str, alpha: float) -> pd.DataFrame:
    """A row for each fitted or unidentified term, indexed by equation (named `level`) and term."""
    unknown = undetermined(solution)
    cells = np.nonzero(solution.used | unknown)
    coef, unknown = solution.coef, unknown[cells]
    lower, upper = (
        coef.interval(alpha) if solution.box is None else np.clip(coef.interval(alpha), *solution.box)
    )
    is_fixed = (coef.stderr[cells] == 0) & (solution.box is not None)
    columns = {
        "estimate": np.where(unknown, np.nan, coef.value[cells]),
        "stderr": np.where(unknown, np.inf, coef.stderr[cells]),
        "lower": np.where(unknown, -np.inf, lower[cells]),
        "upper": np.where(unknown, np.inf, upper[cells]),
        "p_value": np.where(unknown | is_fixed, np.nan, coef.p_value()[cells]),
    }
    index = [np.array(labels, dtype=object)[cells[0]], solution.terms.design.names(slice(None))[cells]]
    return pd.DataFrame(columns, pd.MultiIndex.from_arrays(index, names=[level, "term"]))


def parameter_table(names: Sequence[str], parameters: Estimate | None, alpha: float) -> pd.DataFrame:
    """NaN for a constant whose terms are all absent."""
    columns = [] if parameters is None else [parameters.value, parameters.stderr, *parameters.interval(alpha)]
    table = pd.DataFrame(
        np.reshape(columns, (4, len(names))).T,
        pd.Index(names, name="parameter"),
        ["estimate", "stderr", "lower", "upper"],
    )
    return table.where(table["estimate"].notna(), axis=0)


def covariance_table(solution: Solution, equation: int) -> pd.DataFrame:
    places = np.flatnonzero(solution.used[equation])
    covariance = solution.coef.at(equation, places).covariance()
    unknown = undetermined(solution)[equation, places]
    names = solution.terms.design.names(equation)[places]
    return pd.DataFrame(np.where(unknown | unknown[:, None], np.nan, covariance), names, names)

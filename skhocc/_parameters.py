"""Checks of the parameters that several estimators share."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from skhocc._runs.table import listing


def lag_in_samples(lag: Any, tau: Any, dt: float) -> int | None:
    """The lag that `lag` or `tau` fixes, or None if it is to be chosen."""
    is_auto = isinstance(lag, str) and lag == "auto"
    if not is_auto and (isinstance(lag, bool) or not isinstance(lag, Integral) or int(lag) < 0):
        raise ValueError(
            f"lag must be 'auto' or a whole number of samples, 0 or more; got {lag!r}. For a time, use tau."
        )
    if tau is None:
        return None if is_auto else int(lag)
    if not is_auto:
        raise ValueError(
            f"Give lag (in samples) or tau (in time units), not both; got lag={lag} and tau={tau}."
        )
    if not isinstance(tau, Real) or not 0 <= float(tau) < np.inf:
        raise ValueError(f"tau must be a time of 0 or more, in the unit of dt; got {tau!r}.")
    # A positive tau asks for an earlier sample, so it never rounds to none.
    return max(round(float(tau) / dt), int(float(tau) > 0))


def one_of(value: Any, name: str, options: Sequence[Any]) -> Any:
    if not isinstance(value, str | bool | np.bool_) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}.")
    return value


def check_alpha(alpha: float) -> None:
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1; got {alpha!r}.")


def refuse_weights(sample_weight: Any) -> None:
    if sample_weight is not None:
        raise ValueError("score takes no sample_weight: its rows are not independent samples.")


def support_mask(support: Any, rows: Sequence[str], terms: Any) -> np.ndarray | None:
    """A mask `(len(rows), len(terms))` from an array, a frame with those labels, or a dict of term names."""
    if support is None:
        return None
    if isinstance(support, dict):
        _check_known(list(support), rows, "equations")
        _check_known([term for names in support.values() for term in names], terms, "terms")
        return np.array([np.isin(terms, list(support.get(row, terms))) for row in rows])
    if isinstance(support, pd.DataFrame) and not isinstance(support.columns, pd.RangeIndex):
        _check_known(list(support.columns), terms, "terms")
        if not isinstance(support.index, pd.RangeIndex):
            _check_known(list(support.index), rows, "equations")
            support = support.reindex(index=rows, fill_value=True)
        support = support.reindex(columns=terms, fill_value=False)
    mask = np.asarray(support)
    if mask.shape != (len(rows), len(terms)) or not np.isin(mask, (0, 1)).all():
        raise ValueError(
            f"support must be a mask of True and False with shape {(len(rows), len(terms))}: a row for each "
            f"of {listing(rows)} and a column for each of {listing(terms)}. Got shape {mask.shape}."
        )
    return mask.astype(bool)


def _check_known(given: list[Any], known: Sequence[str], kind: str) -> None:
    if unknown := sorted(set(given) - set(known), key=str):
        raise ValueError(f"support names {listing(unknown)}, but the {kind} are {listing(known)}.")

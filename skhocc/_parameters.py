"""Checks of the parameters that several estimators share."""

from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from skhocc._runs import Runs
from skhocc._runs.clock import in_unit
from skhocc._runs.delays import MOST_DELAYED, Delays, NoPastError
from skhocc._runs.table import column_positions, listing, name_of

FEWEST_ROWS = 8  # that a delay must leave


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def chosen(value: Any, name: str, options: Sequence[str]) -> str | None:
    """One of `options`, or None for "auto"."""
    return None if one_of(value, name, ("auto", *options)) == "auto" else value


def given_weights(weights: Any, correlators: Any = None) -> bool | None:
    """Whether rows are weighted by their noise; None for "auto"."""
    if not (weights is None or (isinstance(weights, str) and weights in ("auto", "noise"))):
        raise ValueError(
            f"weights must be 'auto', 'noise' or None; got {weights!r}. Your own go to fit, as sample_weight."
        )
    if weights == "noise" and correlators is not None:
        raise ValueError("weights='noise' takes no correlators: put the weights into them, or leave one out.")
    return None if is_auto(weights) and correlators is None else weights == "noise"


def smoothing_rows(smoothing: Any) -> int | None:
    if is_auto(smoothing):
        return None
    if (
        isinstance(smoothing, bool)
        or not isinstance(smoothing, Integral)
        or int(smoothing).bit_count() != 1
        or int(smoothing) < 0
    ):
        raise ValueError(
            f"smoothing must be 'auto' or a number of rows: 1, 2, 4, 8 and so on; got {smoothing!r}."
        )
    return int(smoothing)


def variances(given: Any, nodes: Sequence[str]) -> np.ndarray | None:
    """Each node's measurement variance, from one number, one for each, or some by name; None for "auto"."""
    if is_auto(given):
        return None
    if isinstance(given, dict | pd.Series):
        named = {name_of(name, nodes) or name: value for name, value in given.items()}
        _check_known(list(named), nodes, "nodes", "measurement_noise")
        given = [named.get(node, 0.0) for node in nodes]
    values = np.asarray(0.0 if given is None else given)
    if (
        values.dtype.kind not in "fiu"
        or values.shape not in ((), (len(nodes),))
        or not np.all((values >= 0) & (values < np.inf))
    ):
        raise ValueError(
            "measurement_noise must be 'auto' or a variance of 0 or more: one for all nodes, or one for "
            f"each of {listing(nodes)}; got {given!r}."
        )
    return np.broadcast_to(values, len(nodes)).astype(float)


def given_delays(given: Any, runs: Runs) -> Delays:
    """From the longest for all columns, or a dict of one or several for each: samples, or timedeltas."""
    if not isinstance(given, Mapping):
        longest = _delay_rows(0 if given is None else given, runs)
        given = dict.fromkeys(runs.names, range(1, longest + 1))
    pairs: list[tuple[int, int]] = []
    for name, rows in given.items():
        (column,), rows = (
            column_positions([name], runs.names, "delays"),
            rows if isinstance(rows, Collection) and not isinstance(rows, str) else [rows],
        )
        if len(pairs) + len(rows) > MOST_DELAYED:
            raise ValueError(f"delays is limited to {MOST_DELAYED:,} further columns. Name them in a dict.")
        pairs += [(column, count) for each in rows if (count := _delay_rows(each, runs))]
    delays = Delays.of(pairs)
    if delays and runs.reach.count(delays.longest, 1) < FEWEST_ROWS:
        raise NoPastError(
            f"A delay of {delays.longest:,} samples leaves too few rows to fit: the longest run has "
            f"{np.max(runs.limits - runs.starts):,}."
        )
    return delays


def _delay_rows(delay: Any, runs: Runs) -> int:
    if isinstance(delay, timedelta | np.timedelta64):
        if 0 < (samples := in_unit(delay, runs.unit, "A delay") / runs.dt) <= 0.5:
            raise ValueError(
                f"The delay {delay} is at most half the sampling step, {runs.dt:.6g} ({runs.unit})."
            )
        delay = round(samples)
    if isinstance(delay, bool) or not isinstance(delay, Real) or float(delay) < 0 or float(delay) % 1 != 0:
        raise ValueError(
            "delays must be None, 'auto', a whole number of samples, or a dict such as {'u': [15]}; got "
            f"{delay!r}."
        )
    return int(float(delay))


def lag_in_samples(lag: Any, tau: Any, runs: Runs, is_step_known: bool = True) -> int | None:
    """The lag that `lag` or `tau` fixes, or None if it is to be chosen."""
    check_lag(lag, tau)
    if tau is None:
        return None if is_auto(lag) else int(lag)
    samples = float(in_unit(tau, runs.unit, "tau")) / runs.dt
    if not is_step_known or (runs.unit == "sample" and not float(tau).is_integer()):
        raise ValueError(
            f"tau={tau} is a time, but the sampling step has not reached the estimator: an array has none, "
            "and scikit-learn's transformers drop a frame's index. Give the estimator dt, or give lag in "
            "samples."
        )
    if 0 < samples < 0.5:
        raise ValueError(
            f"tau={tau} is less than half the sampling step of {runs.dt:.6g} ({runs.unit}). Give it in that "
            "unit, or give lag in samples."
        )
    return max(round(samples), int(samples > 0))


def check_lag(lag: Any, tau: Any) -> None:
    if not is_auto(lag) and (isinstance(lag, bool) or not isinstance(lag, Integral) or int(lag) < 0):
        raise ValueError(
            f"lag must be 'auto' or a whole number of samples, 0 or more; got {lag!r}. For a time, use tau."
        )
    if tau is not None and not is_auto(lag):
        raise ValueError(
            f"Give lag (in samples) or tau (in time units), not both; got lag={lag} and tau={tau}."
        )
    span = in_unit(0 if tau is None else tau, "second", "tau")
    if not isinstance(span, Real) or not 0 <= float(span) < np.inf:
        raise ValueError(f"tau must be a time of 0 or more, in the unit of dt; got {tau!r}.")


def random_state_of(random_state: Any) -> np.random.RandomState:
    """scikit-learn's `check_random_state`, which also takes a Generator."""
    if isinstance(random_state, np.random.Generator):
        return np.random.RandomState(random_state.bit_generator)
    return check_random_state(random_state)


def one_of(value: Any, name: str, options: Sequence[Any]) -> Any:
    if not isinstance(value, str | bool | np.bool_) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}.")
    return value


def check_alpha(alpha: float) -> None:
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1; got {alpha!r}.")


def support_masks(
    support: Any, rows: Sequence[str], terms: Any
) -> tuple[np.ndarray | None, np.ndarray | bool]:
    """A mask `(len(rows), len(terms))` from an array, a frame with those labels, or a dict of term names.

    Also which rows have a constant: all, unless some row names it as "1".
    """
    if support is None:
        return None, True
    labels = [*terms, *(() if "1" in terms else ("1",))]
    if isinstance(support, dict):
        support = {name_of(row, rows) or row: names for row, names in support.items()}
        _check_known(list(support), rows, "equations")
        _check_known(named := [term for names in support.values() for term in names], labels, "terms")
        mask = np.array([np.isin(labels, list(support.get(row, labels))) for row in rows])
    elif isinstance(support, pd.DataFrame) and not isinstance(support.columns, pd.RangeIndex):
        _check_known(named := list(support.columns), labels, "terms")
        if not isinstance(support.index, pd.RangeIndex):
            _check_known(list(support.index), rows, "equations")
            support = support.reindex(index=rows, fill_value=True)
        mask = np.asarray(support.reindex(columns=labels, fill_value=False))
    else:
        mask, labels, named = np.asarray(support), list(terms), []
    if mask.shape != (len(rows), len(labels)) or not np.isin(mask, (0, 1)).all():
        raise ValueError(
            f"support must be a mask of True and False with shape {(len(rows), len(terms))}: a row for each "
            f"of {listing(rows)} and a column for each of {listing(terms)}. Got shape {np.shape(support)}."
        )
    mask = mask.astype(bool)
    return mask[:, : len(terms)], mask[:, labels.index("1")] if "1" in named else True


def _check_known(given: list[Any], known: Sequence[str], kind: str, parameter: str = "support") -> None:
    if unknown := sorted(set(given) - set(known), key=str):
        raise ValueError(f"{parameter} names {listing(unknown)}, but the {kind} are {listing(known)}.")

"""The time index of a simulated path."""

from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from skhocc._runs.clock import SECONDS

OFFSETS = {"year": 12, "quarter": 3, "month": 1}  # in months
TICKS = {"ns": 10**9, "us": 10**6, "ms": 10**3, "s": 1}  # in a second


def time_index(start: Any, n_steps: int, dt: float, unit: str) -> pd.Index:
    """Stamps from the label `start` on, if it is a time in `unit`; otherwise the time since the start."""
    name = unit.removeprefix("unit of ") if unit.startswith("unit of ") else "time"
    elapsed, whole = np.arange(n_steps + 1) * dt, round(dt) if np.isclose(dt, round(dt), atol=0) else 0
    if (
        isinstance(start, pd.Timestamp)
        and start.tz is not None
        and SECONDS.get(unit, np.inf) >= SECONDS["day"]
    ):
        # Calendar steps keep to the wall clock across a change to summer time.
        naive = time_index(start.tz_localize(None), n_steps, dt, unit)
        if isinstance(naive, pd.DatetimeIndex):
            return naive.tz_localize(start.tz, np.zeros(len(naive), bool), "shift_forward")
    if isinstance(start, pd.Timestamp | pd.Timedelta) and unit in SECONDS:
        return _after(start, elapsed * SECONDS[unit]).rename(name)
    if isinstance(start, pd.Timestamp) and unit in OFFSETS and whole:
        months, first = whole * OFFSETS[unit] * np.arange(n_steps + 1), np.datetime64(start.date(), "M")
        starts, ends = ((first + months + each).astype("datetime64[D]") for each in (0, 1))
        days = np.minimum(starts + (30 if start.is_month_end else start.day - 1), ends - 1)
        return _after(start, (days - days[0]).astype(float) * SECONDS["day"]).rename(name)
    if isinstance(start, pd.Timestamp) and unit == "business day" and whole:
        days = np.busday_offset(start.date(), whole * np.arange(n_steps + 1), roll="forward")
        return _after(start, (days - np.datetime64(start.date())).astype(float) * SECONDS["day"]).rename(name)
    if isinstance(start, pd.Period) and whole and unit not in ("sample", "time unit"):
        return pd.PeriodIndex.from_ordinals(
            start.ordinal + whole * np.arange(n_steps + 1), freq=start.freq, name=name
        )
    # Where dt was given for a frame without times, its labels count rows and are no times.
    is_time = isinstance(start, Real) and not (isinstance(start, Integral) and unit == "time unit")
    if unit == "sample" and whole:
        row = int(start) if isinstance(start, Integral) else 0
        return pd.RangeIndex(row, row + whole * n_steps + 1, whole)
    return pd.Index(elapsed + (start if is_time else 0), name=name)


def _after(start: Any, seconds: np.ndarray) -> pd.Index:
    """In the start's own resolution if that serves; else in the finest that reaches the end."""
    origin = abs(start.asm8.astype(float)) / TICKS[start.unit]
    reaching = [unit for unit, ticks in TICKS.items() if (origin + seconds[-1]) * ticks < 2**63 - 2**20]
    if not reaching:
        raise ValueError(
            "The simulation would end past any date. Give x0 without a time, as a dict or an array."
        )
    step = seconds[:2].max() * TICKS[start.unit]
    unit = start.unit if start.unit in reaching and abs(step - round(step)) <= 1e-6 * step else reaching[0]
    return start.as_unit(unit) + pd.TimedeltaIndex(np.round(seconds * TICKS[unit]).astype(f"m8[{unit}]"))

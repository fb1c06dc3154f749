"""Time stamps, as a sampling step, its unit, and the places where sampling breaks off."""

import re
from dataclasses import dataclass
from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from skhocc._runs.rounding import are_single, even_step, significant_digits
from skhocc._runs.table import first_non_number

Span = float | timedelta | np.timedelta64  # of time

EVEN_SPREAD = 0.02  # steps this close to each other are one step
EVEN_JUMP = 1.5  # in even sampling, a longer step than this has skipped a sample
UNEVEN_JUMP = 10.0  # in uneven sampling, a jump is this many median steps
CALENDAR_STEPS = {
    "year": ("M", 12),
    "quarter": ("M", 3),
    "month": ("M", 1),
    "week": ("D", 7),
    "day": ("D", 1),
    "business day": ("D", 1),
}
TIME_NAME = re.compile(r"t|(?i:(time|timestamp|age|date|year)s?([ _(\[].*)?)")
SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
PERIOD_UNITS = {
    "Y": "year",
    "Q": "quarter",
    "M": "month",
    "W": "week",
    "D": "day",
    "B": "business day",
    "h": "hour",
    "min": "minute",
    "s": "second",
}


@dataclass(frozen=True)
class Clock:
    """How the rows were sampled."""

    dt: float  # the step; the median one where steps are uneven
    unit: str
    breaks: np.ndarray  # rows that do not follow from the row before
    steps: np.ndarray | None = None  # from each row to the next, where they are uneven
    digits: int | None = None  # that even stamps were rounded to, where that shows

    @property
    def pace(self) -> "Pace":
        return Pace(self.dt, self.unit, self.steps is None, self.digits)


@dataclass(frozen=True)
class Pace:
    """The sampling of a recording, by which a later piece of it is read however short that is."""

    dt: float
    unit: str
    is_even: bool
    digits: int | None = None


def units_agree(unit: str, dt: float, other_unit: str, other_dt: float) -> bool:
    """Whether rates per one unit are rates per the other: it is the same, or renamed with the same step."""
    if unit == other_unit:
        return True
    are_fixed = {unit, other_unit} <= {*SECONDS, *CALENDAR_STEPS}
    return not are_fixed and steps_agree(dt, other_dt)


def steps_agree(dt: float, other: float) -> bool:
    return bool(np.isclose(dt, other, rtol=0.02, atol=0))


def in_unit(span: Any, unit: str, name: str) -> Any:
    """A timedelta as a number in the `unit` of the rates; anything else as it is."""
    if not isinstance(span, timedelta | np.timedelta64):
        return span
    if unit not in SECONDS:
        raise ValueError(f"{name} is a timedelta, but rates are per {unit}. Give it as a number of those.")
    return pd.Timedelta(span) / pd.Timedelta(seconds=SECONDS[unit])


def given_step(dt: Any, clock: Clock) -> tuple[float, str]:
    """The step that the user gave, and its unit. A timedelta takes that of stamps so far apart."""
    step, unit = dt, "time unit"
    if isinstance(dt, timedelta | np.timedelta64):
        whole = (each for each in ("week", "day") if in_unit(dt, each, "dt") % 1 == 0)
        unit = clock.unit if clock.unit in SECONDS else next(whole, "second")
        step = in_unit(dt, unit, "dt")
    if isinstance(step, bool) or not isinstance(step, Real) or not 0 < float(step) < np.inf:
        raise ValueError(
            f"dt must be a positive number or timedelta, the length of one sampling step; got {dt!r}."
        )
    agrees = clock.unit != "sample" and np.isclose(float(step), clock.dt, rtol=1e-6, atol=0)
    return float(step), clock.unit if agrees and unit not in SECONDS else unit


def read_clock(stamps: pd.Index, seams: np.ndarray, pace: Pace | None = None) -> Clock:
    """Read time stamps, none of them missing; `seams` are rows known to start a trajectory."""
    stamps = _typed(stamps)
    unit = _unit(stamps) if pace is None else pace.unit
    if isinstance(stamps, pd.RangeIndex) and stamps.step > 0 and (pace is None or pace.dt == stamps.step):
        return Clock(float(stamps.step), unit, seams)
    steps = _steps(stamps, unit)
    within = np.delete(steps, seams - 1) if len(seams) else steps
    if pace is None:
        if len(within) == 0:
            return Clock(1.0, unit, seams)
        shortest = within.min()
        if shortest > 0 and within.max() - shortest <= EVEN_SPREAD * shortest:
            return Clock(float(within.mean()), unit, seams)
        digits = significant_digits(stamps.to_numpy()) if stamps.dtype.kind == "f" else None
        if digits and (even := even_step(stamps.to_numpy(), digits, seams)):
            return Clock(even[0], unit, even[1], digits=digits)
        _check_order(within, stamps)
    elif pace.digits and stamps.dtype.kind == "f":
        steps[are_single(stamps.to_numpy(), pace.digits, pace.dt)] = pace.dt
    steps[seams - 1] = 0
    return (
        _clock_with_breaks(steps, unit, _resolution(stamps))
        if pace is None
        else _clock_at(pace, steps, len(within))
    )


def steps_between(stamps: pd.Index, unit: str) -> np.ndarray:
    return _steps(_typed(stamps), unit)


def _typed(stamps: pd.Index) -> pd.Index:
    if isinstance(stamps.dtype, pd.ArrowDtype):
        stamps = pd.Index(stamps.to_numpy(), name=stamps.name)
    if isinstance(stamps, pd.CategoricalIndex) or stamps.dtype == object:
        is_date = stamps.inferred_type in ("date", "datetime")
        stamps = pd.to_datetime(stamps, utc=True) if is_date else pd.Index(list(stamps), name=stamps.name)
    if stamps.dtype.kind not in "fiumM" and not isinstance(stamps, pd.PeriodIndex):
        raise ValueError(
            f"The index{'' if stamps.name is None else f' {stamps.name!r}'} is read as time, but it holds "
            f"text, such as {first_non_number(stamps)!r}. Parse dates with pandas.to_datetime (mind "
            "dayfirst=), read decimal commas with decimal=',', or count samples instead with "
            "reset_index(drop=True)."
        )
    return stamps


def _unit(stamps: pd.Index) -> str:
    if isinstance(stamps, pd.PeriodIndex):
        single = stamps.freqstr.lstrip("0123456789")  # periods of any multiple are numbered in single ones
        return PERIOD_UNITS.get(single.split("-")[0], f"period of {single}")
    if isinstance(stamps, pd.DatetimeIndex):
        return _calendar_unit(stamps.tz_localize(None)) or "second"
    if isinstance(stamps, pd.TimedeltaIndex):
        return "second"
    if stamps.name is not None:
        return f"unit of {stamps.name}"
    return "sample" if stamps.dtype.kind in "iu" else "time unit"


def _calendar_unit(dates: pd.DatetimeIndex) -> str | None:
    """The period of daily or slower data, whose steps in seconds need not be equal."""
    if len(dates) < 2 or (dates[0].date() == dates[1].date() and dates[0] != dates[1]):
        return None
    days, apart = dates.values.astype("datetime64[D]"), _steps(dates, "day")
    if np.ptp(dates.day) <= 3 and np.median(np.abs(apart)) >= 28:
        months = _steps(dates, "month")
        return "year" if not np.any(months % 12) else "quarter" if np.median(months) == 3 else "month"
    if np.ptp(dates.values - days) > np.timedelta64(0):
        return None
    if dates.day.max() == 12 and np.all(dates.month == 1) and dates.year.nunique() > 1:
        raise ValueError(
            "Every date in the index falls on 1 to 12 January, so days and months were probably swapped. "
            "Parse the dates with dayfirst=True or an explicit format."
        )
    if np.median(apart) == 1 and np.any(apart == 3) and np.is_busday(days).all():
        return "business day"
    return "day" if np.any(apart % 7) else "week"


def _steps(stamps: pd.Index, unit: str) -> np.ndarray:
    if isinstance(stamps, pd.PeriodIndex):
        return np.diff(stamps.asi8).astype(float)
    if stamps.dtype.kind in "fiu":
        return np.diff(stamps.to_numpy(float if stamps.dtype.kind == "f" else np.int64)).astype(
            float, copy=False
        )
    if unit not in CALENDAR_STEPS:
        return np.diff(stamps.asi8) / (np.timedelta64(1, "s") / np.timedelta64(1, stamps.unit))
    code, size = CALENDAR_STEPS[unit]
    dates = stamps.tz_localize(None).values.astype(f"datetime64[{code}]")
    return (
        np.busday_count(dates[:-1], dates[1:]) if unit == "business day" else np.diff(dates).astype(float)
    ) / size


def _resolution(stamps: pd.Index) -> float:
    """How far the floating-point type of the stamps can move a step."""
    return 2 * float(np.spacing(np.abs(stamps.to_numpy()).max())) if stamps.dtype.kind == "f" else 0.0


def _check_order(steps: np.ndarray, stamps: pd.Index) -> None:
    rising, falling = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    if len(steps) - rising - falling > 0.25 * len(steps):
        raise ValueError(
            "Time stamps repeat throughout. If the rows belong to several trajectories, name them in the "
            "first level of a MultiIndex or with trajectory=. If the stamps are coarser than the sampling, "
            "drop them with reset_index(drop=True) and give dt."
        )
    if falling > 3 * rising:
        raise ValueError(
            "Time runs backwards. If the rows are newest first, use df.sort_index(). If the index is an age, "
            "which counts into the past, negate it first: df.set_axis(-df.index).sort_index()."
        )
    # Short replicates also step back often, but they revisit their times in the same steps.
    if falling > max(1, 0.15 * len(steps)) and (
        stamps.is_unique or len(np.unique(steps)) > len(steps) / (1 + falling) + 8
    ):
        raise ValueError(
            f"The rows are shuffled: time steps back {falling} times in {len(steps) + 1} rows. Use "
            "df.sort_index(), and split without shuffling (RunSplit, KFold or shuffle=False)."
        )


def _clock_with_breaks(steps: np.ndarray, unit: str, resolution: float) -> Clock:
    rising = steps > 0
    median = float(np.quantile(steps[rising], 0.5, method="lower"))
    single = rising & (steps < EVEN_JUMP * median + resolution)
    stranded = rising[1:] & rising[:-1] & ~single[1:] & ~single[:-1]  # rows between two jumps
    # Ten such rows on end are no gaps, but a stretch that was sampled more slowly.
    has_slow_stretch = np.diff(np.flatnonzero(np.concatenate([[True], ~stranded, [True]]))).max() > 10
    if (
        stranded.mean() <= 0.1
        and not has_slow_stretch
        and _is_one_step(steps[single], int(np.sum(~single)), resolution)
    ):
        return Clock(float(steps[single].mean()), unit, np.flatnonzero(~single) + 1)
    return _uneven_clock(steps, median, unit)


def _clock_at(pace: Pace, steps: np.ndarray, n_steps: int) -> Clock:
    if not pace.is_even:
        return _uneven_clock(steps, pace.dt, pace.unit)
    single = (steps > pace.dt / 2) & (steps < EVEN_JUMP * pace.dt)
    if n_steps >= 20 and single.sum() < n_steps / 4:
        raise ValueError(
            f"These rows are not sampled as the earlier ones were, every {pace.dt:.6g} ({pace.unit}). "
            "All pieces of a recording need the same kind of index and the same step."
        )
    return Clock(pace.dt, pace.unit, np.flatnonzero(~single) + 1)


def _uneven_clock(steps: np.ndarray, median: float, unit: str) -> Clock:
    # A schedule that slows down has long steps side by side; a jump stands alone.
    neighbours = np.minimum(np.append(steps[1:], np.inf), np.append(np.inf, steps[:-1]))
    broken = (steps <= 0) | ((steps > UNEVEN_JUMP * median) & (steps > 3 * neighbours))
    return Clock(median, unit, np.flatnonzero(broken) + 1, np.append(np.where(broken, median, steps), median))


def _is_one_step(steps: np.ndarray, n_breaks: int, resolution: float) -> bool:
    """Whether the steps are equal but for rounding of the stamps."""
    step, spread = steps.mean(), np.ptp(steps)
    if spread <= EVEN_SPREAD * step + resolution:
        return True
    is_decimal_place = abs(np.log10(spread) - round(np.log10(spread))) < 0.01
    # Rounding errors cancel from one step to the next; real variation accumulates.
    wander = np.ptp(np.cumsum(steps - step))
    return bool(is_decimal_place and spread <= 0.51 * step and wander <= 2 * spread * np.sqrt(1 + n_breaks))

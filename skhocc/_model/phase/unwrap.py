"""Phases without their jumps of 2 pi, and columns that cannot be phases in radians."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np

from skhocc._runs import Runs
from skhocc._runs.repeats import find_codes
from skhocc._runs.spikes import LONGEST_BURST

LONGEST_STEP = math.tau / 3.5  # on average: beyond it, forward and backward turns begin to look alike
AMBIGUOUS_STEP = 0.8 * math.pi
MOST_AMBIGUOUS = 0.005
RARE = 0.02  # the share of steps that spikes may make
FEWEST_SWINGS = 6
UNITS = {360.0: "degrees", 1.0: "cycles", 24.0: "hours"}
ADVICE = "Turn signals into phases with skhocc.preprocessing.PhaseExtractor"


def unwrapped_phases(runs: Runs, check: bool, must_rotate: bool = True) -> Runs:
    """The runs with each step taken the shorter way round the circle."""
    values = np.array(runs.values, dtype=float, order="F")
    numbers, idle = runs.numbers(slice(0, len(values))), []
    for name, column in zip(runs.names, values.T, strict=True):
        is_seen = ~(np.isnan(column) | find_codes(column))
        rows = slice(None) if is_seen.all() else np.flatnonzero(is_seen)
        if len(phase := column[rows]) < 2:
            continue
        within = np.diff(numbers[rows]) == 0
        steps = np.diff(phase) * within
        turns, span = np.rint(steps / math.tau), np.ptp(phase)
        spikes = _half_turns(steps - math.tau * turns, turns)
        is_wrapped = 0.97 * math.tau < span < 1.001 * math.tau and turns.any()
        within[spikes] = False
        if not isinstance(rows, slice):  # a longer step says nothing of the sampling
            within &= np.diff(rows) <= np.median(np.diff(rows))
        if (is_checked := check and within.any()) and not is_wrapped:
            _check_unit(name, span, steps[within])
        if is_checked:
            _check_steps(name, steps[within], turns[within])
        phase[1:] -= math.tau * np.cumsum(turns)
        column[rows] = phase
        if is_checked and must_rotate and not is_wrapped:
            idle.append(_is_idle(name, phase, steps * within, numbers[rows]))
    if len(idle) == len(runs.names) and all(idle):
        raise _not_a_phase(runs.names[0])
    return replace(runs, values=values)


def _half_turns(steps: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """The steps into and out of spikes of about pi. Their `turns` are mended, so that they come back."""
    found = np.flatnonzero(np.abs(steps) > 2 * math.pi / 3)
    if not 1 < len(found) < RARE * len(steps) or np.median(np.abs(steps)) > math.pi - AMBIGUOUS_STEP:
        return found[:0]
    pairs, reached = [], -1
    for entry, back in pairwise(found.tolist()):
        if entry > reached and back - entry <= LONGEST_BURST:
            pairs.append((entry, reached := back))
            turns[back] += round((steps[entry] + steps[back]) / math.tau)
    return np.array(pairs, np.intp).ravel()


def _check_unit(name: str, span: float, steps: np.ndarray) -> None:
    """An angle in another unit shows by where it wraps: it jumps across its whole range in one step."""
    sizes = np.abs(steps)
    jumps = sizes > span / 2
    if not jumps.any() or jumps.mean() > 0.25 or sizes[jumps].mean() < 0.75 * span:
        return
    period = np.median(sizes[jumps]) + np.median(sizes[~jumps])
    for size, unit in UNITS.items():
        if span <= size * (1 + 1e-6) and abs(period / size - 1) < 0.1:
            raise ValueError(
                f"Column {name!r} wraps at {size:g}, so it is in {unit}. Phases must be in radians: multiply "
                f"it by 2 pi / {size:g}."
            )


def _check_steps(name: str, steps: np.ndarray, turns: np.ndarray) -> None:
    sizes = np.abs(steps - math.tau * turns)
    is_aliased = np.mean(turns != 0) > 0.5
    if is_aliased or sizes.mean() > LONGEST_STEP or np.mean(sizes > AMBIGUOUS_STEP) > MOST_AMBIGUOUS:
        raise ValueError(
            f"Column {name!r} moves by {np.abs(steps).mean():.3g} a step, on average. As a phase in radians, "
            "it is sampled too coarsely to unwrap: that takes four samples a cycle, and steps well below pi. "
            f"If it is in degrees, convert it with numpy.deg2rad. {ADVICE}."
        )


def _is_idle(name: str, phase: np.ndarray, steps: np.ndarray, numbers: np.ndarray) -> bool:
    """Whether a column swings between two levels, where a phase would move on.

    Noise can hold one oscillator of a network so. Smooth or regular swings are a signal's, and raise.
    """
    lowest, low, high, highest = np.quantile(phase, [0, 0.1, 0.9, 1])
    rows = np.flatnonzero((phase <= low) | (phase >= high))
    same_run = np.diff(numbers[rows]) == 0
    crossings = np.diff((phase[rows] >= high).astype(int)) * same_run
    rises = rows[1:][crossings > 0]
    swings = min(len(rises), int(np.sum(crossings < 0)))
    if swings < max(FEWEST_SWINGS, 1 + int(np.count_nonzero(np.diff(numbers)))):
        return bool(highest - lowest < 0.75 * math.tau)
    is_regular = np.std(np.diff(rises)) < 0.2 * np.mean(np.diff(rises))
    if is_regular or steps[1:] @ steps[:-1] > 0.5 * (steps @ steps):
        raise _not_a_phase(name)
    return True


def _not_a_phase(name: str) -> ValueError:
    return ValueError(
        f"Column {name!r} never goes round the circle, so it looks like a raw signal and not like a phase in "
        f"radians. {ADVICE}. If it is a phase that stays put, as in a rotating frame, pass "
        "check_phases=False."
    )

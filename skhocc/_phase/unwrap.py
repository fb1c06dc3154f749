"""Phases without their jumps of 2 pi, and columns that cannot be phases in radians."""

import math
from dataclasses import replace

import numpy as np

from skhocc._runs import Runs

LONGEST_STEP = math.tau / 3.5  # on average: beyond it, forward and backward turns begin to look alike
AMBIGUOUS_STEP = 0.8 * math.pi
MOST_AMBIGUOUS = 0.005
UNITS = {360.0: "degrees", 1.0: "cycles", 24.0: "hours"}
ADVICE = "Turn signals into phases with skhocc.preprocessing.PhaseExtractor"


def unwrapped(runs: Runs, check: bool, must_rotate: bool = True) -> Runs:
    """The runs with each step taken the shorter way round the circle."""
    values = np.array(runs.values, dtype=float, order="F")
    within = runs.has_margins(np.arange(len(values) - 1), 0, 1)
    for name, column in zip(runs.names, values.T, strict=True):
        steps = np.where(within, np.diff(column), 0.0)
        turns = np.rint(steps / math.tau)
        if check and within.any():
            _check_unit(name, column, steps[within])
            _check_steps(name, steps[within], turns[within])
        column[1:] -= math.tau * np.cumsum(turns)
        if check and must_rotate and within.any():
            _check_rotation(name, column, runs)
    return replace(runs, values=values)


def _check_unit(name: str, column: np.ndarray, steps: np.ndarray) -> None:
    """An angle in another unit shows by where it wraps: it jumps across its whole range in one step."""
    span, sizes = np.nanmax(column) - np.nanmin(column), np.abs(steps)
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
            f"If it is in degrees, convert it with numpy.deg2rad. If it is a raw signal, it has no phase yet. "
            f"{ADVICE}."
        )


def _check_rotation(name: str, phase: np.ndarray, runs: Runs) -> None:
    """A signal swings back and forth between two levels, where a phase moves on."""
    rows = np.flatnonzero(~np.isnan(phase))
    low, high = np.quantile(phase[rows], [0.1, 0.9])
    rows = rows[(phase[rows] <= low) | (phase[rows] >= high)]
    same_run = np.diff(np.searchsorted(runs.starts, rows, side="right")) == 0
    crossings = np.diff((phase[rows] >= high).astype(int))[same_run]
    swings = min(np.sum(crossings > 0), np.sum(crossings < 0))
    if swings >= max(4, len(runs.starts)) or np.nanmax(phase) - np.nanmin(phase) < 0.75 * math.tau:
        raise ValueError(
            f"Column {name!r} never goes round the circle, so it looks like a raw signal and not like a "
            f"phase in radians. {ADVICE}. If it is a phase that stays put, as in a rotating frame, pass "
            "check_phases=False."
        )

"""How a given y relates to X: which difference it is, and over what step."""

from dataclasses import dataclass

import numpy as np

from skhocc._runs.checks import ticks
from skhocc._runs.runs import Runs
from skhocc._runs.table import Table

PROBE_ROWS = 512
EXACT = 1e-6  # the unexplained share below which y is a column's own difference


@dataclass(frozen=True)
class Alignment:
    runs: Runs  # with the step that y reveals, if they had none
    is_forward: bool  # y is the mean velocity over the next step, not that at the row itself


def align(runs: Runs, y: Table, *, holds_states: bool) -> Alignment:
    """Raise if y is a backward difference, a clock's rate, or in a unit that contradicts the step."""
    assert runs.targets is not None
    rows = runs.spread_rows(PROBE_ROWS, after=1)
    rows = rows[~np.isnan(runs.targets[rows + 1]).any(axis=1)]
    if len(rows) < 8:
        return Alignment(runs, True)
    level, now, following = runs.values[rows].astype(float), runs.targets[rows], runs.targets[rows + 1]
    change = (runs.values[rows + 1] - level) * (
        1.0 if runs.steps is None else runs.dt / runs.steps[rows, None]
    )
    _check_rates(y, now)
    if holds_states and len(rows) >= 50 and now.shape[1] == 1 and ticks((following - now)[:, 0]):
        raise ValueError(
            "y advances like a clock, but it is the velocities. Give times as time=, or their step as dt."
        )

    def explained(velocity: np.ndarray) -> np.ndarray:
        # The size of a step shows in any term, even one whose slope averages to zero.
        return np.maximum(
            squared_correlation(change, velocity), squared_correlation(np.abs(change), np.abs(velocity))
        ).max(axis=0)

    forward, backward, centred = (np.mean(explained(each)) for each in (now, following, now + following))
    is_clear = len(rows) * max(forward, backward) > 30
    if (1 - backward < EXACT < 0.01 * (1 - forward)) or (is_clear and backward > max(4 * forward, centred)):
        raise ValueError(
            "y is a backward difference: each row holds the step that led to it, which can flip the sign of "
            "the damping. Use skhocc.preprocessing.velocities(X), or df.diff().shift(-1) / dt."
        )
    if 1 - forward < EXACT:
        return Alignment(_with_implied_step(runs, change, now, holds_states), True)
    return Alignment(
        runs, bool(is_clear and forward > max(centred, np.mean(squared_correlation(level, now).max(axis=0))))
    )


def _check_rates(y: Table, velocities: np.ndarray) -> None:
    if y.labels is None:
        return
    for name, column in zip(y.names, velocities.T, strict=True):
        if np.ptp(column) < 1e-6 * abs(column[0]):
            raise ValueError(
                f"Column {name!r} of y is constant, as the velocity of a clock or a row counter is. "
                "Make that column the index, or drop it, before taking velocities."
            )


def squared_correlation(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    def unit(columns: np.ndarray) -> np.ndarray:
        centred = columns - columns.mean(axis=0)
        return centred / np.maximum(np.linalg.norm(centred, axis=0), np.finfo(float).tiny)

    return (unit(left).T @ unit(right)) ** 2


def _with_implied_step(runs: Runs, change: np.ndarray, velocities: np.ndarray, holds_states: bool) -> Runs:
    correlation = squared_correlation(change, velocities)
    states = change[:, np.argmax(correlation >= correlation.max(axis=0) - 1e-12, axis=0)]
    steps = np.sum(states * velocities, axis=0) / np.sum(velocities**2, axis=0)
    step = float(steps[0])
    # An earlier Pipeline step may have rescaled the terms, but hardly all by the same round number.
    is_round = any(np.isclose(each, float(f"{each:.3g}"), rtol=1e-7, atol=0) for each in (step, 1 / step))
    is_step = (
        step > 0
        and np.allclose(steps, step, rtol=1e-4, atol=0)
        and (holds_states or is_round or len(steps) > 1)
    )
    if not is_step or np.isclose(step, runs.dt, rtol=1e-3, atol=0):
        return runs
    if runs.unit == "sample":
        return runs.with_step(float(f"{step:.12g}"), "time unit")
    raise ValueError(
        f"The unit of y contradicts dt: y is the change over a step of {step:.6g}, but the step is "
        f"dt={runs.dt:.6g} ({runs.unit}). Give the same dt to velocities and to the estimator, or to "
        "neither."
    )

"""Second differences of positions, and the mean of a force that they equal.

The change of velocity from the step before row `k` to the step after it is the mean of the acceleration under
a triangle from `k - 1` to `k + 1`. A rule takes that mean at a few rows, with velocities from the polynomial
through the positions.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skhocc._runs import Runs, Window

OfStates = Callable[[np.ndarray], np.ndarray]  # from `(n_columns, ...)` to `(n_outputs, ...)`

# Simpson's span with the trapezoid's error: a fit differs from Simpson's by that error, and not by noise.
TWO_TRAPEZOIDS = "two trapezoids"
NUMEROV = "numerov"  # Simpson's order in the positions, within the span of one row's residual


class Point(NamedTuple):
    offset: int  # of its row
    velocity: tuple[float, ...]  # the weights of the steps that end at rows `k`, `k + 1` and so on
    before: float  # its weight as the step before leaves it; which differs only if inputs are held
    after: float


POINTS = {
    "trapezoid": [Point(0, (1 / 2, 1 / 2), 1 / 2, 1 / 2)],
    TWO_TRAPEZOIDS: [Point(0, (1 / 2, 1 / 2, 0), 1 / 4, 1 / 4), Point(1, (0, 1 / 2, 1 / 2), 1 / 4, 1 / 4)],
    NUMEROV: [
        Point(-1, (3 / 2, -1 / 2), 0, 1 / 12),
        Point(0, (1 / 2, 1 / 2), 5 / 12, 5 / 12),
        Point(1, (-1 / 2, 3 / 2), 1 / 12, 0),
    ],
    "simpson": [
        Point(-1, (11 / 6, -7 / 6, 1 / 3), 0, 1 / 24),
        Point(0, (1 / 3, 5 / 6, -1 / 6), 5 / 24, 6 / 24),
        Point(1, (-1 / 6, 5 / 6, 1 / 3), 6 / 24, 5 / 24),
        Point(2, (1 / 3, -7 / 6, 11 / 6), 1 / 24, 0),
    ],
}


def mean_force(window: Window, function: OfStates, rule: str, held: tuple[int, ...]) -> np.ndarray:
    """The rule's mean of a `function` of the states, at each of the window's rows."""
    columns, total = list(window.runs.velocity_columns), np.zeros(())
    velocities = window.values[columns]

    def at(offset: int) -> np.ndarray:
        return window.at(window.previous) if offset < 0 else window.at(window.values, offset)

    for point in POINTS[rule]:
        states = at(point.offset).copy()
        states[columns] = sum(each * window.at(velocities, step) for step, each in enumerate(point.velocity))
        if weight := point.after + point.before * (not held):
            total = total + weight * function(states)
        if held and point.before:
            states[list(held)] = at(point.offset - 1)[list(held)]
            total = total + point.before * function(states)
    return total


def variances(runs: Runs, rule: str, measurement: np.ndarray, intensity: np.ndarray) -> np.ndarray:
    """By how much each column, as the rule reads it, varies more than the true state does.

    A velocity gains the `measurement` noise of its positions. As a mean over time it also lacks a part of
    what the noise's `intensity` gives the true one, so the sum can be negative.
    """
    result = np.zeros(len(runs.names))
    result[list(runs.positions)] = measurement
    for point in POINTS[rule]:
        weights = np.array(point.velocity)
        distances = np.abs(np.subtract.outer(*2 * [np.arange(len(weights))])) + np.eye(len(weights)) / 3
        gained = np.sum(np.diff(weights, prepend=0, append=0) ** 2) * measurement / runs.dt**2
        lost = weights @ distances @ weights / 2 * intensity * runs.dt
        result[list(runs.velocity_columns)] += (point.before + point.after) * (gained - lost)
    return result

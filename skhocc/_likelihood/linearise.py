"""Every step at once, integrated from a path and linearised about it."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from skhocc._likelihood.series import Series
from skhocc._terms import Design

NUDGE = 1e-5  # of a node's spread, for derivatives
REACH = 1.0  # of a node's range: how far outside the data a term is evaluated
STABLE = 2.8  # the rate times the step up to which Runge and Kutta's method is


@dataclass(frozen=True)
class Linearised:
    ahead: np.ndarray  # (n, n_nodes): where each step leads
    halves: np.ndarray  # (n, n_nodes, n_nodes): the Jacobian of half a flow's step, or of a map's
    terms: np.ndarray  # (n_outputs, n), where the coefficients act
    gradients: np.ndarray  # (n_outputs, n_nodes, n)
    rates: np.ndarray  # of the fastest motion in each step

    def tamed(self, series: Series, path: np.ndarray) -> "Linearised":
        """With no force in the steps that are too long for theirs, as where a drift is extrapolated."""
        is_wild, size = ~(self.rates * series.steps < STABLE), path.shape[1]
        coasting = series.steps[is_wild, None, None] * np.eye(size, k=len(series.nodes))
        ahead, halves = self.ahead.copy(), self.halves.copy()
        ahead[is_wild] = path[is_wild] + (coasting @ path[is_wild, :, None])[..., 0]
        halves[is_wild] = np.eye(size) + coasting / 2
        return replace(self, ahead=ahead, halves=halves)


def linearise(
    series: Series, design: Design, coef: np.ndarray, path: np.ndarray, spread: np.ndarray, is_map: bool
) -> Linearised:
    """The terms are averaged over the state's variance, `spread`, so that their bends cause no bias."""
    bounds = series.bounds + REACH * np.outer([-1, 1], np.ptp(series.bounds, axis=0))
    if design.program.foreign:  # a user's function may have a pole at zero, or refuse states beyond the data
        bounds = np.where(np.sign(bounds) == np.sign(series.bounds), bounds, series.bounds / 2)
        with suppress(ValueError):
            return _within(bounds, series, design, coef, path, spread, is_map)
        bounds = series.bounds
    return _within(bounds, series, design, coef, path, spread, is_map)


def _within(
    bounds: np.ndarray,
    series: Series,
    design: Design,
    coef: np.ndarray,
    path: np.ndarray,
    spread: np.ndarray,
    is_map: bool,
) -> Linearised:
    nodes, steps, start, size = series.states, series.steps, path.T, len(series.states)
    low, high = bounds[..., None]

    def with_inertia(velocities: np.ndarray, forces: np.ndarray) -> np.ndarray:
        """The rates of all states, from the last of `velocities` and the equations' values."""
        return np.concatenate([velocities[len(coef) :], forces]) if series.velocities else forces

    def drift(states: np.ndarray, stage: int) -> np.ndarray:
        columns = series.inputs[stage].T.copy()
        columns[nodes] = np.clip(states, low, high)
        return with_inertia(states, design.combine(coef, design.program(columns)))

    first, centre = drift(start, 0), start
    change = steps * first
    if not is_map:
        second = drift(start + change / 2, 1)
        third = drift(start + steps / 2 * second, 1)
        fourth = drift(start + steps * third, 2)
        change = steps / 6 * (first + 2 * (second + third) + fourth)
        centre = start + steps / 24 * (5 * first + 4 * (second + third) - fourth)

    least, scale = NUDGE * series.scale[:, None], series.scale[:, None]
    centre = np.clip(centre, low + least, high - least)
    widths = np.clip(
        np.sqrt(3 * spread.T), least, np.clip(np.minimum(centre - low, high - centre), least, scale)
    )
    points = np.repeat(series.inputs[int(not is_map)].T[:, None], 2 * size + 1, axis=1)
    points[nodes] = centre[:, None]
    points[nodes, range(size)] += widths
    points[nodes, range(size, 2 * size)] -= widths
    values = design.program(points)
    up, down, middle = values[:, :size], values[:, size:-1], values[:, -1]
    gradients = (up - down) / (2 * widths)
    weights = np.minimum(spread.T / (2 * widths**2), 1 / 6)
    bends = np.einsum("tik,ik->tk", up + down, weights) - 2 * weights.sum(axis=0) * middle

    identity = np.broadcast_to(np.eye(size)[..., None], (size, size, len(steps)))
    # [equation, state, row]
    scaled = with_inertia(identity, design.combine(coef, gradients)) * (scale.T / scale)[..., None]
    rates = np.sqrt(np.sqrt(np.sum(_product(scaled, scaled) ** 2, axis=(0, 1))))
    halves = identity + steps * scaled if is_map else _exponential(scaled * (steps / 2))
    bent = steps * design.combine(coef, bends)
    bent = np.vstack([bent * steps / 2, bent]) if series.velocities else bent
    return Linearised(
        np.ascontiguousarray((start + change + bent).T),
        np.ascontiguousarray((halves * (scale / scale.T)[..., None]).transpose(2, 0, 1)),
        middle + bends,
        gradients,
        rates,
    )


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("abk,bck->ack", left, right)


def _exponential(matrices: np.ndarray) -> np.ndarray:
    """By Taylor's series, as far as Runge and Kutta's step goes."""
    result = identity = np.eye(len(matrices))[..., None]
    for order in 4, 3, 2, 1:
        result = identity + _product(matrices, np.broadcast_to(result, matrices.shape)) / order
    return result

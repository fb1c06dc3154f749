"""The integrator's loops. Importing this imports numba, so it is imported on first use."""

import numba
import numpy as np

from skhocc._terms import Op

_compiled = numba.njit(cache=True, nogil=True)


@_compiled
def advance(
    drift: tuple,
    noise: tuple,
    state: np.ndarray,
    out: np.ndarray,
    dt: float,
    substeps: int,
    memory: float,
    rng: np.random.Generator,
) -> int:
    """Fill `out` with a state every `dt`; return the first row that is not finite, or -1.

    Heun's method for the drift and Euler's for the noise, which keeps the calculus Ito's. With `memory`, the
    noise is an Ornstein-Uhlenbeck process of that correlation time and the same total intensity.
    """
    size, h = len(state), dt / substeps
    decay = np.exp(-h / memory) if memory > 0 else 0.0
    # The impulses' long-run variance is h for any memory.
    gain = np.sqrt(h) * (1 - decay)
    drift_slots, noise_slots = np.empty(len(drift[1])), np.empty(len(noise[1]))
    slope, later_slope, intensity = np.empty(size), np.empty(size), np.empty(size)
    impulse, guess = np.zeros(size), np.empty(size)
    for row in range(len(out)):
        for node in range(size):
            if not np.isfinite(state[node]):
                return row
            out[row, node] = state[node]
        for _ in range(substeps):
            _evaluate(drift, state, drift_slots, slope)
            _evaluate(noise, state, noise_slots, intensity)
            for node in range(size):
                impulse[node] = decay * impulse[node] + gain * rng.standard_normal()
                guess[node] = (
                    state[node] + h * slope[node] + np.sqrt(max(intensity[node], 0.0)) * impulse[node]
                )
            _evaluate(drift, guess, drift_slots, later_slope)
            for node in range(size):
                state[node] = guess[node] + 0.5 * h * (later_slope[node] - slope[node])
    return -1


@_compiled
def _evaluate(field: tuple, state: np.ndarray, slots: np.ndarray, out: np.ndarray) -> None:
    steps, numbers, bounds, terms, coef = field
    for step in range(len(steps)):
        op, a, number = steps[step, 0], steps[step, 2], numbers[step]
        if op == Op.STATE:
            value = state[a]
        elif op == Op.MULTIPLY:
            value = slots[a] * slots[steps[step, 3]]
        elif op == Op.CROSS:
            value = slots[a] * slots[steps[step, 3]] + number * slots[steps[step, 4]] * slots[steps[step, 5]]
        elif op == Op.CONSTANT:
            value = number
        elif op == Op.SCALE:
            value = number * slots[a]
        elif op == Op.ABS:
            value = abs(slots[a])
        elif op == Op.SIN:
            value = np.sin(number * slots[a])
        elif op == Op.COS:
            value = np.cos(number * slots[a])
        else:
            value = np.exp(number * slots[a])
        slots[steps[step, 1]] = value
    for equation in range(len(out)):
        total = 0.0
        for entry in range(bounds[equation], bounds[equation + 1]):
            total += coef[entry] * slots[terms[entry]]
        out[equation] = total

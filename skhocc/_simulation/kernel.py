"""The integrator's loops. Importing this imports numba, so it is imported on first use.

`follow` is written once and runs in two ways. Compiled, it follows one path, and a field is a tuple of
arrays. Uncompiled, a field is a function, and each number is a row of them, one for each path.
"""

from typing import Any

import numpy as np
from numba.extending import overload, register_jitable

from skhocc._compiled import compiled
from skhocc._runs.inputs import cubic
from skhocc._terms import Op

TINY = float(np.finfo(float).tiny)
_cubic = register_jitable(inline="always")(cubic)


@compiled(nogil=True)
def follow_each(
    drift: tuple,
    noise: tuple,
    layout: tuple,
    scheme: tuple,
    states: np.ndarray,
    inputs: np.ndarray,
    out: np.ndarray,
    rng: np.random.Generator,
) -> tuple[int, int]:
    """`follow` over a leading axis of paths; returns the first path that diverges and its step, or -1."""
    for path in range(len(states)):
        step = follow(drift, noise, layout, scheme, states[path], inputs[path % len(inputs)], out[path], rng)
        if step >= 0:
            return path, step
    return -1, -1


@register_jitable(error_model="numpy")
def follow(
    drift: Any,
    noise: Any,
    layout: tuple,
    scheme: tuple,
    state: np.ndarray,
    inputs: np.ndarray,
    out: np.ndarray,
    rng: np.random.Generator,
) -> int:
    """Fill `out` from its second row on; return the row at which a node passes its limit, or -1.

    Heun's method for the drift and Euler's for the noise, which keeps the calculus Ito's. With `memory`, the
    noise is an Ornstein-Uhlenbeck process of that correlation time and the same total intensity. An input
    is held, or follows a cubic, or takes the value of its nearer sample; `inputs` ends with their slopes.
    A map takes Euler's step.
    Each of the `echoes` is an input, the node that it repeats, and the steps that it lags behind. `clipped`
    marks the nodes whose Q was negative.
    """
    (
        nodes,
        input_columns,
        is_held,
        is_curved,
        echoes,
        limits,
        n_driven,
        n_elements,
        is_constant,
        is_log,
        clipped,
    ) = layout
    dt, substeps, memory, is_map = scheme
    size, h, paths = len(nodes), dt / substeps, state.shape[1:]
    decay = np.exp(-h / memory) if memory > 0 else 0.0
    # The impulses' long-run variance is h for any memory.
    gain = np.sqrt(h) * (1 - decay)
    slope, later_slope = np.empty((size, *paths)), np.empty((size, *paths))
    impulse, root, guess = np.zeros((n_driven, *paths)), np.empty((n_elements, *paths)), state.copy()
    for step in range(1, len(out)):
        for substep in range(substeps):
            for each in range(len(input_columns)):
                if is_curved[each]:
                    start, end, at = inputs[step - 1, each], inputs[step, each], len(input_columns) + each
                    first, last = inputs[step - 1, at], inputs[step, at]
                    state[input_columns[each]] = _cubic(start, end, first, last, substep / substeps)
                    guess[input_columns[each]] = _cubic(start, end, first, last, (substep + 1) / substeps)
                    continue
                state[input_columns[each]] = inputs[step - int(is_held[each] or 2 * substep < substeps), each]
                guess[input_columns[each]] = inputs[
                    step - int(is_held[each] or 2 * substep + 2 <= substeps), each
                ]
            _evaluate(drift, state, slope)
            for node in range(size):
                guess[nodes[node]] = state[nodes[node]] + h * slope[node]
            if n_elements:
                if not is_constant or step + substep == 1:
                    _evaluate(noise, state, root)
                    for node in range(n_driven):
                        if is_log:
                            root[node] = np.exp(root[node])
                        elif not _in_every_path(root[node] >= 0):
                            clipped[node] = True
                    _take_root(root, n_driven)
                for node in range(n_driven):
                    column = nodes[size - n_driven + node]
                    impulse[node] = decay * impulse[node] + gain * _draw(rng, impulse)
                    guess[column] += root[node] * impulse[node]
                    for other in range(node if n_elements > n_driven else 0):
                        guess[column] += root[_below(node, other, n_driven)] * impulse[other]
            if is_map:
                later_slope[:] = slope
            else:
                _evaluate(drift, guess, later_slope)
            for node in range(size):
                state[nodes[node]] = guess[nodes[node]] + 0.5 * h * (later_slope[node] - slope[node])
            for node in range(size):
                if not _in_every_path(np.abs(state[nodes[node]]) < limits[node]):
                    # Infinities spread to other nodes at once; the first guess still shows where they began.
                    for each in range(size):
                        out[step, each] = guess[nodes[each]]
                    return step
        for node in range(size):
            out[step, node] = state[nodes[node]]
        for each in range(len(echoes)):
            if step + echoes[each, 2] < len(inputs):
                inputs[step + echoes[each, 2], echoes[each, 0]] = out[step, echoes[each, 1]]
    return -1


@register_jitable(inline="always")
def _below(row: int, column: int, size: int) -> int:
    """Where an element under the diagonal is kept: after the diagonal, column by column."""
    return size + column * (2 * size - column - 3) // 2 + row - 1


@register_jitable(error_model="numpy")
def _take_root(elements: np.ndarray, size: int) -> None:
    """Replace Q by its Cholesky factor. Where it has none, variances are kept and correlations shrink."""
    for row in range(size):
        spare = np.maximum(elements[row], 0.0)
        for column in range(row if len(elements) > size else 0):
            rest = elements[_below(row, column, size)] * 1.0
            for inner in range(column):
                rest -= elements[_below(row, inner, size)] * elements[_below(column, inner, size)]
            most, pivot = np.sqrt(spare), elements[column]
            entry = np.minimum(np.maximum(rest, -most * pivot), most * pivot) / np.maximum(pivot, TINY)
            elements[_below(row, column, size)] = entry
            spare = np.maximum(spare - entry * entry, 0.0)
        elements[row] = np.sqrt(spare)


def _in_every_path(holds: Any) -> bool:
    return bool(np.all(holds))


@overload(_in_every_path, inline="always")
def _in_one_path(holds):  # type: ignore[no-untyped-def]
    return lambda holds: holds


def _draw(rng: np.random.Generator, like: np.ndarray) -> Any:
    return rng.standard_normal(like.shape[1:])


@overload(_draw, inline="always")
def _draw_one(rng, like):  # type: ignore[no-untyped-def]
    return lambda rng, like: rng.standard_normal()


def _evaluate(field: Any, state: np.ndarray, out: np.ndarray) -> None:
    out[...] = field(state.T).T


@overload(_evaluate, jit_options={"forceinline": True})
def _run_program(field, state, out):  # type: ignore[no-untyped-def]
    def run(field, state, out):  # type: ignore[no-untyped-def]
        steps, numbers, bounds, terms, coef, slots = field
        for step in range(len(steps)):
            op, a, b, number = steps[step, 0], steps[step, 2], steps[step, 3], numbers[step]
            if op == Op.STATE:
                value = state[a]
            elif op == Op.MULTIPLY:
                value = slots[a] * slots[b]
            elif op == Op.CROSS:
                value = slots[a] * slots[b] + number * slots[steps[step, 4]] * slots[steps[step, 5]]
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

    return run

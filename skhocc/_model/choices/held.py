"""Which inputs keep their value from one row until the next."""

from dataclasses import replace

import numpy as np

from skhocc._inference import Estimate, ratio
from skhocc._inference.pilot import SMALL
from skhocc._inference.select import NEGLIGIBLE, STRICT
from skhocc._model.choices.pilots import Pilots
from skhocc._model.step import Step
from skhocc._moments import sweep

STEADY = 0.4  # the share of its steps on which an input that moves in steps does not move


def input_columns(pilots: Pilots) -> tuple[int, ...]:
    columns = range(len(pilots.runs.names))
    return (
        ()
        if pilots.owners is None
        else tuple(sorted(set(columns) - {*pilots.owners, *pilots.runs.positions}))
    )


def find_held(pilots: Pilots) -> tuple[int, ...]:
    """Those that move in steps, and those that leave significantly smaller residuals if they are held."""
    runs = pilots.runs
    inputs = np.array([each for each in input_columns(pilots) if each < len(runs.table.names)], np.intp)
    if len(inputs) == 0 or not runs.count(0, 1):
        return ()
    rows = runs.spread_rows(SMALL, after=1)[:, None]
    is_steady = np.mean(runs.values[rows + 1, inputs] == runs.values[rows, inputs], axis=0) > STEADY
    held = inputs[is_steady].tolist()
    moving = None if is_steady.all() else _squares(pilots, held)
    for column in inputs[~is_steady].tolist():
        holding = _squares(pilots, [*held, column])
        if holding is not None and (moving is None or _is_smaller(holding, moving)):
            held, moving = [*held, column], holding
    return tuple(sorted(held))


def _squares(pilots: Pilots, held: list[int]) -> np.ndarray | None:
    """The residuals' sum of squares in each block and equation; None if there is no fit."""
    pilot, step = pilots.small, Step("trapezoid", pilots.runs.with_copies(held))
    equation = replace(pilots.equation, step=step)
    if not pilot.strength(equation):
        return None
    residuals, floor = (
        pilots.residuals(pilot, equation),
        NEGLIGIBLE**2 * pilot.fit(equation).solution.field.size,
    )
    sums = np.tile(floor * pilot.blocks.length, (len(pilot.blocks), 1))
    for chunk, window in sweep(pilot.runs, residuals, pilot.blocks):
        sums[chunk] += np.sum(residuals.weighted(window) ** 2, axis=-1).T
    return sums


def _is_smaller(squares: np.ndarray, others: np.ndarray) -> bool:
    gains = np.mean(ratio(others - squares, others + squares), axis=1)
    gain = Estimate.of_sums(gains, np.ones(len(gains)))
    return bool(gain.value > 0 and gain.p_value() < STRICT)

"""Compiled loops over the cells of the data: their running sums, and draws of the missing ones."""

from math import sqrt

import numpy as np

from skhocc._changepoint._model import Sums
from skhocc._compiled import compiled

_entry = compiled(nogil=True, error_model="numpy")


@_entry
def fill_sums(
    sums: Sums, values: np.ndarray, rows: np.ndarray, positions: np.ndarray, has_past: bool
) -> None:
    """Compute `sums` in place from the `rows` of `values`, which are sorted by their `positions`."""
    n_nodes = values.shape[1]
    columns = np.zeros(2 * n_nodes + 1)
    columns[n_nodes] = 1.0
    for step in range(len(rows)):
        for node in range(n_nodes):
            columns[sums.present + node] = values[rows[step], node]
            columns[sums.past + node] = values[rows[step] - 1, node] if has_past else 0.0
        after = positions[step] + 1
        before = after if step and positions[step - 1] == positions[step] else after - 1
        for r in range(len(columns)):
            value, old, new = columns[r], sums.products[before, r], sums.products[after, r]
            sums.squares[after, r] = sums.squares[before, r] + value * value
            for c in range(n_nodes + 1):
                new[c] = old[c] + value * columns[c]


@_entry
def draw_missing(
    values: np.ndarray,
    cells: np.ndarray,
    regime_of_row: np.ndarray,
    parents: np.ndarray,
    weights: np.ndarray,
    lag: int,
    normals: np.ndarray,
) -> None:
    """Draw each of `cells` given all others, from the equations in which it appears.

    A row with regime -1 is not explained, and its cells are standard normal beforehand.
    """
    for k in range(len(cells)):
        row, node = cells[k, 0], cells[k, 1]
        values[row, node] = 0.0
        precision, pull = (1.0 if regime_of_row[row] < 0 else 0.0), 0.0
        for later in range(min(2, len(values) - row)):
            at, regime = row + later, regime_of_row[row + later]
            for target in range(values.shape[1] if regime >= 0 else 0):
                equation, sources = weights[regime, target], parents[regime, target]
                slope = 0.0 if target != node else -equation[1] if later else 1.0
                for slot in range(len(sources)):
                    if later == lag and sources[slot] == node:
                        slope -= equation[2 + slot]
                if slope == 0:
                    continue
                residual = values[at, target] - equation[0] - equation[1] * values[at - 1, target]
                for slot in range(len(sources)):
                    residual -= equation[2 + slot] * values[at - lag, sources[slot]]
                precision += (slope / equation[-1]) ** 2
                pull -= slope * residual / equation[-1] ** 2
        values[row, node] = pull / precision + normals[k] / sqrt(precision)

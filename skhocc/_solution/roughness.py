"""Measurement noise as the states themselves show it, without any model."""

import numpy as np

from skhocc._runs import Runs
from skhocc._solution.solution import ratio

MOST_ROWS = 3000


def roughness(runs: Runs, nodes: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """For each node: whether it is rougher than a diffusion, and whether it moves little in a step.

    Successive third differences have a correlation of -2/3 for a diffusion, -3/4 for white measurement
    noise, and more for a smooth path.
    """
    rows = runs.spread_rows(MOST_ROWS, after=4)[:, None] + np.arange(5)
    if len(rows) < 30:
        return np.zeros(1, bool), np.zeros(1, bool)
    values = runs.values[rows].astype(float)
    velocities = np.diff(values[..., nodes], axis=1) if runs.targets is None else runs.targets[rows[:, :4]]
    first, second = np.diff(velocities, 2, axis=1).swapaxes(0, 1)
    correlation = ratio(2 * np.sum(first * second, axis=0), np.sum(first**2 + second**2, axis=0))
    is_fine = np.mean((values[:, 1] - values[:, 0]) ** 2, axis=0) < 0.2 * values[:, 0].var(axis=0)
    is_rough = correlation < -2 / 3 - max(0.045, 1.2 / np.sqrt(len(rows)))
    return is_rough, is_fine[nodes] if runs.targets is None else is_fine.any(keepdims=True)

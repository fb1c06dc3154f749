"""Whether anything but the terms moves the nodes, or the residuals are measurement noise alone."""

from dataclasses import replace

import numpy as np

from skhocc._inference import ratio
from skhocc._model.equation import Baseline
from skhocc._model.residuals import Residuals
from skhocc._moments import Blocks, sweep
from skhocc._runs import Runs
from skhocc._runs.runs import PROBE_ROWS

PROBES = 32
DRIVEN = 4  # times the variance that measurement noise alone would cause


def is_driven(runs: Runs, residuals: Residuals, measurement_noise: np.ndarray) -> bool:
    """Whether the residuals add up, over the drift's time scale, to more than measurement noise does."""
    assert residuals.drift is not None
    field, dt, residuals = residuals.drift.solution.field, runs.dt, replace(residuals, baseline=Baseline())
    rates = ratio(field.size, runs.values[runs.spread_rows(2 * PROBE_ROWS)][:, residuals.nodes].var(axis=0))
    longest = min(np.max(runs.stops - runs.starts) // 3, runs.count(0, 1) // 16)
    length = 2 * max(1, int(min(ratio(1, dt * np.sqrt(np.median(rates))), longest)) // 2)
    starts = runs.spread_rows(PROBES, length // 2, length + length // 2)
    sums = np.zeros((len(starts), len(rates)))
    for chunk, window in sweep(runs, residuals, Blocks(starts, length, length)):
        sums[chunk] += dt * residuals.weighted(window).sum(axis=-1).T
    measured = measurement_noise * (2 / length + rates * dt**2 * length)
    if runs.positions:
        measured = measurement_noise * (6 / (dt * length) ** 2 + rates**2 * dt**2 * length)
    excess = ratio(np.sum(sums**2, axis=0), len(sums) * (measured + field.variance * (length * dt) ** 2))
    return bool(np.median(excess) > DRIVEN)

"""Sines and cosines of known periods in a recording. An infinite period stands for a straight trend."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Cycles:
    """Each stretch of rows, from one of `starts` to the next, has amplitudes of its own."""

    periods: tuple[float, ...]
    times: Callable[[np.ndarray], np.ndarray]  # of rows
    span: tuple[float, float]  # the earliest and the latest
    starts: np.ndarray
    of_correlators: np.ndarray  # (n_stretches, 2 * n_periods, n_correlators)
    of_residuals: np.ndarray  # likewise, for the step from each row

    def waves(self, rows: np.ndarray) -> np.ndarray:
        times, (earliest, latest) = self.times(rows), self.span
        angles = np.multiply.outer(2 * np.pi / np.array(self.periods), times)
        sines, cosines, is_trend = np.sin(angles), np.cos(angles), np.isinf(self.periods)
        sines[is_trend], cosines[is_trend] = (times - earliest) / (latest - earliest or 1) - 0.5, 0
        return np.concatenate([sines, cosines])

    def at(self, rows: np.ndarray, amplitudes: np.ndarray) -> np.ndarray:
        """The sum of the waves with one of the two sets of `amplitudes`, `(n_series, *rows.shape)`."""
        waves, stretches = self.waves(rows), np.searchsorted(self.starts, rows, side="right") - 1
        result = np.empty((amplitudes.shape[-1], *rows.shape))
        for stretch in np.unique(stretches).tolist():
            result[:, stretches == stretch] = amplitudes[stretch].T @ waves[:, stretches == stretch]
        return result

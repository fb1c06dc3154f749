"""A cheap look for signs of a baseline, so that a clean record is spared the selector's trial fits.

A fit can pass a large baseline off as a slow motion or an oscillation of its own, which leaves clean
residuals. So the glance takes in the terms and the velocities, too.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, special

from skhocc._inference import ratio
from skhocc._inference.select import STRICT, combined
from skhocc._model.levels import blind_to_levels
from skhocc._model.residuals import Residuals
from skhocc._runs import Runs

STRIDES = 2048
STRIDES_PER_RUN = 8
STRAIGHT = 0.98  # of a term's variance
ROUGH = 1.2  # the most that a stride's rough residuals make runs differ by, over chance
SLOWEST = 2 ** np.arange(6)  # the numbers of frequencies that are compared with the next ones


@dataclass(frozen=True)
class Glance:
    """Arrays are `(n_nodes, n_strides)`, centred, and zero where a stride leaves its run."""

    terms: np.ndarray  # the first few
    velocities: np.ndarray
    residuals: np.ndarray
    runs: np.ndarray  # each stride's; -1 for none
    slack: np.ndarray  # the mean square that the fit's own error adds to each node's residuals

    @classmethod
    def at_all(cls, runs: Runs, residuals: Residuals) -> "Glance":
        """Long strides keep what is slow, and any line of the spectrum, if under an alias."""
        return cls._of(runs, residuals, max(1, len(runs.values) // STRIDES))

    @classmethod
    def at_runs(cls, runs: Runs, residuals: Residuals) -> "Glance":
        """With several strides in each."""
        return cls._of(
            runs, residuals, max(1, min(len(runs.values) // STRIDES, _typical(runs) // STRIDES_PER_RUN))
        )

    @classmethod
    def _of(cls, runs: Runs, residuals: Residuals, spacing: int) -> "Glance":
        assert residuals.drift is not None
        size = fft.prev_fast_len(min((len(runs.values) - 1) // spacing, 4 * STRIDES), real=True)
        rows, stride = spacing * np.arange(size), max(1, min(spacing, _typical(runs) // 2))
        is_step, found = runs.has_margins(rows, 0, stride), np.zeros((3, len(residuals), size))
        if len(own := rows[is_step]):
            terms = residuals.drift.design.program(runs.values[own].T.astype(float))[1 : 1 + len(residuals)]
            for table, part in zip(found, (terms, *residuals.of_strides(runs, own, stride)), strict=True):
                table[: len(part), is_step] = part - part.mean(axis=1, keepdims=True)
        numbers = np.where(is_step, np.searchsorted(runs.episodes.limits, rows, side="right"), -1)
        return cls(found[0], found[1], found[2], numbers, residuals.drift.solution.field.variance)

    def by_run(self) -> tuple[bool, bool]:
        """Whether the runs' mean residuals differ beyond chance; and whether the runs keep to themselves."""
        is_step = self.runs >= 0
        firsts, counts = np.unique(self.runs[is_step], return_index=True, return_counts=True)[1:]
        if not 1 < len(firsts) < (size := counts.sum()):
            return False, False
        series = np.array([self.residuals, self.terms])[..., is_step]
        between = np.sum(np.add.reduceat(series, firsts, axis=-1) ** 2 / counts, axis=-1)
        within, dofs = np.abs(np.vecdot(series, series) - between), (len(firsts) - 1, size - len(firsts))
        excess = ratio(np.maximum(between[0] - size * self.slack / 2, 0) / dofs[0], within[0] / dofs[1])
        return combined(special.fdtrc(*dofs, excess / ROUGH)) < STRICT, bool(np.any(between[1] > within[1]))

    @property
    def is_steep(self) -> bool:
        """Whether some term is little but a straight trend, of which any window would hold too much."""
        line = (np.arange(len(self.runs)) - len(self.runs) / 2) * (self.runs >= 0)
        return bool(
            np.any((self.terms @ line) ** 2 > STRAIGHT * np.vecdot(self.terms, self.terms) * (line @ line))
        )

    def is_misfit_within(self, n_windows: int) -> bool:
        """Whether the residuals follow what is new in the terms, within each run and each of some windows."""
        is_step, size = self.runs >= 0, len(self.runs)
        stretches = (n_windows * self.runs + np.arange(size) * n_windows // size)[None]
        news = (
            blind_to_levels(self.terms[:, None], is_step[None], stretches, is_stationary=True)[:, 0] * is_step
        )
        earlier, later = news[:, :-1], self.residuals[:, 1:]  # a stride apart, so that they share no noise
        scores = ratio(later @ earlier.T, np.sqrt(later**2 @ earlier.T**2))
        pooled = np.trace(scores) / np.sqrt(len(scores))
        return bool(
            min(special.ndtr(-np.abs(scores).max()) * scores.size, special.ndtr(-abs(pooled))) < STRICT
        )


def is_slow(series: np.ndarray, slack: np.ndarray | float = 0.0) -> bool:
    """Whether the slowest few frequencies have more power than those above them.

    The `slack` of each mean square is as slow as the states, and may raise that power by half its share.
    """
    sums = np.cumsum(fft.dct(series)[:, 1 : 5 * SLOWEST[-1] + 17] ** 2, axis=1)
    slow = SLOWEST[sums.shape[1] >= 5 * SLOWEST + 16]
    low, next_up = sums[:, slow - 1], sums[:, 5 * slow + 15] - sums[:, slow - 1]
    next_up *= 1 + np.minimum(ratio(slack, series.var(axis=1)), 1)[:, None] / 2
    p_values = special.fdtrc(slow, 4 * slow + 16, ratio(low / slow, next_up / (4 * slow + 16)))
    return min(map(combined, p_values.T), default=1.0) < STRICT


def _typical(runs: Runs) -> int:
    """The length of the run that a row lies in, on average."""
    lengths = (runs.stops - runs.starts).astype(float)
    return int(lengths @ lengths / lengths.sum())

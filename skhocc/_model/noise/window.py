"""How far residuals are summed: past the noise's memory, but not into that of the dynamics."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from skhocc._inference import Autocovariance, Estimate, ratio, select
from skhocc._inference.pilot import has_rows
from skhocc._inference.select import LAGS, PLATEAU, remainder, unsettled_choice
from skhocc._model.residuals import PROBE_ROWS, Residuals
from skhocc._moments import Blocks
from skhocc._runs import Runs

LONGEST_TAPER = 64
UNMOVED = 0.7  # the state's autocorrelation across a window that is short against the dynamics


@dataclass(frozen=True)
class LagWindow:
    """It is flat for `lag` steps, and falls to zero over `taper` more."""

    lag: int
    taper: int
    autocovariance: Autocovariance
    measurement_noise: np.ndarray
    changes: Sequence[np.ndarray] = ()  # of the total, that other windows which may be right would bring
    is_settled: bool = True

    @property
    def total(self) -> Estimate:
        """Each node's mean Q over the step, `(n_nodes, 1)`."""
        ends, widths = self.autocovariance.ends, self.autocovariance.widths
        # A band is taken nearer its start, where a fading memory has more.
        weights = np.clip((self.lag + self.taper - ends + 2 * (widths - 1) / 3) / self.taper, 0, 1)
        weights[1:] *= 2
        return self.autocovariance.excess.map(lambda bands: (weights @ bands)[..., None])


def choose_window(runs: Runs, residuals: Residuals, lag: int | None = None, n_terms: int = 1) -> LagWindow:
    """Unless `lag` fixes it, the one with the least error in a Q of `n_terms`."""
    autocovariance, whole = residuals.autocovariance(runs, 4 * (lag or 0)), Blocks.covering(runs, 1)
    variance = residuals.measurement_noise(runs, autocovariance)

    def tapered(lag: int) -> LagWindow:
        """The taper is as long as the lag, or longer where that cancels measurement noise more smoothly."""
        plain = LagWindow(lag, lag + 1, autocovariance, variance)
        level = np.maximum(plain.total.value[:, 0], 1e-3 * autocovariance.mean_square)
        excess = np.max(ratio(variance / runs.dt**2, level)) * (lag > 0 and residuals.step.dynamics == "flow")
        # The variance goes as `2 taper / 3 + 4 excess / taper + 4 (excess / taper)^2`; it is least near here.
        tapers = range(min(round(2.5 * excess ** (2 / 3)), LONGEST_TAPER), lag + 1, -1)
        return replace(
            plain, taper=next((each for each in tapers if has_rows(runs, whole, lag, lag + each)), lag + 1)
        )

    if lag is not None:
        return tapered(lag)
    tried: list[LagWindow] = []

    def path() -> Iterator[Estimate]:
        nonlocal autocovariance
        for each in takewhile(
            lambda each: each == lags[0] or has_rows(runs, whole, each, 2 * each + 1), lags
        ):
            if autocovariance.ends[-1] < 2 * each:
                autocovariance = residuals.autocovariance(runs, 16 * each)
            tried.append(tapered(each))
            yield tried[-1].total

    first = int(variance.any())  # measurement noise spoils lag 0 for a known reason, and no other
    lags, first = (LAGS[1 + first :], 0) if runs.positions else (LAGS, first)
    share = n_terms * autocovariance.counts[0] / runs.count(0, 1)
    best = select(path(), share, is_expected=autocovariance.is_correlated(lags[first]))
    window, totals = tried[best], [each.total for each in tried]
    if best <= (not runs.positions):
        # A long taper, or runs that are too short for a longer lag, can hide a memory from the path.
        if window.taper > autocovariance.ends[-1]:
            autocovariance = residuals.autocovariance(runs, window.taper)
        is_hidden = best == len(tried) - 1 or window.taper > window.lag + 1
        return replace(window, is_settled=not (is_hidden and autocovariance.is_correlated(window.lag)))

    def unsettled(position: int, others: list[Estimate]) -> LagWindow:
        changes = [(each - totals[position]).value[:, 0] for each in others]
        return replace(tried[position], changes=changes, is_settled=False)

    if best == len(tried) - 1 or not _is_unmoved(runs, residuals, window.lag + window.taper):
        # Where Q rests before a memory as slow as the dynamics takes hold, that is a missing term's.
        levels = np.array([replace(each, taper=each.lag + 1).total.value[:, 0] for each in tried[: best + 1]])
        steps = np.abs(ratio(np.diff(levels, axis=0), levels[:-1])).max(axis=1)
        for position, step in enumerate(steps[:-1]):
            if step < min(PLATEAU, steps[position + 1 : position + 3].max()):
                return unsettled(position, totals[max(position - 1, first) : position + 2])
        if (other := unsettled_choice(totals[first:], best - first, share)) is not None:
            return unsettled(first + other, totals[first : best + 2])
    return replace(window, changes=[remainder(totals, best) * (totals[best] - totals[best - 1]).value[:, 0]])


def _is_unmoved(runs: Runs, residuals: Residuals, distance: int) -> bool:
    """Whether the drift (or X, without one) changes little in `distance` rows, measurement noise aside."""
    rows = runs.spread_rows(PROBE_ROWS, after=distance)
    start, near, far = (runs.values[rows + shift].astype(float) for shift in (0, 1, distance))
    if residuals.drift is not None:
        start, near, far = map(residuals.drift, (start, near, far))
    # Distances from the centre show the motion within a well, which slow hops between wells would hide.
    sizes = np.abs(np.array([start, near, far]) - start.mean(axis=0))
    start, near, far = sizes - sizes.mean(axis=1, keepdims=True)
    return bool(np.median(ratio(np.sum(start * far, axis=0), np.sum(start * near, axis=0))) > UNMOVED)

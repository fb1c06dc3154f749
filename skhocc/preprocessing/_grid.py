"""One column's stretches on an even grid, across gaps that are short against its cycle."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import interpolate

from skhocc._runs import Runs
from skhocc._runs.bridging import faithful_span
from skhocc._runs.repeats import find_codes
from skhocc._runs.spikes import find_excursions

SHORT = 0.25  # of a cycle: the most that may be missing in one place
SEPARATE = 20  # cycles: among rows without times, empty rows that are further apart part trajectories


@dataclass(frozen=True)
class Stretch:
    rows: np.ndarray  # from its first to its last measured one
    places: np.ndarray | None  # of those on the grid; None where they are the grid
    signal: np.ndarray

    def at_rows(self, on_grid: np.ndarray) -> np.ndarray:
        return on_grid if self.places is None else np.interp(self.places, np.arange(len(on_grid)), on_grid)

    def on_grid(self, at_rows: np.ndarray) -> np.ndarray:
        return (
            at_rows if self.places is None else np.interp(np.arange(len(self.signal)), self.places, at_rows)
        )


def stretches(runs: Runs, column: int) -> Iterator[Stretch]:
    values = runs.values[:, column].astype(float)
    seen = np.flatnonzero(~(np.isnan(values) | find_codes(values)))
    if len(seen) == 0:
        return
    seen = _without_spikes(values, seen, np.searchsorted(runs.breaks, seen, side="right"))
    steps = np.ones(len(values) - 1) if runs.steps is None else runs.steps[:-1] / runs.dt
    if len(runs.breaks):
        jumps = (runs.times(runs.breaks) - runs.times(runs.breaks - 1)) / runs.dt
        steps[runs.breaks - 1] = np.maximum(jumps if runs.steps is not None else np.rint(jumps), 0)
        steps[runs.seams - 1] = 0
    places, restarts = np.append(0, np.cumsum(steps)), np.append(0, np.cumsum(steps == 0))
    spans, is_gap = np.diff(places[seen]), np.diff(seen) > 1
    is_gap[seen.searchsorted(runs.breaks[(runs.breaks > seen[0]) & (runs.breaks <= seen[-1])]) - 1] = True
    is_cut = is_gap & (
        (restarts[seen[1:]] > restarts[seen[:-1]]) | ~_are_short(runs, values[seen], spans, is_gap)
    )
    for own in np.split(seen, np.flatnonzero(is_cut) + 1):
        rows, known = np.arange(own[0], own[-1] + 1), places[own] - places[own[0]]
        if runs.steps is None and known[-1] == len(own) - 1:
            yield Stretch(rows, None, values[own])
        elif len(own) > 1:
            curve = interpolate.PchipInterpolator(known, values[own])
            yield Stretch(rows, places[rows] - places[own[0]], curve(np.arange(int(known[-1]) + 1)))


def _without_spikes(values: np.ndarray, seen: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """Unless they are the rhythm: they come regularly, or nothing smooth is left without them."""
    starts, lengths = find_excursions(values[seen], runs, len(seen) + 1)
    waits = np.diff(np.sort(seen[starts]))
    if len(starts) == 0 or (
        len(waits) > 2 and np.subtract(*np.quantile(waits, [0.75, 0.25])) < 0.5 * np.median(waits)
    ):
        return seen
    rest = np.delete(seen, np.concatenate([*map(np.arange, starts, starts + lengths)]))
    return rest if faithful_span(values[rest]) > 1 else seen


def _are_short(runs: Runs, values: np.ndarray, spans: np.ndarray, is_gap: np.ndarray) -> np.ndarray:
    """Against the time between swings from one outer quarter of the values to the other, and back."""
    if not is_gap.any():
        return is_gap
    low, high = np.quantile(values, [0.25, 0.75])
    outer = np.flatnonzero((values <= low) | (values >= high))
    rises = outer[1:][np.diff((values[outer] >= high).astype(int)) > 0]
    period = np.median(np.diff(np.append(0, np.cumsum(spans))[rises])) if len(rises) > 2 else 0
    if runs.pace.unit == "sample" and len(runs.between_empty_rows().starts) * SEPARATE * period < len(
        runs.values
    ):
        rows = np.flatnonzero(~np.isnan(runs.values).all(axis=1))
        if np.count_nonzero(np.diff(rows) > 1) == np.count_nonzero(is_gap):
            return ~is_gap
    return spans - 1 <= SHORT * period

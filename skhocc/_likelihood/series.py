"""A recording as the filter reads it: cells that may be missing, on steps short enough to integrate."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skhocc._runs import Runs

SMOOTH = 0.3  # the largest second difference of an input that is interpolated, relative to its range
STRETCHES = 2
STRIDE = 4
STILL = 0.06  # of a node's spread: the most that it moves over rows that are averaged


@dataclass(frozen=True)
class Series:
    """Some rows are the recording's own, and the others lie between them and observe nothing."""

    nodes: tuple[int, ...]
    observed: np.ndarray  # (n, n_nodes), NaN where missing
    steps: np.ndarray  # to the next row; 0 at the end of a run
    inputs: np.ndarray  # (3, n, n_columns): the inputs at the start, the middle and the end of each step
    rows: np.ndarray  # the recording's row that each one is, or follows
    is_own: np.ndarray

    @classmethod
    def of(cls, runs: Runs, nodes: tuple[int, ...]) -> "Series":
        """A run goes on through a row that lacks some nodes; without any, or an input, only on a bridge."""
        values = runs.observed
        missing = np.isnan(values)
        is_bridged = runs.reach.has_margins(np.arange(len(values)), 0, 0)
        values = np.where(np.isin(np.arange(values.shape[1]), nodes), values, runs.values)
        rows = np.flatnonzero(
            (is_bridged | ~missing[:, nodes].all(axis=1))
            & ~np.isnan(np.delete(values, nodes, axis=1)).any(axis=1)
        )
        goes_on = np.append(np.diff(rows) == 1, False) & ~np.isin(rows + 1, runs.breaks)
        steps = np.where(goes_on, runs.dt if runs.steps is None else runs.steps[rows], 0.0)
        values = values[rows]
        inputs = np.broadcast_to(np.nan_to_num(values), (3, *values.shape))
        return cls(
            nodes, np.ascontiguousarray(values[:, nodes]), steps, inputs, rows, np.ones(len(rows), bool)
        )

    def __len__(self) -> int:
        return len(self.steps)

    @cached_property
    def scale(self) -> np.ndarray:
        spread = np.nanstd(self.observed, axis=0)
        return np.where(spread > 0, spread, 1.0)

    @cached_property
    def mean_squares(self) -> np.ndarray:
        return np.nanmean(self.observed, axis=0) ** 2 + self.scale**2

    @cached_property
    def bounds(self) -> np.ndarray:
        return np.array([np.nanmin(self.observed, axis=0), np.nanmax(self.observed, axis=0)])

    @cached_property
    def is_explained(self) -> np.ndarray:
        """The cells that have an innovation."""
        return ~np.isnan(self.observed) & np.append(False, self.steps[:-1] > 0)[:, None]

    @property
    def n_steps(self) -> int:
        return int(np.count_nonzero(self.steps))

    @cached_property
    def times(self) -> np.ndarray:
        """Rising throughout, with room between the runs."""
        steps = np.where(self.steps > 0, self.steps, max(self.steps.max(), 1.0))
        return np.cumsum(steps) - steps

    @cached_property
    def filled(self) -> np.ndarray:
        """The observations, with straight lines across the missing ones."""
        seen = ~np.isnan(self.observed.T)
        return np.column_stack(
            [
                np.interp(self.times, self.times[at], each[at])
                for each, at in zip(self.observed.T, seen, strict=True)
            ]
        )

    @cached_property
    def changes(self) -> np.ndarray:
        return np.diff(self.filled, axis=0)[self.steps[:-1] > 0]

    @cached_property
    def motion(self) -> np.ndarray:
        return np.mean(self.changes**2, axis=0)

    @cached_property
    def step(self) -> float:
        return float(self.steps[self.steps > 0].mean())

    def thinned(self, most: int) -> "Series":
        """A few stretches from all over it, of this many rows in all."""
        if len(self) <= most:
            return self
        starts = np.linspace(0, len(self) - most // STRETCHES, STRETCHES).astype(np.intp)
        kept = (starts[:, None] + np.arange(most // STRETCHES)).ravel()
        steps = np.where(np.diff(kept, append=-1) == 1, self.steps[kept], 0.0)
        return Series(
            self.nodes, self.observed[kept], steps, self.inputs[:, kept], self.rows[kept], self.is_own[kept]
        )

    def averaged(self, most: int, variance: np.ndarray) -> tuple["Series", int]:
        """With up to `most` rows of this measurement `variance` in each one, while their means move little.

        That loses nothing if no noise drives the nodes. Missing cells lie on straight lines.
        """
        values, noise = self.inputs[0].copy(), np.zeros(self.inputs.shape[2])
        values[:, self.nodes], noise[list(self.nodes)] = self.filled, variance
        noise[list(self.nodes)] /= np.mean(~np.isnan(self.observed), axis=0)
        starts = np.flatnonzero(np.append(True, self.steps[:-1] == 0))
        lengths = np.diff(starts, append=len(self))
        for width in (most >> halving for halving in range(most.bit_length() - 1)):
            counts = lengths // width
            run = np.repeat(np.arange(len(starts)), counts)
            firsts = starts[run] + width * (np.arange(len(run)) - (np.cumsum(counts) - counts)[run])
            goes_on, rows = np.diff(run, append=-1) == 0, firsts[:, None] + np.arange(width)
            if np.count_nonzero(goes_on) * width < len(self) / 2 or len(run) <= 2 * STRIDE:
                continue
            times, means = self.times[rows], values[rows].mean(axis=1)
            steps, changes = np.diff(times.mean(axis=1), append=0), np.diff(means, axis=0, append=np.nan)
            if not np.all(
                np.mean(changes[goes_on] ** 2, axis=0) - 2 * noise / width <= STILL**2 * values.var(axis=0)
            ):
                continue
            # The mean of a curve lies off it, by half its second derivative times the variance of the times.
            # That derivative is taken over a wide stride, so that it adds no noise.
            centres = times.mean(axis=1)[:, None]
            slopes = (means[STRIDE:] - means[:-STRIDE]) / (centres[STRIDE:] - centres[:-STRIDE])
            bends = (
                2 * (slopes[STRIDE:] - slopes[:-STRIDE]) / (centres[2 * STRIDE :] - centres[: -2 * STRIDE])
            )
            is_inside = (run[2 * STRIDE :] == run[: -2 * STRIDE])[:, None]
            bends = np.pad(bends * is_inside, ((STRIDE, STRIDE), (0, 0)), mode="edge")
            means -= bends * times.var(axis=1)[:, None] / 2
            return Series(
                self.nodes,
                np.where(np.isnan(self.observed[rows]).mean(axis=1) < 0.9, means[:, self.nodes], np.nan),
                steps * goes_on,
                np.broadcast_to(means, (3, *means.shape)),
                self.rows[firsts],
                self.is_own[firsts],
            ), width
        return self, 1

    def divided(self, counts: np.ndarray, held: tuple[int, ...]) -> "Series":
        """With each step in so many parts.

        A smooth input follows a cubic. Any other takes its nearer sample's value, or keeps its own if `held`.
        """
        inputs = [each for each in range(self.inputs.shape[2]) if each not in (*self.nodes, *held)]
        values, goes_on = self.inputs[0], self.steps > 0
        later = np.where(goes_on[:, None], np.roll(values, -1, axis=0), values)
        slopes = (later - values) / np.where(goes_on, self.steps, 1)[:, None]
        earlier = np.where(np.roll(goes_on, 1)[:, None], np.roll(slopes, 1, axis=0), slopes)
        bends = np.abs(slopes - earlier) * self.steps[:, None]
        is_smooth = bends.max(axis=0) <= SMOOTH * np.ptp(values, axis=0)
        if not is_smooth[inputs].all():
            counts = counts + counts % 2
        counts = np.where(goes_on, counts, 1)
        source = np.repeat(np.arange(len(self)), counts)
        part = np.arange(len(source)) - (np.cumsum(counts) - counts)[source]
        shares = (part + np.array([[0], [0.5], [1]])) / counts[source]
        between = np.tile(values[source], (3, 1, 1))
        for column in inputs:
            start, change = values[source, column], (later - values)[source, column]
            if is_smooth[column]:
                tangents = (
                    np.where(goes_on, slopes[:, column] + earlier[:, column], 2 * earlier[:, column]) / 2
                )
                first, last = (
                    each[source] * self.steps[source] - change for each in (tangents, np.roll(tangents, -1))
                )
                bend = shares * (1 - shares) * ((1 - shares) * first - shares * last)
                between[..., column] = start + shares * change + bend
            else:
                between[..., column] = start + (shares[1] > 0.5) * change
        observed = np.where((part == 0)[:, None], self.observed[source], np.nan)
        steps = (self.steps / counts)[source]
        return replace(
            self, observed=observed, steps=steps, inputs=between, rows=self.rows[source], is_own=part == 0
        )

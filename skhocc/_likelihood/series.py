"""A recording as the filter reads it: cells that may be missing, on steps short enough to integrate."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skhocc._runs import Runs
from skhocc._runs.inputs import cubic, tangents

STRETCHES = 2
STRIDE = 4
STILL = 0.06  # of a node's spread: the most that it moves over rows that are averaged
NOISY = 1.25  # the most that the third differences of averaged positions exceed their measurement noise's


@dataclass(frozen=True)
class Series:
    """Some rows are the recording's own, and the others lie between them and observe nothing."""

    nodes: tuple[int, ...]
    observed: np.ndarray  # (n, n_nodes), NaN where missing
    steps: np.ndarray  # to the next row; 0 at the end of a run
    inputs: np.ndarray  # (3, n, n_columns): the inputs at the start, the middle and the end of each step
    rows: np.ndarray  # the recording's row that each one is, or follows
    is_own: np.ndarray
    velocities: tuple[int, ...] = ()  # the columns of the nodes' own, which are hidden states

    @classmethod
    def of(cls, runs: Runs, nodes: tuple[int, ...]) -> "Series":
        """A run goes on through a row that lacks some nodes; without any, or an input, only on a bridge."""
        values, nodes = runs.observed, runs.positions or nodes
        missing = np.isnan(values)
        is_bridged = ~np.isnan(runs.values[:, nodes]).any(axis=1)
        values = np.where(np.isin(np.arange(values.shape[1]), nodes), values, runs.values)
        values[:, runs.velocity_columns] = 0
        rows = np.flatnonzero(
            (is_bridged | ~missing[:, nodes].all(axis=1))
            & ~np.isnan(np.delete(values, nodes, axis=1)).any(axis=1)
        )
        goes_on = np.append(np.diff(rows) == 1, False) & ~np.isin(rows + 1, runs.breaks)
        steps = np.where(goes_on, runs.dt if runs.steps is None else runs.steps[rows], 0.0)
        values = values[rows]
        inputs = np.broadcast_to(np.nan_to_num(values), (3, *values.shape))
        observed = np.ascontiguousarray(values[:, nodes])
        return cls(nodes, observed, steps, inputs, rows, np.ones(len(rows), bool), runs.velocity_columns)

    def __len__(self) -> int:
        return len(self.steps)

    @property
    def states(self) -> list[int]:
        """Their columns. The first are observed, and the last have the equations and the noise."""
        return [*self.nodes, *self.velocities]

    @property
    def order(self) -> int:
        """Of the equations."""
        return 1 + bool(self.velocities)

    @cached_property
    def rough_path(self) -> np.ndarray:
        """The states, as the rows show them without a model."""
        if not self.velocities:
            return self.filled
        own = np.flatnonzero(self.is_own)
        times, values, goes_on = self.times[own], self.filled[own], self.steps[own] > 0
        later, earlier = np.arange(len(own)) + goes_on, np.arange(len(own)) - np.roll(goes_on, 1)
        slopes = (values[later] - values[earlier]) / np.maximum(times[later] - times[earlier], 1e-300)[
            :, None
        ]
        return np.hstack([self.filled, slopes[np.cumsum(self.is_own) - 1]])

    @cached_property
    def _known(self) -> np.ndarray:
        return (
            np.hstack([self.observed, self.rough_path[:, len(self.nodes) :]])
            if self.velocities
            else self.observed
        )

    @cached_property
    def centre(self) -> np.ndarray:
        return np.nanmean(self._known, axis=0)

    @cached_property
    def scale(self) -> np.ndarray:
        """Of each state."""
        spread = np.nanstd(self._known, axis=0)
        return np.where(spread > 0, spread, 1.0)

    @property
    def variances(self) -> np.ndarray:
        """Of each node."""
        return self.scale[: len(self.nodes)] ** 2

    @cached_property
    def mean_squares(self) -> np.ndarray:
        return np.nanmean(self.observed, axis=0) ** 2 + self.variances

    @cached_property
    def bounds(self) -> np.ndarray:
        return np.array([np.nanmin(self._known, axis=0), np.nanmax(self._known, axis=0)])

    @cached_property
    def is_explained(self) -> np.ndarray:
        """The cells that have an innovation."""
        return ~np.isnan(self.observed) & np.append(False, self.steps[:-1] > 0)[:, None]

    @cached_property
    def is_predicted(self) -> np.ndarray:
        """Those that enough rows precede. With inertia, a run's second row only tells its velocity."""
        counts = np.cumsum(~np.isnan(self.observed), axis=0)
        starts = np.maximum.accumulate(np.arange(len(self)) * np.append(True, self.steps[:-1] == 0))
        earlier = counts - 1 - counts[starts] + ~np.isnan(self.observed[starts])
        return self.is_explained & (earlier >= self.order)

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
        """The mean square of the differences that the equations are about."""
        return self.roughness(self.order)

    @cached_property
    def step(self) -> float:
        return float(self.steps[self.steps > 0].mean())

    @property
    def kick(self) -> float:
        """The variance that a Q of 1 gives a node within a step."""
        return self.step**3 / 3 if self.velocities else self.step

    def roughness(self, order: int) -> np.ndarray:
        """The mean square of the nodes' differences of this order."""
        changes = self.changes
        for _ in range(order - 1):
            changes = np.diff(changes, axis=0, prepend=changes[:1])
        return np.mean(changes**2, axis=0)

    def thinned(self, most: int) -> "Series":
        """A few stretches from all over it, of this many rows in all."""
        if len(self) <= most:
            return self
        starts = np.linspace(0, len(self) - most // STRETCHES, STRETCHES).astype(np.intp)
        kept = (starts[:, None] + np.arange(most // STRETCHES)).ravel()
        steps = np.where(np.diff(kept, append=-1) == 1, self.steps[kept], 0.0)
        return self._with(kept, self.observed[kept], steps, self.inputs[:, kept])

    def _with(
        self, kept: np.ndarray, observed: np.ndarray, steps: np.ndarray, inputs: np.ndarray
    ) -> "Series":
        return Series(
            self.nodes, observed, steps, inputs, self.rows[kept], self.is_own[kept], self.velocities
        )

    def averaged(self, most: int, variance: np.ndarray) -> tuple["Series", int]:
        """With up to `most` rows of this measurement `variance` in each one, while their means move little.

        That loses nothing if no noise drives the nodes; or, with inertia, while measurement noise drowns it.
        Missing cells lie on straight lines.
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
            if self.velocities:
                thirds = np.diff(means[:, self.nodes], 3, axis=0)[run[3:] == run[:-3]]
                if not np.all(
                    np.sum(thirds**2, axis=0) < NOISY * 20 * noise[list(self.nodes)] / width * len(thirds)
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
            return self._with(
                firsts,
                np.where(np.isnan(self.observed[rows]).mean(axis=1) < 0.9, means[:, self.nodes], np.nan),
                steps * goes_on,
                np.broadcast_to(means, (3, *means.shape)),
            ), width
        return self, 1

    def divided(self, counts: np.ndarray, held: tuple[int, ...]) -> "Series":
        """With each step in so many parts.

        A smooth input follows a cubic. Any other takes its nearer sample's value, or keeps its own if `held`.
        """
        inputs = [each for each in range(self.inputs.shape[2]) if each not in (*self.states, *held)]
        values, goes_on = self.inputs[0], self.steps > 0
        slopes = tangents(values[:, inputs], self.steps)
        if np.isnan(slopes).any():
            counts = counts + counts % 2
        counts = np.where(goes_on, counts, 1)
        source = np.repeat(np.arange(len(self)), counts)
        part = np.arange(len(source)) - (np.cumsum(counts) - counts)[source]
        shares = (part + np.array([[0], [0.5], [1]])) / counts[source]
        between = np.tile(values[source], (3, 1, 1))
        ends = source, source + goes_on[source]
        start, end = (values[each[:, None], inputs] for each in ends)
        first, last = (slopes[each] * self.steps[source, None] for each in ends)
        curves = cubic(start, end, first, last, shares[..., None])
        between[..., inputs] = np.where(
            np.isnan(curves), np.where(shares[1, :, None] > 0.5, end, start), curves
        )
        observed = np.where((part == 0)[:, None], self.observed[source], np.nan)
        steps = (self.steps / counts)[source]
        return replace(
            self, observed=observed, steps=steps, inputs=between, rows=self.rows[source], is_own=part == 0
        )

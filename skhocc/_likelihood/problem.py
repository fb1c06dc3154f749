"""What is to be fitted, where a fit starts, and on which steps it integrates."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import comb

import numpy as np

from skhocc._inference.constraints import Constraints
from skhocc._likelihood.filtering import Guess, Pass
from skhocc._likelihood.series import Series
from skhocc._terms import Design

# The least noise in one step: relative to a node's spread, and, for the integration's error, to its change.
ROUNDING, RESOLUTION = 1e-7, 3e-5
LEAST_CONSTANT_SHARE = 1e-12
MOST_PARTS, MEAN_PARTS = 64, 12  # of one step, and of all on average
MOST_CELLS = 1 << 27  # of the terms and their derivatives on all steps


@dataclass(frozen=True)
class Problem:
    series: Series
    design: Design
    is_map: bool
    held: tuple[int, ...]
    known: np.ndarray  # laid out as `Guess.noise`; NaN where it is to be estimated
    constraints: Constraints | None = None

    @classmethod
    def of(cls, series: Series, design: Design, is_map: bool, held: tuple[int, ...]) -> "Problem":
        return cls(series, design.corrected(None), is_map, held, np.full(2 * len(series.nodes) + 1, np.nan))

    def knowing(self, part: slice, values: np.ndarray | float) -> "Problem":
        known = self.known.copy()
        known[part] = values
        return replace(self, known=known)

    @property
    def process(self) -> slice:
        return slice(len(self.series.nodes))

    @property
    def measurement(self) -> slice:
        return slice(len(self.series.nodes), -1)

    @property
    def constant_share(self) -> slice:
        return slice(-1, None)

    @property
    def cells(self) -> int:
        """Of the arrays that one pass holds, before any step is divided."""
        size = len(self.series.states)
        return len(self.series) * (2 * size + 1) * (self.design.program.n_slots + 2 * size)

    @cached_property
    def floors(self) -> np.ndarray:
        squares = ROUNDING**2 * self.series.variances
        intensity = (RESOLUTION**2 * self.series.motion + squares) / self.series.kick
        return np.concatenate([intensity, squares, [LEAST_CONSTANT_SHARE]])

    def start(self, coef: np.ndarray) -> Guess:
        """So much process noise that each step is fitted nearly on its own, which has no local minima."""
        series = self.series
        half = series.roughness(order := series.order + 1) / (2 * comb(2 * order, order))  # if all is white
        noise = np.concatenate([series.motion / series.kick, half, [1]])
        guess = Guess(series, self.design, self.is_map, coef, noise, series.rough_path, 0 * series.rough_path)
        return self.with_known(self._on(guess, np.ones(len(series), np.intp)))

    def with_known(self, guess: Guess) -> Guess:
        noise = np.where(np.isnan(self.known), guess.noise, self.known)
        return replace(guess, noise=np.maximum(noise, self.floors))

    def refined(self, latest: Pass, share: float = 1.0, may_coarsen: bool = False) -> Guess:
        """This share of the way to its smoothed path, on steps whose error is lost in the estimate's."""
        guess, series = latest.smoothed, self.series
        guess = replace(guess, path=guess.path + (1 - share) * (latest.guess.path - guess.path))
        if self.is_map:
            return guess
        noise = np.min((guess.measurement_noise + guess.intensity * series.kick) / series.variances)
        # Runge and Kutta's relative error is the fourth power of the angle that a step turns, over 120.
        angle = np.clip((120 * np.sqrt(noise / len(series))) ** 0.25, 0.15, 0.6)
        own = np.flatnonzero(guess.series.is_own)
        wanted = np.add.reduceat(latest.rates * guess.series.steps, own) / angle
        most = min(MEAN_PARTS, MOST_CELLS / self.cells)
        wanted = np.clip(wanted * min(1, most / max(wanted.mean(), 1)), 1, MOST_PARTS)
        parts = np.diff(own, append=len(guess.series))
        if np.all(wanted < 1.5 * parts) and not (may_coarsen and 1.3 * np.ceil(wanted).sum() < parts.sum()):
            return guess
        return self._on(guess, np.ceil(wanted).astype(np.intp))

    def _on(self, guess: Guess, parts: np.ndarray) -> Guess:
        series = self.series if self.is_map else self.series.divided(parts, self.held)
        old, new = (
            np.interp(each.times, each.times[each.is_own], np.arange(len(parts)))
            for each in (guess.series, series)
        )
        path, spread = (
            np.column_stack([np.interp(new, old, column) for column in each.T])
            for each in (guess.path, guess.spread)
        )
        return replace(guess, series=series, path=path, spread=spread)

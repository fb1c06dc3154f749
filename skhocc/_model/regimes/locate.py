"""Where exactly one regime gives way to the next."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skhocc._inference import Fit
from skhocc._inference.estimate import ratio
from skhocc._model.regimes.timeline import SHORTEST_REGIME, Timeline
from skhocc._moments import Blocks, sweep
from skhocc._moments.equation import residuals

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Contrast:
    """The evidence of each row for the fit before block `split` against the fit after it.

    It is the difference of the two drifts, at the correlators' time, times the residual from their mean: a
    log-likelihood ratio under white noise, and still unbiased under any other. Its running sum peaks at the
    change.
    """

    timeline: Timeline
    start: int
    split: int
    stop: int

    @cached_property
    def fits(self) -> tuple[Fit, Fit]:
        return self.timeline.fit(self.start, self.split), self.timeline.fit(self.split, self.stop)

    @cached_property
    def middle(self) -> np.ndarray:
        before, after = (fit.solution.coef.value for fit in self.fits)
        return self.timeline.equation.terms.to_working((before + after) / 2)

    @cached_property
    def direction(self) -> np.ndarray:
        """The drifts' difference in terms of the correlators, over each equation's noise intensity."""
        before, after = (fit.solution.coef.value for fit in self.fits)
        pairing = self.timeline.whole.correlator_of_each_term
        difference = np.array([change @ pairing(equation) for equation, change in enumerate(before - after)])
        noise = sum(np.sum(self.timeline.standardised(fit.residuals) ** 2, axis=(0, 2)) for fit in self.fits)
        return ratio(difference, np.reshape(noise, (-1, 1)))

    @cached_property
    def by_block(self) -> np.ndarray:
        """The running sum at each block's edge."""
        sums = self.timeline.stretch(self.start, self.stop).residuals(self.middle)
        return np.append(0, np.cumsum(np.tensordot(sums, self.direction, 2)))

    def best_block(self) -> int:
        return self.start + SHORTEST_REGIME + int(np.argmax(self.by_block[SHORTEST_REGIME:-SHORTEST_REGIME]))

    def locate(self) -> tuple[int, int, int]:
        """The first row of the new regime, and the ends of an interval for it."""
        drop = self._plausible_drop()
        plausible = self.start + np.flatnonzero(
            self.by_block >= self.by_block[self.split - self.start] - drop
        )
        edges = self.timeline.edges
        first, stop = (
            edges[max(plausible[0] - 2, self.start + 1)],
            edges[min(plausible[-1] + 2, self.stop - 1)],
        )
        running = np.append(0, np.cumsum(self._by_row(first, stop)))
        # Keep clear of the neighbouring changes, so that every regime has rows to fit.
        margin = SHORTEST_REGIME // 2
        low, high = np.clip(edges[[self.start + margin, self.stop - margin]] - first, 0, stop - first)
        peak = low + np.argmax(running[low : high + 1])
        rows = first + np.flatnonzero(running >= running[peak] - drop)
        return int(first + peak), int(rows[0]), int(rows[-1])

    def _plausible_drop(self) -> float:
        """How far below its peak the sum may lie at the true change.

        On each side it is a random walk with a downward slope, whose highest rise is exponential with a mean
        of variance / (2 slope).
        """
        fields = [fit.solution.field for fit in self.fits]
        chance = sum(np.sum(field.sampling_error**2) for field in fields)
        real = max(1 - float(ratio(chance, np.sum((fields[0].value - fields[1].value) ** 2))), 0.05)
        peak = self.by_block[self.split - self.start]
        climbs = peak, peak - self.by_block[-1]
        variances = [np.sum(np.tensordot(fit.residuals, self.direction, 2) ** 2) for fit in self.fits]
        scale = max(
            float(ratio(variance, 2 * real * max(climb, 0)))
            for variance, climb in zip(variances, climbs, strict=True)
        )
        return -np.log(1 - np.sqrt(CONFIDENCE)) * scale

    def _by_row(self, first: int, stop: int) -> np.ndarray:
        equation = self.timeline.equation
        design = (equation.correlators or equation.terms).design
        windows = sweep(self.timeline.runs, equation, Blocks(np.array([first]), stop - first))
        chunks = [
            np.sum(
                design.combine(self.direction, sides.correlators) * residuals(equation, sides, self.middle),
                axis=0,
            )[0]
            for sides in (equation.sides(window) for _, window in windows)
        ]
        return np.concatenate(chunks)

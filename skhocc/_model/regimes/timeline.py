"""A recording as the moments of many short blocks, from which any stretch can be fitted without its rows."""

from dataclasses import dataclass, field, replace

import numpy as np

from skhocc._inference import Fit, System
from skhocc._inference.estimate import ratio
from skhocc._inference.fit import fit_blocks
from skhocc._model.equation import DriftEquation
from skhocc._moments import Blocks, Moments, correlator_gram, sum_moments
from skhocc._moments.sums import block_cells
from skhocc._runs import Runs

SHORTEST_REGIME = 8  # blocks
MOST_BLOCKS, FEWEST_BLOCKS = 400, 40
MOST_CELLS = 1 << 27


@dataclass(frozen=True)
class Timeline:
    runs: Runs
    equation: DriftEquation
    whole: System
    edges: np.ndarray  # the row at which each block starts, and one past the last
    moments: Moments
    counts: np.ndarray
    _fits: dict[tuple[int, int], Fit] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.counts)

    def stretch(self, start: int, stop: int) -> Moments:
        return self.moments.map(lambda part: part[start:stop])

    def fit(self, start: int, stop: int) -> Fit:
        """The fit to blocks `start` to `stop`."""
        if (start, stop) not in self._fits:
            moments = self.stretch(start, stop)
            system = replace(self.whole, total=_steadied(moments.total(), self.whole.total))
            self._fits[start, stop] = fit_blocks(system, moments, self.counts[start:stop])
        return self._fits[start, stop]

    def standardised(self, sums: np.ndarray) -> np.ndarray:
        """Sums of correlator times residual, for correlators that are orthonormal over the recording."""
        correlators = self.equation.correlators or self.equation.terms
        return sums if correlators.inverse is not None else correlators.factor.transposed.solve(sums)

    def joined(self) -> "Timeline":
        edges, pairs = np.append(self.edges[:-1:2], self.edges[-1]), np.arange(0, len(self), 2)
        return replace(
            self,
            edges=edges,
            moments=self.moments.map(lambda part: np.add.reduceat(part, pairs)),
            counts=np.add.reduceat(self.counts, pairs),
        )

    def neighbours_are_correlated(self) -> bool:
        """Whether next blocks are more alike than next but one; a few changes of level hardly affect it."""
        sums = self.standardised(self.fit(0, len(self)).residuals)
        near, far = (np.sum((sums[2:] - other) ** 2, axis=2) for other in (sums[1:-1], sums[:-2]))
        excess = np.mean(ratio(far - near, far.mean(axis=0)), axis=1)
        return bool(excess.mean() > max(0.03, 1.5 * excess.std() / np.sqrt(len(excess))))


def build_timeline(
    runs: Runs, equation: DriftEquation, support: np.ndarray, min_size: int | None
) -> Timeline:
    """Blocks as short as `min_size` asks and the residuals' memory allows."""
    n_rows, affordable = runs.count(0, 0), MOST_CELLS // block_cells(equation)
    if affordable < FEWEST_BLOCKS:
        raise ValueError(
            f"The model is too large to segment: the moments of {FEWEST_BLOCKS} blocks would take "
            f"{8e-9 * FEWEST_BLOCKS * block_cells(equation):.1f} GB, and the limit is "
            f"{8e-9 * MOST_CELLS:.1f} GB. Use fewer nodes or terms."
        )
    wanted = (
        n_rows / min(MOST_BLOCKS, 4 * np.sqrt(n_rows)) if min_size is None else min_size / SHORTEST_REGIME
    )
    shortest = max(
        4 * (equation.before + equation.after),
        4 * support.shape[1] / SHORTEST_REGIME,
        n_rows / min(affordable, 25 * MOST_BLOCKS),
    )
    blocks = Blocks.of_length(runs, int(np.ceil(max(wanted, shortest))))
    moments, counts = (
        sum_moments(runs, equation, blocks, apart=True),
        blocks.counts(runs, equation.before, equation.after),
    )
    whole = System(
        equation.terms,
        moments.total(),
        support,
        equation.correlators,
        correlator_gram(runs, equation, blocks),
    )
    timeline = Timeline(runs, equation, whole, np.append(blocks.starts, runs.stops[-1]), moments, counts)
    while len(timeline) >= 2 * FEWEST_BLOCKS and timeline.neighbours_are_correlated():
        timeline = timeline.joined()
    return timeline


def _steadied(part: Moments, whole: Moments) -> Moments:
    """With a trace of the whole recording, so that a term that is idle in this stretch leaves it solvable."""
    return Moments.concatenate(
        [part.map(lambda each: each[None]), whole.map(lambda each: 1e-9 * each[None])]
    ).total()

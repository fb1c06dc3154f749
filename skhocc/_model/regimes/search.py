"""How many changes there are, and at which blocks."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np

from skhocc._model.regimes.locate import Contrast
from skhocc._model.regimes.scan import Scan, scan
from skhocc._model.regimes.timeline import SHORTEST_REGIME, Timeline


@dataclass(frozen=True)
class Change:
    contrast: Contrast  # between the regimes on either side
    rows: tuple[int, int, int]  # the first of the new regime, and the ends of its interval
    p_value: float  # of no change between its neighbours


def find_changes(timeline: Timeline, n_changes: int | None, alpha: float) -> list[Change]:
    """The changes in order of time.

    Stretches are split for as long as one holds a change. Each is tested at its share of `alpha`, so that
    the chance of any false change stays at `alpha` however many true ones there are.
    """

    @cache
    def scanned(start: int, stop: int) -> Scan | None:
        return scan(timeline, start, stop)

    def log_p_value(start: int, stop: int) -> float:
        found = scanned(start, stop)
        return np.inf if found is None else found.log_p_value - np.log((stop - start) / len(timeline))

    bounds = [0, len(timeline)]
    while n_changes is None or len(bounds) - 2 < n_changes:
        start, stop = min(pairwise(bounds), key=lambda stretch: log_p_value(*stretch))
        found = scanned(start, stop)
        if found is None and n_changes is not None:
            shortest = timeline.edges[min(SHORTEST_REGIME, len(timeline))] - timeline.edges[0]
            raise ValueError(
                f"There is room for only {len(bounds) - 2} of the {n_changes} changes asked for, with "
                f"regimes of at least {shortest} rows. Lower n_changes or min_size."
            )
        if found is None or (n_changes is None and log_p_value(start, stop) > np.log(alpha)):
            break
        bounds = sorted([*bounds, Contrast(timeline, start, found.split, stop).best_block()])
    while True:
        # Early splits saw several changes at once, so each is placed and tested anew between its neighbours.
        for _ in range(2):
            for at in range(1, len(bounds) - 1):
                bounds[at] = Contrast(timeline, *bounds[at - 1 : at + 2]).best_block()
        evidence = [log_p_value(*stretch) for stretch in zip(bounds, bounds[2:], strict=False)]
        if n_changes is not None or not evidence or max(evidence) <= np.log(alpha):
            break
        del bounds[1 + int(np.argmax(evidence))]
    contrasts = [Contrast(timeline, *bounds[at : at + 3]) for at in range(len(evidence))]
    return [
        Change(each, each.locate(), float(np.exp(min(log_p, 0))))
        for each, log_p in zip(contrasts, evidence, strict=True)
    ]

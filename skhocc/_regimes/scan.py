"""The test for a change somewhere in a stretch.

If one set of equations holds throughout, the sums of correlator times residual balance in every part of
the stretch, not just in the whole. Each part's imbalance is compared with what it is when the blocks'
signs are flipped at random. That keeps each block's own noise level, so louder noise is not a change.
"""

from dataclasses import dataclass

import numpy as np

from skhocc._regimes.timeline import SHORTEST_REGIME, Timeline
from skhocc._solution.solution import ratio

FLIPS = 96
BATCH = 16
MOST_SPLITS = 48
BEYOND_DOUBT = 1e-9


@dataclass(frozen=True)
class Scan:
    log_p_value: float  # of no change anywhere in the stretch
    split: int  # the block at which a change most likely lies


def scan(timeline: Timeline, start: int, stop: int) -> Scan | None:
    """None if the stretch is too short to hold two regimes."""
    size = stop - start
    if size < 2 * SHORTEST_REGIME:
        return None
    cuts = np.unique(np.linspace(SHORTEST_REGIME, size - SHORTEST_REGIME, MOST_SPLITS).round().astype(int))
    bounds, fit = np.array([0, *cuts, size]), timeline.fit(start, stop)
    first, last = _parts(bounds)
    inside = (np.arange(size) < bounds[:, None]).astype(float)
    running = timeline.stretch(start, stop).matrix.map(
        lambda part: np.cumsum(np.add.reduceat(part, bounds[:-1]), axis=0)
    )
    sums = timeline.stretch(start, stop).imbalance(fit.system.solve(fit.system.total.vector)[1])

    def sizes(signs: np.ndarray) -> np.ndarray:
        """The squared imbalance for each draw of signs, part and equation, after refitting."""
        totals = np.tensordot(signs[:, None] * inside, sums, 1)
        totals[:, 1:] -= running.each_block(fit.system.solve(totals[:, -1])[1])
        totals = timeline.standardised(totals.reshape(-1, *sums.shape[1:])).reshape(totals.shape)
        parts = totals[:, last] - totals[:, first]
        return np.vecdot(parts, parts)

    rng, seen = np.random.default_rng(0), sizes(np.ones((1, size)))
    flipped = np.empty((0, *seen.shape[1:]))
    while len(flipped) < FLIPS:
        flipped = np.concatenate([flipped, sizes(rng.choice([-1.0, 1.0], (BATCH, size)))])
        scores, log_p_value = _judge(seen, flipped)
        if len(flipped) >= 2 * BATCH and not np.log(BEYOND_DOUBT) < log_p_value < np.log(0.3):
            break
    # An inner part has a change at each end: take the clearer, and leave the other to the next scan.
    best = np.argmax(scores)
    ends = [end for end in (first[best], last[best]) if 0 < end <= len(cuts)]
    return Scan(log_p_value, start + int(bounds[max(ends, key=lambda end: scores[end - 1])]))


def _parts(bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every beginning of the stretch, then inner parts of all scales, as pairs of positions in `bounds`."""
    n_cuts = len(bounds) - 2
    parts = [(0, end) for end in range(1, n_cuts + 1)]
    for width in (2**doubling for doubling in range(n_cuts.bit_length())):
        inner = [(begin, begin + width) for begin in range(1, n_cuts + 1 - width, max(1, width // 3))]
        parts += [(begin, end) for begin, end in inner if bounds[end] - bounds[begin] >= SHORTEST_REGIME]
    first, last = np.array(parts).T
    return first, last


def _judge(seen: np.ndarray, flipped: np.ndarray) -> tuple[np.ndarray, float]:
    """Each part's z-score, and the logarithm of the p-value of the highest."""
    shares = ratio(np.concatenate([seen, flipped]), flipped.mean(axis=0))
    # One equation may change much, or all a little. The cube root of a sum of squares is nearly normal.
    roots = np.cbrt(np.concatenate([shares, shares.mean(axis=2, keepdims=True)], axis=2))
    scores = ratio(roots - roots[1:].mean(axis=0), _smooth_spread(roots[1:])).max(axis=2)
    # Gumbel's law carries the flips' maxima into the tail. It is the heavier, so it errs towards no change.
    highest = scores.max(axis=1)
    reduced = np.euler_gamma + float(
        ratio(highest[0] - highest[1:].mean(), highest[1:].std() * np.sqrt(6) / np.pi)
    )
    return scores[0], -reduced if reduced > 20 else float(np.log(-np.expm1(-np.exp(-max(reduced, -20)))))


def _smooth_spread(roots: np.ndarray) -> np.ndarray:
    """Few flips give noisy spreads, and a spread that is low by chance would make a false peak."""
    variance = roots.var(axis=0)
    return np.sqrt((variance + variance.mean(axis=0)) / 2)

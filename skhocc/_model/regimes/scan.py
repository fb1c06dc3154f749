"""The test for a change somewhere in a stretch.

If one set of equations holds throughout, the sums of correlator times residual balance in every part of
the stretch, not just in the whole. Each part's moment residual is compared with what it is when the blocks'
signs are flipped at random. That keeps each block's own noise level, so louder noise is not a change.
"""

from dataclasses import dataclass

import numpy as np

from skhocc._inference.estimate import ratio
from skhocc._model.regimes.timeline import SHORTEST_REGIME, Timeline

FEWEST_FLIPS, MOST_FLIPS = 24, 192
BATCH_CELLS = 1 << 23
MOST_SPLITS = 32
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
    observed = timeline.stretch(start, stop).residuals(fit.system.solve(fit.system.total.vector)[1])

    def sizes(sums: np.ndarray, signs: np.ndarray) -> np.ndarray:
        """The squared moment residual for each draw of signs, part and equation, after refitting."""
        totals = np.tensordot(signs[:, None] * inside, sums, 1)
        if len(signs) > 1:
            totals[:, 1:] -= running.each_block(fit.system.solve(totals[:, -1])[1])
        totals = timeline.standardised(totals.reshape(-1, *sums.shape[1:])).reshape(totals.shape)
        by_equation = totals.transpose(0, 2, 1, 3)
        products = by_equation @ by_equation.mT
        squares = products[..., last, last] - 2 * products[..., first, last] + products[..., first, first]
        return np.maximum(squares, 0).mT

    rng, seen = np.random.default_rng(0), sizes(observed, np.ones((1, size)))
    batch = int(np.clip(BATCH_CELLS // (len(bounds) * observed[0].size), 2, FEWEST_FLIPS))
    flipped: list[np.ndarray] = []
    for n_flips in FEWEST_FLIPS, MOST_FLIPS:
        while batch * len(flipped) < n_flips:
            flipped.append(sizes(fit.residuals, rng.choice([-1.0, 1.0], (batch, size))))
        scores, log_p_value = _judge(seen, np.concatenate(flipped))
        if not np.log(BEYOND_DOUBT) < log_p_value < np.log(0.15):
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
    scores = _against_the_others(roots).max(axis=2)
    # Gumbel's law carries the flips' maxima into the tail. It is the heavier, so it errs towards no change.
    highest = scores.max(axis=1)
    reduced = np.euler_gamma + float(
        ratio(highest[0] - highest[1:].mean(), highest[1:].std() * np.sqrt(6) / np.pi)
    )
    return scores[0], -reduced if reduced > 20 else float(np.log(-np.expm1(-np.exp(-max(reduced, -20)))))


def _against_the_others(roots: np.ndarray) -> np.ndarray:
    """The z-scores of the data, in first place, and of each flip among the flips other than itself."""
    count = len(roots) - 1
    deviations = roots - roots[1:].mean(axis=0)
    squares = np.sum(deviations[1:] ** 2, axis=0)
    deviations[1:] *= count / (count - 1)
    variance = (squares - deviations**2 * (count - 1) / count) / (count - 2)
    variance[0] = squares / (count - 1)
    # Few flips give noisy variances, and one that is low by chance would make a false peak.
    return ratio(deviations, np.sqrt(np.maximum(variance + variance.mean(axis=1, keepdims=True), 0) / 2))

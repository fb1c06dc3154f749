"""The one rule behind every automatic choice (Goldenshluger and Lepski).

Candidates come in order from the most precise to the most robust. A candidate's bias is how far the more
robust ones lie from it, where Hausman's test finds that to be more than chance.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import special

from skhocc._inference.estimate import Estimate, ratio

LAGS = (0, *(2**doubling for doubling in range(13)))  # the path of any lag
NEGLIGIBLE = 1e-3  # a change of a function, relative to its rms, that decides nothing
# The levels of a test for an effect that other evidence suggests, for one that none does, and for where a
# false alarm would be costly.
LENIENT, STRICT, CERTAIN = 0.05, 0.002, 1e-7
UNEXPECTED = 0.5  # of the variance: the least unexpected squared bias that is acted on
PLATEAU = 0.25  # the most that a settled estimate still moves, relative to how far it has come


def select(
    path: Iterable[Estimate],
    share: float,
    *,
    is_expected: bool = False,
    ahead: int = 2,
    margin: float = 0.01,
    negligible: float = NEGLIGIBLE,
    is_sorted: bool = True,
    least: int = 0,
) -> int:
    """The position of the first candidate whose squared bias plus variance is within `margin` of the least.

    Each is a function `(n_equations, n_values)`, estimated on the same blocks. Those hold this `share` of
    the rows, so the final variance will be that much of theirs. Equations count relative to their first
    variance. The path is read until `ahead` candidates have followed the best.

    If the path `is_sorted` by precision, a variance that falls along it is put down to chance.
    Unless other evidence says that a bias `is_expected`, it must be both beyond doubt and large. Those
    before the position `least` are known to be biased, and serve only as evidence.
    """
    level, margin = (LENIENT, margin) if is_expected else (STRICT, UNEXPECTED)
    seen: list[Estimate] = []
    biases: list[float] = []
    changes: list[float] = []  # to the newest candidate, from each earlier one
    variances, best = [], 0
    for candidate in path:
        if not seen:
            weights = ratio(np.sign(candidate.size), candidate.variance + negligible**2 * candidate.size)
        earlier = changes
        changes = [weights @ squared_bias(each, candidate, level, negligible) for each in seen]
        multiple = _aitken(changes[-1], earlier[0], changes[0]) if is_expected and earlier else 0.0
        biases = [*map(max, biases, changes), multiple**2 * changes[-1] if 0 < multiple < 1 else 0.0]
        seen.append(candidate)
        variances.append(share * weights @ candidate.variance)
        risks = biases + (np.maximum.accumulate(variances) if is_sorted else np.array(variances))
        first = min(least, len(seen) - 1)
        best = first + int(np.argmax(risks[first:] <= (1 + margin) * risks[first:].min()))
        if len(seen) > best + ahead:
            break
    return best


def remainder(path: Sequence[Estimate], best: int) -> float:
    """The multiple of its last step by which the `best` candidate's intervals must reach further on.

    A bias below the sampling error is tolerated, but it is not ignored. It is known to a factor of two.
    """
    if best < 2:
        return 0.0
    changes = path[best] - path[best - 1], path[best - 1] - path[0], path[best] - path[0]
    return 2 * min(_aitken(*(np.sum(ratio(each.size, path[0].variance)) for each in changes)), 1)


def _aitken(step: float, before: float, both: float) -> float:
    """What is left of a bias that dies away geometrically, over the `step` that last doubled the lag.

    The step, the change `before` it and that over `both` are squared. They tell the rest more precisely than
    noisier candidates can, unless the estimate has turned back.
    """
    if min(step, before) <= 0 or both <= before:
        return 0.0
    return float(ratio(np.sqrt(step), max(np.sqrt(before) - np.sqrt(step), 0)))


def unsettled_choice(path: Sequence[Estimate], best: int, share: float) -> int | None:
    """None if the `best` of `select` lies on a plateau.

    Otherwise no candidate is known to be right, and this is the one that lies nearest to all the others.
    """

    def distance(first: Estimate, second: Estimate) -> float:
        """Squared, without the part that is chance in thinned rows alone."""
        change = second - first
        return float(np.sum(ratio(change.size - (1 - share) * change.variance, path[0].variance)))

    path = path[: best + 2]
    distances = np.array([[distance(first, second) for second in path] for first in path])
    if best < len(path) - 1 and distances[best, -1] < PLATEAU**2 * distances[best].max():
        return None
    return int(np.argmin(distances.max(axis=1)))


def squared_bias(
    estimate: Estimate, robust: Estimate, level: float = STRICT, negligible: float = NEGLIGIBLE
) -> np.ndarray:
    """Each equation's squared distance from `robust`, less chance's part; zero unless it is significant."""
    change = robust - estimate
    matters = change.size > negligible**2 * estimate.size
    excess = (change.size - change.variance) * matters
    return excess if excess.max() > 0 and combined(change.norm_p_value()[matters]) < level else 0 * excess


def combined(p_values: np.ndarray) -> float:
    """That all hold, against one that fails by much (Bonferroni) or all by a little (Fisher)."""
    each = np.clip(p_values, 1e-300, 1)
    return float(min(each.min() * len(each), special.chdtrc(2 * len(each), -2 * np.log(each).sum())))

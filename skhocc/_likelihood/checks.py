"""Whether the innovations are what the model says: white, Gaussian noise."""

import numpy as np
from scipy import special

from skhocc._inference.estimate import ratio
from skhocc._inference.select import STRICT
from skhocc._inference.subsets import EXACT, SMOOTH_ERROR
from skhocc._likelihood.filtering import Pass

DISTANCES = 8
FAINT = 0.05  # of the measurement variance: the process noise in a step below which it does not drive a node


def is_exact(latest: Pass) -> bool:
    """Whether all that is left is the error of a solver: tiny, and either smooth or below the least noise."""
    (kicks, motion), innovations = _steps(latest), np.nan_to_num(latest.innovations)
    if not np.all(latest.guess.measurement_noise + kicks < EXACT**2 * motion):
        return False
    return bool(np.abs(memory(latest)).max() > SMOOTH_ERROR or np.mean(innovations**2, axis=0).min() < 0.25)


def is_driven(latest: Pass) -> bool:
    kicks, motion = _steps(latest)
    return bool(np.any(kicks > np.maximum(FAINT * latest.guess.measurement_noise, (EXACT / 3) ** 2 * motion)))


def memory(latest: Pass) -> np.ndarray:
    """The correlation of each node's successive innovations."""
    innovations = np.nan_to_num(latest.innovations)
    return ratio(np.sum(innovations[1:] * innovations[:-1], axis=0), np.sum(innovations**2, axis=0))


def _steps(latest: Pass) -> tuple[np.ndarray, np.ndarray]:
    """Each node's mean square from row to row: of the process noise, and of the path."""
    series = latest.guess.series
    motion = np.mean(np.diff(latest.smoothed.path[series.is_own, -len(series.nodes) :], axis=0) ** 2, axis=0)
    step = series.steps.sum() / np.count_nonzero(series.is_own)
    to_node = step**2 if series.velocities else 1
    return latest.guess.intensity * step * to_node, motion * to_node


def are_white(latest: Pass) -> bool:
    """Against correlation with any node at once or a row before, and with each one's own further past."""
    seen = ~np.isnan(latest.innovations)
    values, size = np.nan_to_num(latest.innovations), seen.shape[1]

    def scores(distance: int) -> np.ndarray:
        later, earlier = values[distance:], values[: len(values) - distance]
        return ratio(later.T @ earlier, np.sqrt(later.T**2 @ earlier**2))

    own = np.array([np.diag(scores(each)) for each in range(1, min(DISTANCES, len(values) // 4) + 1)])
    # Measurement noise that nodes share biases nothing, unless process noise can take its place.
    shared = scores(0)[np.triu_indices(size * is_driven(latest), 1)]
    tests = [shared, scores(1), own, own.sum(axis=0) / np.sqrt(max(len(own), 1))]
    p_values = [special.chdtrc(each.size, np.sum(each**2)) for each in tests if each.size]
    return bool(min(p_values) * len(p_values) > STRICT)

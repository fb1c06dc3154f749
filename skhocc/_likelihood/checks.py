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
    guess, innovations = latest.guess, np.nan_to_num(latest.innovations)
    motion = np.mean(np.diff(latest.smoothed.path[guess.series.is_own], axis=0) ** 2, axis=0)
    step = guess.series.steps.sum() / len(innovations)
    if not np.all(guess.measurement_noise + guess.intensity * step < EXACT**2 * motion):
        return False
    squares = np.sum(innovations**2, axis=0)
    memory = ratio(np.sum(innovations[1:] * innovations[:-1], axis=0), squares)
    return bool(np.abs(memory).max() > SMOOTH_ERROR or squares.min() < len(innovations) / 4)


def is_driven(latest: Pass) -> bool:
    guess = latest.guess
    step = guess.series.steps.sum() / np.count_nonzero(guess.series.is_own)
    return bool(np.any(guess.intensity * step > FAINT * guess.measurement_noise))


def are_white(latest: Pass) -> bool:
    """Against correlation with any node at once or a row before, and with each one's own further past."""
    seen = ~np.isnan(latest.innovations)
    values, size = np.nan_to_num(latest.innovations), seen.shape[1]

    def scores(distance: int) -> np.ndarray:
        later, earlier = values[distance:], values[: len(values) - distance]
        return ratio(later.T @ earlier, np.sqrt(later.T**2 @ earlier**2))

    own = np.array([np.diag(scores(each)) for each in range(1, min(DISTANCES, len(values) // 4) + 1)])
    tests = [scores(0)[np.triu_indices(size, 1)], scores(1), own, own.sum(axis=0) / np.sqrt(max(len(own), 1))]
    p_values = [special.chdtrc(each.size, np.sum(each**2)) for each in tests if each.size]
    return bool(min(p_values) * len(p_values) > STRICT)


def are_gaussian(latest: Pass) -> bool:
    """By their kurtosis, which outliers raise, and so does noise that depends on the state."""
    values = latest.rows[::2, -1]
    excess = ratio(np.mean(values**4), np.mean(values**2) ** 2) - 3
    return bool(excess < max(0.3, 4 * np.sqrt(24 / len(values))))

"""Series without the level that each stretch of their rows has. Rows lie along the last axis.

Subtracting a stretch's mean would mix its future into every row, and that passes for damping (Nickell).
So only earlier rows are subtracted.
"""

import numpy as np


def blind_to_levels(
    correlators: np.ndarray, weights: np.ndarray | None, stretches: np.ndarray, is_stationary: bool
) -> np.ndarray:
    """Correlators that know only their past, and yet sum to zero over each stretch.

    They are less their own past mean, and act as if the equation were less its future mean (Hayakawa). If the
    state `is_stationary`, the first is enough on average, and far more precise in short runs.
    """
    weights = np.broadcast_to(1.0 if weights is None else weights, stretches.shape)
    firsts = _firsts(stretches)
    news = _less_past(correlators, weights, firsts)[0]
    if is_stationary:
        return news
    left = weights + _later(weights, stretches)
    shares = news * (weights / np.maximum(left, 1e-300))
    return news - shares - _earlier(shares, firsts)


def without_levels(residuals: np.ndarray, is_step: np.ndarray, stretches: np.ndarray) -> np.ndarray:
    """Helmert's contrasts, which are white if the residuals are, and have the same sum of squares."""
    weights = is_step.astype(float)
    news, earlier = _less_past(residuals, weights, _firsts(stretches))
    count = earlier + weights + _later(weights, stretches)
    return news * np.sqrt(earlier / (earlier + 1) * count / np.maximum(count - 1, 1))


def _less_past(values: np.ndarray, weights: np.ndarray, firsts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Zero where there is no past; and the weight of that past."""
    earlier = _earlier(weights, firsts)
    has_past = earlier > 1e-9
    means = _earlier(values * weights, firsts) / np.where(has_past, earlier, 1)
    return (values - means) * has_past, earlier * has_past


def _firsts(stretches: np.ndarray) -> np.ndarray:
    """For each row, the position at which its stretch starts."""
    return np.maximum.accumulate(np.arange(stretches.shape[1]) * (np.diff(stretches, prepend=0) != 0), axis=1)


def _earlier(values: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """The sum over the earlier rows of the same stretch."""
    sums = np.cumsum(values, axis=-1)
    sums -= values
    if firsts.any():
        flat = firsts + firsts.shape[1] * np.arange(len(firsts))[:, None]
        sums -= np.take(sums.reshape(*sums.shape[:-2], -1), flat, axis=-1)
    return sums


def _later(weights: np.ndarray, stretches: np.ndarray) -> np.ndarray:
    return _earlier(weights[:, ::-1], _firsts(stretches[:, ::-1]))[:, ::-1]

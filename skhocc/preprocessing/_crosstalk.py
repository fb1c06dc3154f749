"""Leaks between channels. One modulates a channel's amplitude with the difference of the two phases."""

import numpy as np

from skhocc._edges import discoveries
from skhocc._inference.estimate import Estimate

BLOCKS = 24
ROWS_PER_CHANNEL = 20
EVIDENT, SUSPECT = 0.01, 0.1  # the false discovery rate of any leak, and then the level of each
COHERENT = 0.8  # two channels that are more so keep step, and no leak can be told from that
UNSTEADY = 0.45  # an amplitude's spread over its mean; that of filtered noise is 0.52
LARGEST = 0.7  # of a channel's own size
STEPS = 8
REFERENCE_STEPS = 40
BALANCED = 1e-3  # of the channels' spread: the most that an average reference leaves of their sum


def leak_p_values(signals: np.ndarray, own: int) -> np.ndarray:
    """That the amplitude of one of the analytic `signals`, `(n_rows, n_channels)`, ignores each other one."""
    p_values = np.full(signals.shape[1], np.nan)
    if len(signals) < ROWS_PER_CHANNEL * max(signals.shape[1], BLOCKS):
        return p_values
    channel, sizes = signals[:, own], np.linalg.norm(signals, axis=0)
    others = np.flatnonzero(np.abs(channel.conj() @ signals) < COHERENT * sizes * sizes[own])
    parts = _along(channel, signals[:, others])
    terms = np.column_stack([parts, np.ones(len(parts))])
    inverse = np.linalg.pinv(terms.T @ terms, hermitian=True)
    coef = inverse @ (np.abs(channel) @ terms)
    scores = terms * (np.abs(channel) - terms @ coef)[:, None]
    influence = np.add.reduceat(scores, np.arange(BLOCKS) * len(terms) // BLOCKS) @ inverse
    p_values[others] = Estimate(coef, influence, influence[:0], BLOCKS - 1).p_value()[:-1]
    return p_values


def suspects(p_values: np.ndarray) -> np.ndarray:
    """Leaks seldom come alone, so once any is evident the doubtful ones count, too."""
    return (p_values < SUSPECT) & discoveries(p_values, EVIDENT).any()


def leaks_into(signals: np.ndarray, own: int, is_suspect: np.ndarray) -> np.ndarray:
    """The multiples of the suspects without which its amplitude is steadiest; none, unless it is steady."""
    leaks, columns = np.zeros(signals.shape[1]), np.append(own, np.flatnonzero(is_suspect))
    signals, weights = signals[:, columns], np.eye(len(columns))[0]
    for _ in range(STEPS):
        weights = np.linalg.lstsq(_along(signals @ weights, signals), np.ones(len(signals)))[0]
    amplitude, shares = np.abs(signals @ weights), np.abs(weights) * np.linalg.norm(signals, axis=0)
    if amplitude.std() < UNSTEADY * amplitude.mean() and shares[1:].max() < LARGEST * shares[0]:
        leaks[columns[1:]] = -weights[1:] / weights[0]
    return leaks


def has_average_reference(values: np.ndarray) -> bool:
    """Whether three or more channels sum to a constant."""
    rows = values[~np.isnan(values).any(axis=1)]
    return (
        values.shape[1] > 2 and len(rows) > 2 and rows.sum(axis=1).std() < BALANCED * rows.std(axis=0).min()
    )


def reference(signals: np.ndarray) -> np.ndarray:
    """What an average reference took from each row of the analytic `signals`; zero where any is NaN.

    No multiples of the channels hold it. It is the mean of the oscillations at their usual amplitudes.
    """
    is_known, result = ~np.isnan(signals).any(axis=1), np.zeros(len(signals))
    signals, mean = signals[is_known], np.zeros((np.count_nonzero(is_known), 1), complex)
    for _ in range(REFERENCE_STEPS if is_known.any() else 0):
        amplitudes = np.abs(restored := signals + mean) + 1e-300
        mean = np.mean(restored * (amplitudes.mean(axis=0) / amplitudes), axis=1, keepdims=True)
    result[is_known] = mean.real[:, 0]
    return result


def _along(channel: np.ndarray, signals: np.ndarray) -> np.ndarray:
    """The part of each signal that is in phase with the channel."""
    return (signals * (channel.conj() / (np.abs(channel) + 1e-300))[:, None]).real

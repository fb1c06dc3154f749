"""Pairs whose phases keep step, so that the data shows only a part of their coupling functions."""

import math

import numpy as np

from skhocc._runs import Runs

SAMPLE_ROWS = 4096
ARCS = 32
RAREST = 0.005  # the share of the rows below which a quarter of the circle counts as unvisited
LOOSEST = 0.25  # an angle that avoids a quarter of the circle, and is even elsewhere, has a coherence of 0.3


def coherences(runs: Runs) -> np.ndarray:
    """The size of the mean of `exp(i (a - b))`, for each pair."""
    waves = np.exp(1j * runs.values[runs.spread_rows(SAMPLE_ROWS)])
    return np.abs(waves.T @ waves.conj()) / len(waves)


def locked_pairs(runs: Runs, order: int) -> np.ndarray:
    """A symmetric mask of the pairs for which some `m a - n b`, up to `order`, avoids part of the circle."""
    phases = runs.values[runs.spread_rows(SAMPLE_ROWS)].T
    waves = {multiple: np.exp(1j * multiple * phases) for multiple in range(-order, order + 1)}
    locked = np.zeros((len(phases), len(phases)), bool)
    for m in range(1, order + 1):
        for n in (*range(-m, 0), *range(1, m + 1)):
            coherence = np.abs(waves[m] @ waves[-n].T) / phases.shape[1]
            np.fill_diagonal(coherence, 0)
            for a, b in np.argwhere(coherence > LOOSEST):
                locked[a, b] = locked[a, b] or _avoids_a_quarter(m * phases[a] - n * phases[b])
    return locked | locked.T


def _avoids_a_quarter(angles: np.ndarray) -> bool:
    visits = np.bincount(np.floor(angles * (ARCS / math.tau)).astype(np.intp) % ARCS, minlength=ARCS)
    quarters = np.convolve(np.tile(visits, 2), np.ones(ARCS // 4), "valid")
    return bool(quarters.min() < RAREST * len(angles))

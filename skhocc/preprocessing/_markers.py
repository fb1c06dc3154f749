"""The phase of an oscillation that shows one marked event in each cycle, such as a heartbeat."""

import math

import numpy as np

PROMINENCE_WINDOW = 20_001  # samples; without a limit, the search takes quadratic time
THRESHOLDS = np.geomspace(1, 1e-3, 60)
FEWEST_PEAKS = 4
CHANCE = 0.35  # the peaks of noise are at least this irregular
NEIGHBOURS = 21
# Bounds on how far a cycle's length may be from those nearby; a missed or false event gives a factor of 2.
ODD_CYCLE = np.log([1.3, 1.75])


def is_spiky(signal: np.ndarray) -> bool:
    """Whether a signal rests for most of each cycle, so that its analytic signal does not circle zero."""
    low, lower, upper, high = np.quantile(signal, [0.005, 0.25, 0.75, 0.995])
    return bool(high - low > 6 * (upper - lower) or upper == lower)


def marker_phase(signal: np.ndarray) -> np.ndarray:
    """Grows by 2 pi from each peak to the next; NaN outside them, and where one seems missed or false."""
    from scipy import ndimage

    times, samples = find_markers(signal), np.arange(len(signal))
    if len(times) < FEWEST_PEAKS:
        return np.full(len(signal), np.nan)
    relative = np.diff(times) / ndimage.median_filter(np.diff(times), NEIGHBOURS, mode="mirror")
    deviation = np.abs(np.log(relative))
    # A false event splits a cycle in two, and the longer part may look normal.
    is_doubtful = ndimage.binary_dilation(deviation > np.clip(8 * np.median(deviation), *ODD_CYCLE))
    cycles = np.rint(np.append(0, np.cumsum(np.where(is_doubtful, relative, 1))))
    phase = np.interp(samples, times, math.tau * cycles, left=np.nan, right=np.nan)
    phase[np.pad(is_doubtful, 1)[np.searchsorted(times, samples)]] = np.nan
    return phase


def find_markers(signal: np.ndarray) -> np.ndarray:
    """The times of the peaks, between samples, above the prominence that spaces them most regularly."""
    from scipy.signal import find_peaks

    low, middle, high = np.quantile(signal, [0.005, 0.5, 0.995])
    if is_spiky(signal) and middle - low > 1.5 * (high - middle):
        signal = -signal  # the spikes point down
    peaks, shapes = find_peaks(signal, prominence=0, wlen=PROMINENCE_WINDOW)
    if len(peaks) < FEWEST_PEAKS:
        return peaks.astype(float)
    prominence = shapes["prominences"]
    peaks = min((peaks[prominence >= level] for level in THRESHOLDS * prominence.max()), key=_irregularity)
    if _irregularity(peaks, margin=0) > CHANCE:
        return np.empty(0)
    rise, fall = signal[peaks] - signal[peaks - 1], signal[peaks] - signal[peaks + 1]
    # The top of the parabola through three samples.
    return peaks + np.divide(rise - fall, 2 * (rise + fall), out=np.zeros(len(peaks)), where=rise + fall > 0)


def _irregularity(peaks: np.ndarray, margin: float = 1) -> float:
    """The mean change from one interval to the next, plus a margin for a few being regular by chance."""
    if len(peaks) < FEWEST_PEAKS:
        return np.inf
    changes = np.abs(np.diff(np.log(np.diff(peaks))))
    return float(changes.mean() + margin / np.sqrt(len(changes)))

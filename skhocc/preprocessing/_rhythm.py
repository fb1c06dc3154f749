"""The rhythm of a signal, and the band that it is followed in. Frequencies are in cycles per sample."""

import math

import numpy as np
from scipy import special

from skhocc.preprocessing._analytic import Band, backward_share, hilbert_phase

WIDTHS = (1.8, 1.5, 1.3, 1.15)  # the factors by which a band reaches beyond the rhythm
STEADY = 0.005  # the share of backward motion that is worth a narrower band
SEGMENTS = 4  # of the signal, that Welch's method overlaps
FEWEST_CYCLES = 6
PEAK = 1.12  # the factor on each side of a frequency that counts as its peak
CHANCE = 1e-4  # that noise has a peak as high at one frequency
UNDERTONE = 0.15  # of a peak's power: one at a half or a third of its frequency is then the rhythm
HIGHEST = 0.49


def spectrum(signal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from scipy.signal import welch

    frequencies, power = welch(signal, nperseg=max(len(signal) // SEGMENTS, 2), detrend="linear")
    return frequencies[1:], power[1:]


def rhythm(signal: np.ndarray) -> tuple[float, bool]:
    """That of the peak with the most power above the background, and whether any is beyond chance."""
    frequencies, power = spectrum(signal)
    if len(power) < 4:
        return 0.25, False
    lowest = min(FEWEST_CYCLES / len(signal), 0.2)
    grid = np.geomspace(lowest, 0.4, 2 + int(40 * math.log(0.4 / lowest)))
    starts, stops = np.searchsorted(frequencies, [grid / PEAK, grid * PEAK])
    starts, stops = np.maximum(np.minimum(starts, np.searchsorted(frequencies, grid) - 1), 0), stops + 1
    stops, sums = np.minimum(stops, len(power)), np.append(0, np.cumsum(power))
    counts = stops - starts
    means = (sums[stops] - sums[starts]) / counts
    # On a slope, the two flanks' geometric mean is what a power law has between them.
    flanks = (np.interp(grid * factor, grid, np.log(means + 1e-300)) for factor in (1 / 1.7, 1.7))
    background = np.exp(sum(flanks) / 2)
    is_clear = special.fdtrc(7 * counts, 14 * counts, means / background / 1.2) < CHANCE
    excess = (means - background) * counts
    best = int(np.argmax(np.where(is_clear, excess, -np.inf) if is_clear.any() else means * grid))
    for divisor in 3, 2:
        at = int(np.abs(np.log(grid * divisor / grid[best])).argmin())
        if grid[best] > divisor * lowest and is_clear[at] and excess[at] > UNDERTONE * excess[best]:
            best = at
            break
    peak = slice(starts[best], stops[best])
    return float(np.average(frequencies[peak], weights=power[peak] + 1e-300)), bool(is_clear.any())


def find_band(signal: np.ndarray) -> tuple[Band, bool]:
    """The widest in which the phase hardly runs backwards, and whether it holds a clear rhythm.

    Where the signal's own phase is clean, the band takes in all the rates that its cycles have.
    """
    frequency, is_clear = rhythm(signal)
    slowest = fastest = frequency
    phase = hilbert_phase(signal, None)
    if backward_share(phase) < STEADY:
        turns = np.fmax.accumulate(phase) // math.tau
        lengths = np.diff(np.flatnonzero(turns[1:] > turns[:-1]))
        rates = 1 / np.quantile(lengths, [0.95, 0.05]) if len(lengths) >= FEWEST_CYCLES else np.zeros(2)
        if rates.any() and (not is_clear or rates[0] / PEAK < frequency < rates[1] * PEAK):  # no overtone's
            (slowest, fastest), is_clear = rates, True
    for width in WIDTHS:
        band = float(slowest / width), min(float(fastest * width), HIGHEST)
        if backward_share(hilbert_phase(signal, band)) < STEADY:
            break
    return band, is_clear

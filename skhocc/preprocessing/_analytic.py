"""The phase of a smooth oscillation, from its analytic signal. Frequencies are in cycles per sample."""

import math

import numpy as np
from scipy import fft

Band = tuple[float, float]

BUTTERWORTH_ORDER = 2
END_CYCLES = 1.5
FAINT = 0.2  # of the median amplitude
DENSITY_BINS = 2048
MOST_HARMONICS = 48


def hilbert_phase(signal: np.ndarray, band: Band | None) -> np.ndarray:
    """The unwrapped angle of the analytic signal, NaN at the distorted ends and where it fades out."""
    rough = np.unwrap(np.angle(analytic_signal(signal, band)))
    period = math.tau * (len(signal) - 1) / max(rough[-1] - rough[0], 1.0)
    # A filter takes about the inverse of its bandwidth to settle.
    end = math.ceil(max(END_CYCLES * period, 0 if band is None else 1 / (band[1] - band[0])))
    phase = np.full(len(signal), np.nan)
    if len(signal) - 2 * end >= period:
        inner = analytic_signal(signal, band, taper=round(period))[end:-end]
        # Near zero the angle whirls at random. If it comes near in every cycle, that is the waveform.
        is_faint = np.abs(inner) < FAINT * np.median(np.abs(inner))
        is_rare = np.count_nonzero(is_faint[1:] & ~is_faint[:-1]) < 0.25 * len(inner) / period
        phase[end:-end] = np.where(is_faint & is_rare, np.nan, np.unwrap(np.angle(inner)))
    return phase


def analytic_signal(signal: np.ndarray, band: Band | None, taper: int = 0) -> np.ndarray:
    """The signal less its trend, band-passed without delay, plus i times its Hilbert transform.

    Fading it in and out over `taper` samples keeps the error of its abrupt ends from reaching far inside.
    """
    position = np.linspace(-1, 1, len(signal))
    # A window keeps the unfinished cycles at the ends from passing for a level or a trend.
    weights = 1.001 - position**2
    signal = signal - np.average(signal, weights=weights)
    signal -= position * ((weights * position) @ signal / max((weights * position) @ position, 1e-300))
    if taper:
        fade = np.sin(np.linspace(0, np.pi / 2, taper)) ** 2
        signal[:taper] *= fade
        signal[-taper:] *= fade[::-1]
    size = fft.next_fast_len(len(signal) + len(signal) // 4, real=True)
    spectrum = fft.rfft(signal, size)
    spectrum[0] = 0
    spectrum[1 : (size + 1) // 2] *= 2
    if band is not None:
        frequency = np.arange(1, len(spectrum)) / size
        detuning = (frequency - band[0] * band[1] / frequency) / (band[1] - band[0])
        spectrum[1:] /= 1 + detuning ** (2 * BUTTERWORTH_ORDER)  # the gain of a pass each way
    return fft.ifft(spectrum, size)[: len(signal)]


def backward_share(phase: np.ndarray) -> float:
    """How far an angle runs backwards, from one twelfth of a cycle to the next, for each turn forwards."""
    phase = phase[~np.isnan(phase)]
    if len(phase) < 2:
        return 0.0
    advance = max(phase[-1] - phase[0], math.tau)
    steps = np.diff(phase[:: max(1, int(len(phase) * math.tau / advance / 12))])
    return float(-steps[steps < 0].sum() / advance)


def uniform_phase(protophase: np.ndarray) -> np.ndarray:
    """The function of a protophase that grows evenly on average: its distribution function, times 2 pi.

    The density is a Fourier series over the whole cycles, cut where its terms are lost in their noise.
    """
    known = protophase[~np.isnan(protophase)]
    n_cycles = int((known[-1] - known[0]) / math.tau) if len(known) else 0
    if n_cycles < 1:
        return protophase
    known = known[: np.argmax(known - known[0] >= n_cycles * math.tau)]
    bins = np.rint(known * (DENSITY_BINS / math.tau)).astype(np.intp) % DENSITY_BINS
    series = fft.rfft(np.bincount(bins, minlength=DENSITY_BINS) / len(known))
    # Harmonics past the Nyquist frequency would fit the sampling grid.
    series = series[: 1 + min(MOST_HARMONICS, len(known) // (2 * n_cycles))]
    gain = np.cumsum(np.abs(series) ** 2 - 2 / len(known))
    density = np.maximum(fft.irfft(series[: np.argmax(gain) + 1], DENSITY_BINS), 0)
    distribution = np.append(0, np.cumsum(density + np.roll(density, -1)))
    turns, angle = np.divmod(protophase, math.tau)
    grid = np.linspace(0, math.tau, DENSITY_BINS + 1)
    return math.tau * (turns + np.interp(angle, grid, distribution / distribution[-1]))

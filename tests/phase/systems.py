"""Oscillators with known links, simulated without skhocc."""

import numpy as np
import pandas as pd

from skhocc.preprocessing import PhaseExtractor

FREQUENCIES = (1.0, 1.17, 0.83, 1.37)  # cycles per unit of time
SETTINGS = ("defaults", "band-pass", "no band", "markers")


def framed(values, dt):
    names = list("abcdefghijklmnopqrstuvwxyz")[: values.shape[1]] if values.shape[1] <= 26 else None
    return pd.DataFrame(values, pd.Index(np.arange(len(values)) * dt, name="time"), names)


def driven(frequencies, n_rows, pull=None, *, dt=0.02, noise=0.15, seed=0):
    """Unwrapped phases of free oscillators, except that `pull(b, a)` adds to the velocity of the first."""
    rng = np.random.default_rng(seed)
    kicks = noise * np.sqrt(dt) * rng.standard_normal((n_rows, len(frequencies)))
    steps = 2 * np.pi * np.array(frequencies) * dt + kicks
    phases = rng.uniform(0, 2 * np.pi, len(frequencies)) + np.cumsum(steps, axis=0)
    if pull is not None:
        source, phase, path = phases[:, 1].tolist(), float(phases[0, 0]), []
        for now, later, step in zip(source, source[1:], steps[1:, 0].tolist(), strict=False):
            slope = pull(now, phase)
            phase += step + dt / 2 * (slope + pull(later, phase + step + dt * slope))
            path.append(phase)
        phases[1:, 0] = path
    return framed(phases, dt)


def sine(strength):
    return lambda source, target: strength * np.sin(source - target)


def distorted(phases, seed=0):
    """Waveforms with two overtones, and a little measurement noise."""
    rng = np.random.default_rng(seed)
    second, third = rng.uniform(0, 2 * np.pi, (2, phases.shape[1]))
    waves = np.cos(phases) + 0.3 * np.cos(2 * phases + second) + 0.1 * np.cos(3 * phases + third)
    return waves + 0.02 * rng.standard_normal(phases.shape)


def spikes(phases, seed=0):
    return np.exp(8 * (np.cos(phases) - 1)) + 0.02 * np.random.default_rng(seed).standard_normal(phases.shape)


def extracted(phases, setting, frequencies=FREQUENCIES, seed=0):
    """The phases as `PhaseExtractor` finds them again in signals, under one of `SETTINGS`."""
    if setting == "markers":
        return PhaseExtractor("peaks").fit_transform(spikes(phases, seed))
    if setting == "defaults":
        return PhaseExtractor().fit_transform(distorted(phases, seed))
    bands = {column: (0.6 * each, 1.4 * each) for column, each in enumerate(frequencies)}
    extractor = PhaseExtractor("hilbert", band=bands if setting == "band-pass" else None, crosstalk=None)
    return extractor.fit_transform(distorted(phases, seed))

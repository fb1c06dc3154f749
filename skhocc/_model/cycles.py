"""Cycles that no term explains: their periods, and their amplitudes in the terms and the residuals."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import fft, ndimage, special

from skhocc._inference import ratio
from skhocc._model.equation import Baseline, DriftEquation
from skhocc._model.residuals import Residuals
from skhocc._model.step import Step
from skhocc._moments import Blocks, sweep
from skhocc._runs import Runs
from skhocc._runs.cycles import Cycles

LONGEST_STRETCH = 1 << 17  # rows, over which a cycle keeps its amplitude and phase
MOST_CELLS = 1 << 22
FEWEST_TURNS = 4  # a slower cycle is a trend
MOST_CYCLES = 6
NEIGHBOURS = 32  # frequencies, whose median power is the background
FALSE_LINE = 1e-4
PADDING = 64  # frequencies that are tried from one bin to the next
PIECES = 64  # of a series, in each of which those have the same phase


def with_cycles(runs: Runs, equation: DriftEquation, residuals: Residuals | None) -> Runs:
    """The amplitudes come from least squares. Without `residuals`, theirs are left out."""
    if not (periods := equation.baseline.periods) or len(runs.starts) == 0:
        return runs
    design = (equation.correlators or equation.terms).design
    bounds, n_terms = _stretches(runs), design.program.n_outputs
    reader = replace(residuals, baseline=Baseline()) if residuals else Residuals(None, Step(), (), runs.dt, 0)
    reader = replace(reader, reads=(design,))
    amplitudes = np.zeros((len(bounds) - 1, 2 * len(periods), n_terms + len(reader)))
    begins, ends = runs.times(bounds[:-1]), runs.times(bounds[1:] - 1)
    cycles = Cycles(
        periods, runs.times, (begins.min(), ends.max()), bounds[:-1], *np.split(amplitudes, [n_terms], 2)
    )
    shortest = np.tile(np.nan_to_num(periods, posinf=0), 2) * (FEWEST_TURNS - 1)
    for stretch in np.flatnonzero(ends - begins > shortest.min()).tolist():
        is_seen = ends[stretch] - begins[stretch] > shortest
        block = Blocks(bounds[[stretch]], bounds[stretch + 1] - bounds[stretch])
        size = 1 + is_seen.sum()
        sums = np.zeros((size, size + amplitudes.shape[2]))
        for _, window in sweep(runs, reader, block):
            waves = np.vstack([np.ones(window.length), cycles.waves(window.at(window.rows)[0])[is_seen]])
            series = [
                window.at(each)[:, 0]
                for each in (design.program(window.values), *([reader(window)] if residuals else []))
            ]
            weighted = waves if window.weights is None else waves * window.weights
            sums += weighted @ np.vstack([waves, *series]).T
        amplitudes[stretch, is_seen] = np.linalg.lstsq(sums[:, :size], sums[:, size:], rcond=1e-10)[0][1:]
    return replace(runs, cycles=cycles)


def find_periods(runs: Runs, residuals: Residuals) -> tuple[float, ...]:
    """Of the lines in the spectrum of the residuals, on the longest stretch."""
    bounds = _stretches(runs)
    start, stop = bounds[np.argmax(np.diff(bounds)) :][:2]
    n_rows = min(stop - start, MOST_CELLS // len(residuals))
    origin, end = runs.times(np.array([start, start + n_rows - 1]))
    size = PIECES * fft.prev_fast_len(max(round((end - origin) / runs.dt) // PIECES, 1), real=True)
    if not 8 * NEIGHBOURS <= size < 4 * n_rows:
        return ()
    series = np.zeros((len(residuals), size + 1))
    for _, window in sweep(runs, residuals, Blocks(np.array([start]), n_rows)):
        places = np.rint((runs.times(window.at(window.rows)[0]) - origin) / runs.dt).astype(np.intp)
        series[:, np.minimum(places, size)] = residuals.weighted(window)[:, 0]
    pieces, found = series[:, :-1].reshape(len(series), PIECES, -1), list[float]()
    while len(found) < MOST_CYCLES and (line := strongest_line(pieces.reshape(len(series), -1))) is not None:
        turns = _without_line(pieces, *line)
        if any(abs(each - turns) < 2 for each in found):
            break  # what is left of a line that is not sharp
        found.append(turns)
    return tuple(float(size * runs.dt / each) for each in found)


def _without_line(pieces: np.ndarray, turns: int, weights: np.ndarray) -> float:
    """Place a line between the bins, where the weighted power is greatest, and subtract it."""
    size, offsets = pieces[0].size, np.linspace(-1, 1, 2 * PADDING + 1)
    inner, outer = (
        2j * np.pi * np.arange(0, *each) / size for each in ([pieces.shape[2]], [size, pieces.shape[2]])
    )

    def sums(frequency: float, shifts: np.ndarray) -> np.ndarray:
        wave = np.exp(-frequency * inner)
        return (pieces @ wave.real + 1j * (pieces @ wave.imag)) @ np.exp(-np.outer(outer, frequency + shifts))

    exact = turns + offsets[np.argmax(weights @ np.abs(sums(turns, offsets)) ** 2)]
    for series, amplitude in zip(pieces, 2 * sums(exact, np.zeros(1))[:, 0] / size, strict=True):
        series -= np.outer(amplitude * np.exp(exact * outer), np.exp(exact * inner)).real
    return float(exact)


def strongest_line(series: np.ndarray) -> tuple[int, np.ndarray] | None:
    """Its turns over the series, and a weight for each one's power; None if no line is beyond chance."""
    power = np.array([np.abs(fft.rfft(each)[1:]) ** 2 for each in series])
    if power.shape[1] < 2 * NEIGHBOURS:
        return None
    bands = power[:, : power.shape[1] // NEIGHBOURS * NEIGHBOURS].reshape(len(power), -1, NEIGHBOURS)
    medians = ndimage.maximum_filter1d(np.partition(bands, NEIGHBOURS // 2)[..., NEIGHBOURS // 2], 3)
    background = np.repeat(medians / np.log(2), NEIGHBOURS, axis=1)
    excess = ratio(bands.reshape(len(power), -1), background)
    excess[:, : FEWEST_TURNS - 1] = 0
    # One series may hold it strongly, or all a little. An uncertain background costs a quarter.
    chance = FALSE_LINE / excess.shape[1]
    scores = np.maximum(
        excess.max(axis=0) / -np.log(chance / len(power)),
        excess.sum(axis=0) / special.gammainccinv(len(power), chance),
    )
    at = int(np.argmax(scores))
    return (at + 1, ratio(np.minimum(excess[:, at], 10), background[:, at])) if scores[at] > 1.25 else None


def _stretches(runs: Runs) -> np.ndarray:
    """The bounds of the trajectories, with long ones divided."""
    restarts = runs.breaks[runs.times(runs.breaks) <= runs.times(runs.breaks - 1)]
    bounds = np.unique(np.concatenate([[0, len(runs.values)], runs.seams, restarts]))
    parts = [
        np.linspace(*pair, -((pair[0] - pair[1]) // LONGEST_STRETCH) + 1)[1:] for pair in pairwise(bounds)
    ]
    return np.concatenate([[0], *parts]).astype(np.intp)

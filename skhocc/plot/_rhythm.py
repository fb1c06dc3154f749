"""What a `PhaseExtractor` has chosen for a column."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from sklearn.pipeline import Pipeline

from skhocc._runs import read_runs, read_table
from skhocc._warnings import quiet
from skhocc._wrappers import unwrapped
from skhocc.plot._common import ACCENT, DATA, FIT, fitted, plain, position
from skhocc.preprocessing import PhaseExtractor
from skhocc.preprocessing._channels import Channels
from skhocc.preprocessing._rhythm import spectrum

CYCLES = 12


def rhythm(model: Any, X: Any, column: Any = 0, *, ax: Sequence[Axes] | None = None) -> Sequence[Axes]:
    """Draw a column's spectrum with its rhythm and band; and a few cycles of it, with their phase.

    Parameters
    ----------
    model : fitted PhaseExtractor, or a Pipeline that starts with one
    X : DataFrame, array or list
        The raw signals.
    column : str or int, default=0
    ax : pair of Axes, optional
    """
    model = fitted(whole[0] if isinstance(whole := unwrapped(model), Pipeline) else model, PhaseExtractor)
    runs = read_runs(read_table(X, fitted=model), dt=model.dt)
    at = position(column, runs.names, "column")
    name, band, frequency = plain(runs.names[at]), model.band_[runs.names[at]], model.frequencies_[at]
    left, right = plt.subplots(1, 2, figsize=(11, 3.6), layout="constrained")[1] if ax is None else ax

    frequencies, power = spectrum(Channels.of(runs).probe(at))
    left.loglog(frequencies / runs.dt, power * runs.dt, color=DATA, linewidth=0.7)
    left.axvline(frequency, color=ACCENT, linestyle="--", linewidth=1, label=f"rhythm, {frequency:.3g}")
    if band:
        left.axvspan(*band, color=FIT, alpha=0.15, linewidth=0, label=f"band, {band[0]:.3g} to {band[1]:.3g}")
    left.set(
        xlabel=plain(f"cycles per {runs.unit}"),
        ylabel=f"power of {name}",
        ylim=(max(power.min(), 1e-9 * power.max()) * runs.dt, None),
    )
    left.legend(loc="lower left")

    with quiet():
        phase = read_table(model.transform(X)).values[:, at]
    phase = phase if runs.rows is None else phase[runs.rows]
    first = int(np.argmax(~np.isnan(phase)))
    rows = np.arange(
        first, min(first + int(np.nan_to_num(CYCLES / frequency / runs.dt, nan=1000)), len(phase))
    )
    times, angles = runs.times(rows), phase[rows] % (2 * np.pi)
    right.plot(times, runs.values[rows, at], color=DATA, linewidth=0.8)
    right.set(xlabel=plain(f"time from the first row ({runs.unit})"), ylabel=name)
    twin = right.twinx()
    twin.plot(
        times,
        np.where(np.diff(angles, append=np.inf) < -np.pi, np.nan, angles),
        color=FIT,
        linewidth=1,
        alpha=0.7,
    )
    twin.set_yticks([0, np.pi, 2 * np.pi], ["0", "π", "2π"])
    twin.set_ylabel(f"phase, by {model.methods_[at]}", color=FIT)
    return left, right

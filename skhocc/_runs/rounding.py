"""Even time stamps that were saved with few digits, so that their rounding grows with their size."""

import numpy as np

MOST_DIGITS = 8
PROBES = 256
SHAKEN = 0.05  # the share of the coarsest steps that rounding must have moved


def significant_digits(stamps: np.ndarray) -> int | None:
    probe = stamps[np.linspace(0, len(stamps) - 1, PROBES).astype(np.intp)]
    for digits in range(2, MOST_DIGITS + 1):
        places = probe / last_place(probe, digits)
        if np.all(np.abs(places - np.rint(places)) < 1e-6) or (
            stamps.dtype == np.float32 and digits == MOST_DIGITS
        ):
            return digits
    return None


def last_place(stamps: np.ndarray, digits: int) -> np.ndarray:
    """Of each stamp, in decimals or in its own type."""
    sizes = np.maximum(np.abs(stamps), np.finfo(np.float32).tiny)
    return np.maximum(10.0 ** (np.floor(np.log10(sizes.astype(float))) + 1 - digits), np.spacing(sizes))


def are_single(stamps: np.ndarray, digits: int, step: float) -> np.ndarray:
    """Which steps are `step`, but for rounding."""
    places = last_place(stamps, digits)
    slack = np.maximum((places[1:] + places[:-1]) / 2, step / 4)
    return np.abs(np.diff(stamps.astype(float)) - step) < slack + step / 50


def even_step(stamps: np.ndarray, digits: int, seams: np.ndarray) -> tuple[float, np.ndarray] | None:
    """The step and the breaks, if the stamps between those lie on straight lines, but for rounding."""
    places, times = last_place(stamps, digits), stamps.astype(float)
    steps = np.diff(times)
    is_inner = ~np.isin(np.arange(1, len(times)), seams) & (steps >= 0)
    # Only stamps that are finer than the step can show it to be one. Those of a panel also repeat.
    is_fine = is_inner & (places[1:] <= steps / 2)
    has_fine = np.count_nonzero(is_fine) >= 8 and places[1:][is_fine].min() < places.max()
    is_near = is_inner & (steps <= places[1:] * 1.01)
    if not (has_fine or (np.any(is_inner & (steps == 0)) and np.mean(steps[is_inner] == 0) < 0.45)):
        return None
    step = float(np.median(steps[is_fine]) if has_fine else np.mean(steps[is_near]))
    for _ in range(2):
        is_single = is_inner & are_single(stamps, digits, step)
        if not (step := float(steps[is_single].sum() / max(np.count_nonzero(is_single), 1))):
            return None
    is_coarse = is_single & (places[1:] > step / 50)
    if (
        is_single.mean() < 0.9
        or np.sum(is_coarse & (np.abs(steps - step) > step / 50)) <= SHAKEN * is_coarse.sum()
    ):
        return None
    firsts = np.append(0, np.flatnonzero(~is_single) + 1)
    lengths, offsets = np.diff(firsts, append=len(times)), times - step * np.arange(len(times))
    offsets -= np.repeat(np.add.reduceat(offsets, firsts) / lengths, lengths)
    slack = np.repeat(np.maximum.reduceat(places, firsts) + places.max() * lengths / len(times), lengths)
    return (step, firsts[1:]) if np.all(np.abs(offsets) <= 1.1 * slack + step / 50) else None

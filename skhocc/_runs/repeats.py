"""Values that an instrument or a logger has made up: codes, its limits, and copies of the last reading."""

import numpy as np

from skhocc._runs.cells import Mark
from skhocc._runs.spikes import step_memory

MISSING_CODES = (-99.0, -99.9, -99.99, -999.0, -999.9, -999.99, -9999.0, -9999.9, -99999.0, 9999.0, 99999.0)
FEWEST_MOVES = 20
FEWEST_VISITS = 3
DISCRETE = 0.5  # the share of a column's moves that are of one size: its values are then levels or counts
RARE_TIES = 0.005  # of the steps: fewer do no harm, unless they come together


def is_code(values: np.ndarray) -> np.ndarray:
    return np.any(np.abs(np.divide.outer(values, MISSING_CODES) - 1) < 1e-7, axis=-1)


def find_codes(values: np.ndarray) -> np.ndarray:
    """Those that stand for missing data, and lie further from the others than these do from each other."""
    found = np.zeros(len(values), bool)
    for sign, extreme in (1, np.fmin), (-1, np.fmax):
        rest = values
        while len(rest) and is_code(code := extreme.reduce(rest)):
            others = np.unique(sign * (rest := rest[sign * rest > sign * code]))
            spread = others[min(len(others) // 10 + 1, len(others) - 1)] - others[0] if len(others) else 0
            if len(others) and (len(others) == 1 or others[0] - sign * code < 2 * spread):
                break
            found |= values == code
    return found


def find_repeats(values: np.ndarray, runs: np.ndarray, is_continuous: bool) -> tuple[np.ndarray, np.ndarray]:
    """Those at a limit of the instrument, and those that merely repeat the one before."""
    steps, is_step = np.diff(values), np.diff(runs) == 0
    is_clipped, is_stuck = np.zeros((2, len(values)), bool)
    if not (is_tie := is_step & (steps == 0)).any():
        return is_clipped, is_stuck
    sizes = np.abs(steps[moving := np.flatnonzero(is_step & ~is_tie)])
    if len(moving) < FEWEST_MOVES:
        is_stuck[1:] = is_tie & is_continuous & (np.count_nonzero(is_tie) > 2 * FEWEST_MOVES)
        return is_clipped, is_stuck
    commonest = np.unique(np.round(sizes / np.median(sizes), 2), return_counts=True)[1].max() / len(sizes)
    if commonest > DISCRETE:
        return is_clipped, is_stuck
    for height in values - values.min(), values.max() - values:
        entries, exits = (moving[height[moving + shift] == 0] for shift in (1, 0))
        if min(len(entries), len(exits)) >= FEWEST_VISITS:
            is_tie &= height[1:] > 0  # a limit, or else a true state, as no rain is
            if _is_limit(height, np.append(height[entries], height[exits + 1]), is_step):
                is_clipped |= height == 0

    # Rounding alone makes a tie about half as often as the commonest move.
    chance, ties = commonest / 2, np.flatnonzero(is_tie)
    are_common = len(ties) > max(3 * chance, RARE_TIES) * len(steps) + 3 * np.sqrt(chance * len(steps))
    fewest = 1 if are_common else max(3, np.log(1e-4 / len(steps)) / np.log(commonest))
    stretch = np.cumsum(np.diff(ties, prepend=-2) > 1) - 1
    # A path that has come to rest slows down first. One that starts at rest has no noise.
    is_rough, before = step_memory(steps[moving]) < 0.5, np.searchsorted(moving, ties) - 1
    speed = sizes[before - np.arange(4)[:, None]].max(axis=0)
    was_moving = speed > max(1.5 * sizes.min(), 0 if is_rough else 0.01 * np.median(sizes))
    was_moving = np.where((before >= 0) & (runs[moving[before]] == runs[ties]), was_moving, is_rough)
    is_stuck[ties + 1] = was_moving & (np.bincount(stretch)[stretch] >= fewest)
    return is_clipped, is_stuck


def clipping_mark(values: np.ndarray, is_clipped: np.ndarray) -> Mark:
    """By whether the other values, among which may be NaN, move as a diffusion does."""
    steps = np.diff(np.where(is_clipped, np.nan, values)[~np.isnan(values)])
    steps = steps[~np.isnan(steps)]
    return Mark.CENSORED if len(steps) > 1 and -0.35 < step_memory(steps) < 0.5 else Mark.CLIPPED


def _is_limit(height: np.ndarray, neighbours: np.ndarray, is_step: np.ndarray) -> bool:
    """Whether values pile up at a height of zero, and the path comes to it from nearby, and stays a while."""
    above, is_at = height[height > 0], height == 0
    is_piled = 5 * (np.count_nonzero(above == above.min()) + 1) <= np.count_nonzero(is_at) < 1.5 * len(above)
    is_near = np.median(neighbours) - above.min() < 0.7 * (np.median(above) - above.min())
    return bool(is_piled and is_near and np.any(is_at[1:] & is_at[:-1] & is_step))

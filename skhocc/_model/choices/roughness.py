"""What the states themselves show of the noise and the sampling, without any model."""

import numpy as np
from scipy import special

from skhocc._inference import ratio
from skhocc._runs import Runs

MOST_ROWS = 3000
FEWEST_ROWS = 30
FALSE_ALARM = 0.02
SLOW = 0.8  # of a signal's autocorrelation that is left after one more step


def is_rough(runs: Runs, nodes: tuple[int, ...] | None) -> bool:
    """Whether some node is a slow signal with steps that are rougher than a diffusion's.

    Successive third differences have a correlation of -2/3 for a diffusion, -3/4 for white measurement
    noise, and more for a smooth path. A state that forgets itself within a step is as rough as that noise,
    but it is not slow: its autocorrelation is not nearly the same, and positive, at distances 1 and 2.
    """
    values, velocities = _stretches(runs, nodes, 4)
    if len(values) < FEWEST_ROWS:
        return False
    correlation = _correlation(*np.diff(velocities, 2, axis=1).swapaxes(0, 1))
    # Its standard error is about (1 - correlation^2) / sqrt(n), and any one node can raise the alarm.
    chance = 5 / 9 * special.ndtri(1 - FALSE_ALARM / len(correlation)) / np.sqrt(len(values))
    rough = correlation < -2 / 3 - max(1 / 24, chance)  # at least half way to -3/4
    if not rough.any():
        return False
    centred = values[:, 0] - values[:, 0].mean(axis=0)
    square, near, far = (np.sum(centred * values[:, distance], axis=0) for distance in range(3))
    chance = 2 * np.sqrt(square * np.maximum(square - near, 0) / len(values))
    slow = np.abs(far - near) + chance < (1 - SLOW) * near
    if np.median(ratio(near, square)) < 0.5:  # noise this loud shows in any fit's residuals
        return False
    return bool(np.any(rough & (slow if runs.targets is None else slow.any())))


def rounding_memory(runs: Runs, nodes: tuple[int, ...] | None) -> float:
    """The rows over which the error of coarse rounding fades by a factor of e, in the slowest node.

    A diffusion flickers at the edge of a level, as counts do not. If it changes level on a share `p` of its
    steps, those have the size `q p sqrt(pi / 2)`, and the error's first harmonic lasts `1 / (pi^3 p^2)` rows.
    """
    if _stretches(runs, nodes, 1, FEWEST_ROWS)[1].all():
        return 0.0
    first, second = _stretches(runs, nodes, 2)[1].swapaxes(0, 1)
    n_moves = np.count_nonzero(first, axis=0)
    share = n_moves / max(len(first), 1)
    n_undone = np.count_nonzero((first != 0) & (np.abs(first + second) < np.abs(first) / 100), axis=0)
    flickers = (
        (share < 0.5)
        & (special.bdtrc(n_undone - 1, n_moves, share) < FALSE_ALARM / len(share))
        & (n_undone > 0.15 * n_moves)
    )
    return float(np.max(1 / (np.pi**3 * share[flickers] ** 2), initial=0))


def kept_share(runs: Runs, nodes: tuple[int, ...] | None) -> float:
    """The share `a` of itself that the typical node keeps over a step.

    Successive velocities then have a correlation of `(a - 1) / 2`.
    """
    return float(1 + 2 * np.median(_correlation(*_stretches(runs, nodes, 2)[1].swapaxes(0, 1))))


def _stretches(
    runs: Runs, nodes: tuple[int, ...] | None, n_steps: int, most: int = MOST_ROWS
) -> tuple[np.ndarray, np.ndarray]:
    """The values and the velocities on short stretches from all over the recording."""
    rows = runs.spread_rows(most, after=n_steps)[:, None] + np.arange(n_steps + 1)
    values = runs.values[rows].astype(float)
    values = values if nodes is None else values[..., list(nodes)]
    velocities = np.diff(values, axis=1) if runs.targets is None else runs.targets[rows[:, :-1]]
    if runs.cells is not None and (columns := runs.cells.sources or nodes):  # a bridge has no roughness
        velocities = velocities * np.all(
            runs.cells.spans[rows[:, :-1]][..., columns] == 1, axis=1, keepdims=True
        )
    return values, velocities


def _correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return ratio(2 * np.sum(first * second, axis=0), np.sum(first**2 + second**2, axis=0))

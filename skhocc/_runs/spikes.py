"""Values that leave their column abruptly and come back. A real jump stays, and a real spike has flanks."""

import numpy as np

LONGEST_BURST = 32
NEIGHBOURS = 12  # steps on one side, which give the local scale
PROBES = 4096
CLEAR = 1.8  # times the limit: a column is dirty only if one of its excursions is as large
BEYOND_CHANCE = 5  # times the returns that real jumps would make by coincidence
NORMAL_MEDIAN, NORMAL_TAIL = 0.6745, 2.44  # of a normal variable's size; and its 90% quantile over that


def leap_factor(n_steps: int, n_cells: int) -> float:
    """The multiple of the median of `n_steps` that Gaussian noise hardly reaches once among `n_cells`."""
    return float((0.5 + np.sqrt(2 * np.log(n_cells))) * (1 + 2 / np.sqrt(n_steps)) / NORMAL_MEDIAN)


def step_memory(steps: np.ndarray) -> float:
    """The correlation of successive steps, by their signs: near 1 if smooth, and -1/2 under white noise."""
    return float(np.sin(np.pi / 2 * np.mean(np.sign(steps[1:]) * np.sign(steps[:-1]))))


def has_clear_leap(sizes: np.ndarray, typical: float, factor: float) -> bool:
    """Whether any step stands out from those before it as an excursion's must. Loud stretches do not."""
    leaps = np.flatnonzero(sizes > factor * typical)
    local = np.maximum(*(_local_step(sizes, np.abs(leaps - each), -1) for each in (0, NEIGHBOURS)))
    return bool(np.any(sizes[leaps] > factor * 1.2 * np.maximum(2 * local - typical, typical)))


def find_excursions(values: np.ndarray, runs: np.ndarray, n_cells: int) -> tuple[np.ndarray, np.ndarray]:
    """The position at which each starts, and its length. `runs` numbers the values' runs."""
    steps, is_step, nothing = np.diff(values), np.diff(runs) == 0, np.empty(0, np.intp)
    probe = steps[is_step][:PROBES]
    sizes = np.abs(steps) * is_step
    thinned = values[:: len(values) // PROBES + 1]
    if len(probe) < 2 * NEIGHBOURS:
        return nothing, nothing
    typical, large = np.quantile(sizes[is_step][:: len(steps) // PROBES + 1], [0.5, 0.9])
    if typical == 0:
        return nothing, nothing
    factor = leap_factor(len(probe), n_cells)
    if typical > 0.9 * np.median(np.abs(thinned - np.median(thinned))):
        # A state that forgets at once returns from real kicks too, so only its own tail can tell.
        factor *= max(1, large / typical / NORMAL_TAIL - 2.4 / np.sqrt(len(probe))) ** 12
    leaps = np.flatnonzero(sizes > factor * typical)
    leaps = leaps[(sizes[leaps] > 3 * sizes[leaps - np.array([[1], [3], [5]])].min(axis=0)) | (leaps < 5)]
    limits = factor * np.maximum(_local_step(sizes, leaps, -1), typical)
    leaps, limits = leaps[sizes[leaps] > limits], limits[sizes[leaps] > limits]
    if len(leaps) == 0:
        return nothing, nothing

    spans, heights, turns = _returns(values, runs, leaps, limits, step_memory(probe) > 0.5)
    # The longer it lasts, the more ways a real path has to do the same. A local scale is also a rough one.
    exits = np.minimum(leaps + spans, len(sizes) - 1)
    limits = np.maximum(limits, factor * _local_step(sizes, exits, 1))
    limits = (2 * limits - factor * typical) * 0.7 * np.cbrt(spans)
    edges = np.minimum(sizes[leaps], sizes[exits])
    clarity = np.maximum(edges, np.abs(heights) / 2) / np.where(spans, limits, np.inf)
    spans *= (clarity > 1) & (clarity.max() > CLEAR)
    is_gradual = (spans > 0) & (edges < 0.6 * np.abs(heights)) & (turns < 3)
    is_first = (leaps == 0) | (runs[leaps - 1] != runs[leaps])  # then the value before may be the spike
    spans[
        is_first
        & (np.abs(values[leaps] - np.median(thinned)) > np.abs(values[leaps + 1] - np.median(thinned)))
    ] = 0
    is_gradual &= spans > 0
    own = _outermost(leaps, spans)
    leaps, spans, heights, is_gradual = (each[own] for each in (leaps, spans, heights, is_gradual))

    ends = _loose_ends(values, runs, leaps[spans == 0], thinned)
    n_jumps = np.count_nonzero(spans == 0) - ends.shape[1]
    is_dirt = _are_no_coincidence(spans, n_jumps, len(values))
    if is_gradual.sum() > 0.2 * np.count_nonzero(spans) and abs(np.sign(heights[spans > 0]).mean()) > 0.7:
        # The column has spikes of its own, all alike.
        is_dirt &= np.abs(heights) > 1.5 * np.abs(heights[is_gradual]).max()
    near_ends = min(1, LONGEST_BURST * (runs[-1] - runs[0] + 1) / len(values))
    if ends.shape[1] < BEYOND_CHANCE / 2 * n_jumps * near_ends:
        ends = ends[:, :0]
    return np.append(leaps[is_dirt] + 1, ends[0]), np.append(spans[is_dirt], ends[1])


def _local_step(sizes: np.ndarray, steps: np.ndarray, side: int) -> np.ndarray:
    """The median size of those before each of these, or after. At an end, the others are mirrored."""
    near = np.abs(steps[:, None] + side * np.arange(1, NEIGHBOURS + 1))
    return np.sort(sizes[np.minimum(near, 2 * len(sizes) - 2 - near)])[:, NEIGHBOURS // 2 - 1 :][:, :2].mean(
        axis=1
    )


def _returns(
    values: np.ndarray, runs: np.ndarray, leaps: np.ndarray, limits: np.ndarray, is_smooth: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """After each leap: the values until one leaps back and is calm, if any does; their peak; their turns."""
    distances, each = np.arange(LONGEST_BURST + 5), np.arange(len(leaps))
    last = np.searchsorted(runs, runs[leaps], side="right")[:, None] - 1
    path = values[np.minimum(leaps[:, None] + distances, last)] - values[leaps, None]
    away, moves = np.abs(path), np.diff(path)
    is_large = np.abs(moves) > limits[:, None] / 2
    slack = np.maximum(limits[:, None] * distances ** (1 if is_smooth else 0.5), 0.1 * away[:, 1:2])
    is_back = (away[:, 2:-3] < np.minimum(slack[:, 2:-3], away[:, 1:-4] / 2)) & is_large[:, 1:-3]
    is_wild = np.abs(moves) > limits[:, None]
    is_back &= 1 * is_wild[:, 2:-2] + is_wild[:, 3:-1] + is_wild[:, 4:] < 2
    spans = np.where(is_back.any(axis=1), is_back.argmax(axis=1) + 1, 0)
    is_inside = distances[:-1] <= spans[:, None]
    signs = np.sign(moves) * is_large * is_inside
    turns = np.count_nonzero(signs[:, 1:] * signs[:, :-1] < 0, axis=1)
    return spans, path[each, np.argmax(away[:, :-1] * is_inside, axis=1)], turns


def _outermost(leaps: np.ndarray, spans: np.ndarray) -> list[int]:
    """The leaps that are no part of an earlier one's excursion."""
    found, reached = [], -1
    for at, (leap, span) in enumerate(zip(leaps.tolist(), spans.tolist(), strict=True)):
        if leap > reached:
            found.append(at)
            reached = leap + span
    return found


def _are_no_coincidence(spans: np.ndarray, n_jumps: int, n_values: int) -> np.ndarray:
    """Whether returns after so long are far more frequent than the jumps that last longer would make them."""
    bands = np.ceil(np.log2(np.maximum(spans, 1))).astype(np.intp)
    counts = np.bincount(bands, spans > 0)
    n_longer = n_jumps + 2 * (counts.sum() - np.cumsum(counts))
    is_frequent = counts > BEYOND_CHANCE * n_longer**2 / n_values * 2.0 ** np.maximum(
        np.arange(len(counts)) - 1, 0
    )
    return is_frequent[bands] & (spans > 0) & (2 * counts @ is_frequent > counts.sum())


def _loose_ends(values: np.ndarray, runs: np.ndarray, leaps: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """The starts and lengths of the excursions that a run's end has cut short: abrupt, and out of bounds."""
    found, bounds = [], np.quantile(sample, [0.05, 0.95])
    low, high = bounds + 0.6 * (bounds - bounds[::-1])
    firsts, stops = (np.searchsorted(runs, runs[leaps], side=side) for side in ("left", "right"))
    is_near = np.minimum(leaps + 1 - firsts, stops - leaps - 1) <= LONGEST_BURST
    for leap, first, stop in zip(leaps[is_near], firsts[is_near], stops[is_near], strict=True):
        sizes = np.sort(np.abs(np.diff(values[max(leap - 1, first) : min(leap + 3, stop)])))
        for start, end in (first, leap + 1), (leap + 1, stop):
            is_outside = np.all((values[start:end] < low) | (values[start:end] > high))
            if end - start <= LONGEST_BURST and is_outside and np.all(sizes[-1] > 5 * sizes[:-1]):
                found.append((start, end - start))
    return np.array(found, np.intp).reshape(-1, 2).T

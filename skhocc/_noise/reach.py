"""How far residuals are summed: past the noise's memory, but not into that of the dynamics."""

from dataclasses import dataclass, field, replace

import numpy as np

from skhocc._moments import Blocks, DriftEquation, Memory, Sides, Whitening, residual_memory, whiten
from skhocc._noise.residuals import Residuals
from skhocc._noise.trials import Span, Trials
from skhocc._runs import Runs, Window
from skhocc._solution import Estimate
from skhocc._solution.ladder import LONGEST, next_rung
from skhocc._solution.solution import degrees_of_freedom, ratio
from skhocc._terms import SHARED, Design, Terms

PILOT_CELLS = 1 << 20
PROBE_ROWS = 2048
FIRST_DISTANCE = 8
FALSE_ALARM = 0.0005
LONGEST_TAPER = 64
PLATEAU = 0.25  # the most that Q changes on a plateau when the lag doubles
UNMOVED = 0.7  # the state's autocorrelation across a window that is short against the dynamics


@dataclass(frozen=True)
class Reach:
    """A window that is flat for `lag` steps and falls to zero over `taper` more, and the evidence for it."""

    lag: int
    taper: int
    memory: Memory
    is_enough: bool = True  # no memory that matters is left beyond it

    @property
    def span(self) -> Span:
        return self.lag, self.taper

    @property
    def weights(self) -> np.ndarray:
        """In each band of the memory, taken nearer its start, where a fading memory has more."""
        distance = self.memory.edges[:-1] + 1 + (np.diff(self.memory.edges) - 1) / 3
        return np.clip((self.lag + self.taper - distance) / self.taper, 0, 1)

    @property
    def total(self) -> np.ndarray:
        """Each node's mean Q, divided by the step."""
        return self.memory.squares + 2 * self.weights @ self.memory.covariance


def pilot_blocks(runs: Runs, n_nodes: int) -> Blocks:
    """Weak memory matters the more, the longer the recording, so it is sought in a share of the rows."""
    blocks = Blocks.covering(runs)
    pilot = blocks.thinned(max(PILOT_CELLS // n_nodes, blocks.n_rows // 8, 1 << 14))
    return pilot if 4 * pilot.counts(runs, 0, 1).sum() >= pilot.n_rows else blocks


def choose_reach(
    runs: Runs, residuals: Residuals, lag: int | None = None, trials: Trials | None = None
) -> Reach:
    """Unless `lag` fixes it, the shortest lag that leaves out no memory that is both evident and material.

    `trials` is for a Q that depends on the state.
    """
    n_nodes, n_rows = residuals.n_nodes, runs.count(0, 1)
    constant = whiten(Design(Terms(tuple(runs.names), ()), [SHARED] * n_nodes), runs)
    equation = _ResidualEquation(constant, None, runs.dt, 0, "trapezoid", residuals=residuals)
    # The drift's own error leaves a correlation of about terms / rows at every distance.
    slack = 0 if residuals.drift is None else residuals.drift.fit.solution.used.sum(axis=1) / n_rows

    def listen(distance: int) -> Memory:
        return residual_memory(runs, equation, pilot_blocks(runs, n_nodes), np.zeros((n_nodes, 1)), distance)

    def judged(lag: int, memory: Memory) -> Reach:
        reach = _tapered(runs, memory, lag)
        error = np.full(n_nodes, np.sqrt(2 * (2 * lag + 1 + 2 * (reach.taper - 1) / 3) / n_rows))
        is_short = _misses_memory(reach, slack, error)
        if is_short and lag > 1 and trials is not None:
            is_short = _misses_memory(reach, slack, np.maximum(error, trials.error(reach.span)))
        return replace(reach, is_enough=not is_short)

    if lag is not None:
        return judged(lag, listen(max(4 * lag, FIRST_DISTANCE)))
    tried = [judged(0, listen(FIRST_DISTANCE))]
    while not tried[-1].is_enough and _has_rows(runs, longer := next_rung(tried[-1].lag), longer + 1):
        memory = tried[-1].memory
        tried.append(judged(longer, memory if memory.edges[-1] >= 4 * longer else listen(16 * longer)))
    last = tried[-1]
    if last.lag <= 1 or (last.is_enough and _is_unmoved(runs, residuals, last.lag + last.taper)):
        return last
    tried = [replace(reach, memory=last.memory) for reach in tried]
    position = _first_plateau(tried)
    # Colour only raises the level of Q. If its shape changes too, the state has moved within the window.
    while position > 1 and trials is not None and not trials.keeps_shape(tried[1].span, tried[position].span):
        position -= 1
    return tried[position]


@dataclass(frozen=True)
class _ResidualEquation(DriftEquation):
    """The residuals as velocities, so that with no coefficients they are their own residuals."""

    residuals: Residuals = field(kw_only=True)

    @property
    def drift_terms(self) -> Whitening | None:
        return self.residuals.terms

    def sides(self, window: Window) -> Sides:
        return super().sides(replace(window, targets=self.residuals(window)[0]))


def _has_rows(runs: Runs, lag: int, taper: int) -> bool:
    n_rows = runs.count(0, 1)
    return lag + taper <= min(2 * LONGEST, n_rows / 12) and runs.count(lag, lag + taper) >= 0.3 * n_rows


def _tapered(runs: Runs, memory: Memory, lag: int) -> Reach:
    """The taper is as long as the lag, or longer where that cancels measurement noise more smoothly."""
    plain = Reach(lag, lag + 1, memory)
    blur = memory.measurement_noise() / memory.duration**2
    excess = np.max(ratio(blur, np.maximum(plain.total, 1e-3 * memory.squares))) * (lag > 0)
    # The variance goes as `2 taper / 3 + 4 excess / taper + 4 (excess / taper)^2`, and is least near here.
    best = min(round(2.5 * excess ** (2 / 3)), LONGEST_TAPER)
    taper = next((each for each in range(best, lag + 1, -1) if _has_rows(runs, lag, each)), lag + 1)
    return replace(plain, taper=taper)


def _misses_memory(reach: Reach, slack: np.ndarray | float, error: np.ndarray) -> bool:
    """Whether the memory beyond the lag is evident, and biases Q by more than `error`."""
    memory, total = reach.memory, np.abs(reach.total)
    bands = (memory.edges[1:] > reach.lag) & (memory.edges[1:] <= max(4 * reach.lag, FIRST_DISTANCE))
    covariance, allowance = memory.covariance[bands], np.diff(memory.edges)[bands, None] * total * slack
    covariance = np.sign(covariance) * np.maximum(np.abs(covariance) - allowance, 0)
    influence = np.cumsum(memory.influence[:, bands], axis=1)
    dof = degrees_of_freedom(memory.counts[:, 0] + 1e-9)
    each = Estimate(np.cumsum(covariance, axis=0), influence, influence[:0], dof)
    precision = ratio(each.sampling_error, each.sampling_error**2)
    pooled = each.map(lambda sums: np.sum(sums * precision, axis=-1))

    bias = ratio(2 * np.cumsum((1 - reach.weights)[bands, None] * covariance, axis=0), total * error)
    in_one = (each.p_value() * len(error) < FALSE_ALARM) & (np.abs(bias) > 1)
    in_all = (pooled.p_value() < FALSE_ALARM) & (np.abs(bias.mean(axis=1)) > 1)
    return bool(in_one.any() or in_all.any())


def _is_unmoved(runs: Runs, residuals: Residuals, distance: int) -> bool:
    """Whether the drift (or X, without one) changes little in `distance` rows, measurement noise aside."""
    rows = runs.spread_rows(PROBE_ROWS, after=distance)
    start, near, far = (runs.values[rows + shift].astype(float) for shift in (0, 1, distance))
    if residuals.drift is not None:
        start, near, far = map(residuals.drift.function, (start, near, far))
    # Distances from the centre show the motion within a well, which slow hops between wells would hide.
    sizes = np.abs(np.array([start, near, far]) - start.mean(axis=0))
    start, near, far = sizes - sizes.mean(axis=1, keepdims=True)
    return bool(np.median(ratio(np.sum(start * far, axis=0), np.sum(start * near, axis=0))) > UNMOVED)


def _first_plateau(tried: list[Reach]) -> int:
    """Where Q rests before a slower memory takes hold: that is a missing term's or variable's, not noise."""
    totals = np.array([replace(reach, taper=reach.lag + 1).total for reach in tried])
    changes = np.abs(ratio(np.diff(totals, axis=0), totals[:-1])).max(axis=1)
    for position, change in enumerate(changes[:-1]):
        if change < min(PLATEAU, changes[position + 1 : position + 3].max()):
            return position
    return len(changes) if tried[-1].is_enough else int(np.argmin(changes))

"""What the residuals on pilot rows decide: how far to sum them, and whether to allow for coarse sampling."""

from dataclasses import dataclass, field, replace

import numpy as np

from skhocc._moments import Blocks, DriftEquation, Memory, Sides, residual_memory, whiten
from skhocc._noise.residuals import Residuals
from skhocc._runs import Runs, Window
from skhocc._solution import Estimate
from skhocc._solution.ladder import LONGEST, next_rung
from skhocc._solution.solution import degrees_of_freedom, ratio
from skhocc._terms import SHARED, Design, Terms

PILOT_CELLS = 1 << 20
FIRST_REACH = 8
FALSE_ALARM = 0.002
NEGLIGIBLE = 0.25  # of the sampling error: a smaller bias is not worth correcting
LONGEST_TAPER = 64
PROBE_ROWS = 2048


@dataclass(frozen=True)
class Reach:
    """How far residuals are summed, and the evidence for it."""

    lag: int
    taper: int
    memory: Memory
    is_enough: bool  # no memory that matters is left beyond it
    rival: int | None = None  # a lag that the data cannot rule out


def pilot_blocks(runs: Runs, n_nodes: int) -> Blocks:
    """Weak memory matters the more, the longer the recording, so it is sought in a share of the rows."""
    blocks = Blocks.covering(runs)
    pilot = blocks.thinned(max(PILOT_CELLS // n_nodes, blocks.n_rows // 8, 1 << 14))
    return pilot if 4 * pilot.counts(runs, 0, 1).sum() >= pilot.n_rows else blocks


def choose_reach(runs: Runs, residuals: Residuals, n_nodes: int, lag: int | None) -> Reach:
    """Unless `lag` fixes it, the shortest lag that leaves out no memory that is both evident and material."""
    constant = whiten(Design(Terms(tuple(runs.names), ()), [SHARED] * n_nodes), runs)
    equation = _ResidualEquation(constant, None, runs.dt, 0, "trapezoid", residuals=residuals)
    blocks, n_rows = pilot_blocks(runs, n_nodes), runs.count(0, 1)
    # The drift's own error leaves a correlation of about terms / rows at every distance.
    slack = 0 if residuals.drift is None else residuals.drift.fit.solution.used.sum(axis=1) / n_rows

    def listen(distance: int) -> Memory:
        return residual_memory(runs, equation, blocks, np.zeros((n_nodes, 1)), distance)

    def judged(lag: int, memory: Memory) -> Reach:
        taper = _taper(runs, memory, lag)
        return Reach(lag, taper, memory, not _misses_memory(memory, lag, taper, n_rows, slack))

    if lag is not None:
        return judged(lag, listen(max(4 * lag, FIRST_REACH)))
    tried = [judged(0, listen(FIRST_REACH))]
    while not tried[-1].is_enough and _has_rows(runs, longer := next_rung(tried[-1].lag), longer + 1):
        memory = tried[-1].memory
        tried.append(judged(longer, memory if memory.edges[-1] >= 4 * longer else listen(32 * longer)))
    return tried[-1] if tried[-1].is_enough or len(tried) == 1 else replace(tried[-1], rival=tried[-2].lag)


def allowing_for_coarseness(runs: Runs, residuals: Residuals, reach: Reach) -> tuple[Residuals, float]:
    """Residuals that measure what the drift carries, if that matters; and its largest share of Q."""
    if residuals.drift is None or residuals.rule == "euler":
        return residuals, 0.0
    memory = reach.memory
    # Measurement noise is carried too, and adds `dt J S J'`, of which a twelfth of the squares holds a sixth.
    blurred = ratio(memory.measurement_noise(), memory.squares * runs.dt**2)
    probing = replace(
        residuals,
        rule="simpson",
        before_jacobian=np.sqrt(1 / 12 + 5 / 6 * blurred * (reach.lag > 0)),
        after_jacobian=np.ones_like(blurred),
    )
    carried = probing(runs.window(runs.spread_rows(PROBE_ROWS, after=1), 1, 0, 1))[1]
    assert carried is not None
    total = np.maximum(_total(memory, reach.lag, reach.taper), 0.01 * memory.squares)
    share = ratio(np.mean(carried[..., 0] ** 2, axis=1), total)
    if share.max() < NEGLIGIBLE * np.sqrt(2 / runs.count(0, 1)):
        return residuals, float(share.max())
    # Dividing by 1 + share is right to a higher order than subtracting it, and keeps Q positive.
    return replace(probing, after_jacobian=1 / np.sqrt(1 + share)), float(share.max())


@dataclass(frozen=True)
class _ResidualEquation(DriftEquation):
    """The residuals as velocities, so that with no coefficients they are their own residuals."""

    residuals: Residuals = field(kw_only=True)

    def sides(self, window: Window) -> Sides:
        return super().sides(replace(window, targets=self.residuals(window)[0]))


def _has_rows(runs: Runs, lag: int, taper: int) -> bool:
    n_rows = runs.count(0, 1)
    return lag + taper <= min(2 * LONGEST, n_rows / 12) and runs.count(lag, lag + taper) >= 0.3 * n_rows


def _taper(runs: Runs, memory: Memory, lag: int) -> int:
    """As long as the lag, or longer where that cancels measurement noise more smoothly."""
    if lag == 0:
        return 1
    blur = memory.measurement_noise() / memory.duration**2
    excess = np.max(ratio(blur, np.maximum(_total(memory, lag, lag + 1), 1e-3 * memory.squares)))
    # The variance goes as `2 taper / 3 + 4 excess / taper + 4 (excess / taper)^2`, and is least near here.
    taper = max(lag + 1, min(round(2.5 * excess ** (2 / 3)), LONGEST_TAPER))
    while taper > lag + 1 and not _has_rows(runs, lag, taper):
        taper -= 1
    return taper


def _weights(memory: Memory, lag: int, taper: int) -> np.ndarray:
    """The window's weight in each band, taken nearer the start, where a fading memory has more."""
    distance = memory.edges[:-1] + 1 + (np.diff(memory.edges) - 1) / 3
    return np.clip((lag + taper - distance) / taper, 0, 1)


def _total(memory: Memory, lag: int, taper: int) -> np.ndarray:
    """Each node's mean Q, divided by the step."""
    return memory.squares + 2 * _weights(memory, lag, taper) @ memory.covariance


def _misses_memory(memory: Memory, lag: int, taper: int, n_rows: int, slack: np.ndarray | float) -> bool:
    bands = (memory.edges[1:] > lag) & (memory.edges[1:] <= max(4 * lag, FIRST_REACH))
    allowance = np.diff(memory.edges)[bands, None] * np.abs(_total(memory, lag, taper)) * slack
    covariance = memory.covariance[bands]
    covariance = np.sign(covariance) * np.maximum(np.abs(covariance) - allowance, 0)
    influence = np.cumsum(memory.influence[:, bands], axis=1)
    dof = degrees_of_freedom(memory.counts[:, 0] + 1e-9)
    each = Estimate(np.cumsum(covariance, axis=0), influence, influence[:0], dof)
    precision = ratio(each.sampling_error, each.sampling_error**2)
    pooled = each.map(lambda sums: np.sum(sums * precision, axis=-1))

    missed = 2 * np.cumsum((1 - _weights(memory, lag, taper))[bands, None] * covariance, axis=0)
    bias = ratio(missed, np.abs(_total(memory, lag, taper)))
    error = np.sqrt(2 * (2 * lag + 1 + 2 * (taper - 1) / 3) / n_rows)
    in_one = (each.p_value() * bias.shape[1] < FALSE_ALARM) & (np.abs(bias) > error)
    in_all = (pooled.p_value() < FALSE_ALARM) & (np.abs(bias.mean(axis=1)) > error)
    return bool(in_one.any() or in_all.any())

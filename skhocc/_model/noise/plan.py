"""What is decided about a noise before its rows are summed, and the evidence for it."""

from dataclasses import dataclass, field, replace
from itertools import takewhile

import numpy as np

from skhocc._inference import Estimate, Pilot, ratio, select
from skhocc._inference.estimate import NORMAL_95
from skhocc._inference.pilot import MEDIUM, pilot_blocks, sample
from skhocc._inference.select import LAGS
from skhocc._model.noise.coarseness import allowing_for_coarseness
from skhocc._model.noise.equation import NoiseEquation, PrintedEquation
from skhocc._model.noise.window import LagWindow, choose_window
from skhocc._model.residuals import Residuals, column_variances
from skhocc._moments import Blocks, sweep, whiten
from skhocc._runs import Runs
from skhocc._terms import SHARED, Design, Terms
from skhocc._terms.design import INTERCEPT


@dataclass(frozen=True)
class NoisePlan:
    equation: NoiseEquation
    support: np.ndarray
    window: LagWindow
    measurement_noise: np.ndarray  # as the fit allows for it
    coarseness: float = 0.0  # the largest share of Q that the drift carries within a step
    levels: list[np.ndarray] = field(default_factory=list)  # relative changes of each node's Q to allow for
    is_log: bool = False  # the terms are those of ln Q
    coverage: float | np.ndarray = 1.0  # the strength of perfect correlators, under the weights

    @property
    def has_terms(self) -> bool:
        return len(self.equation.terms.design.terms) > 0

    def alternatives(self, coef: np.ndarray) -> list[np.ndarray]:
        """The changes of these coefficients that the intervals must reach."""
        coef = self.support & (self.equation.terms.design.index == INTERCEPT) if self.is_log else coef
        return [level[self.equation.elements.pairs].mean(axis=0)[:, None] * coef for level in self.levels]


def plan_noise(
    runs: Runs, equation: NoiseEquation, support: np.ndarray, lag: int | None, variance: np.ndarray | None
) -> NoisePlan:
    """Choose the lag and the measurement variance if they are None, and any corrections."""
    residuals = equation.residuals
    window = choose_window(runs, residuals, lag, support.shape[1])
    variance = window.measurement_noise if variance is None else variance
    finer, carried, coarseness = allowing_for_coarseness(
        runs, residuals, replace(window, measurement_noise=variance)
    )
    shifts = column_variances(runs, residuals.nodes, variance, "trapezoid", window.autocovariance)
    terms = equation.terms.corrected(shifts if window.lag else None)
    equation = replace(equation, terms=terms, residuals=finer, carried=carried)
    equation = summing(runs, equation, window)
    level = np.abs(window.total.value[:, 0])
    changes = window.changes
    # Over a step or two, Q is least at the true drift.
    if residuals.drift is not None and window.lag > 1 + residuals.step.is_inertial:
        moved = _moved_by_drift(runs, residuals, window)
        # The drift's bias and the window's have one cause, and add up.
        biases = sum(np.abs(each).max(axis=0, initial=0) for each in (moved.alternatives, changes))
        reach = NORMAL_95 * moved.sampling_error + biases
        changes = [reach, -reach]
    levels = [ratio(each * (level > 0), level) for each in changes]
    return NoisePlan(equation, support, window, variance, coarseness, levels)


def summing(runs: Runs, equation: NoiseEquation, window: LagWindow) -> NoiseEquation:
    """Over this window. With inertia, the autocovariance is too noisy to tell the taper, so trials do."""
    if not runs.positions:
        return equation.summing(runs, window.lag, window.taper)
    path = [
        equation.summing(runs, window.lag, each)
        for each in LAGS[1 : 9 if window.measurement_noise.any() else 2]
    ]
    terms = whiten(Design(Terms((), ()), [SHARED] * len(equation.elements)), runs)
    pilot = Pilot.of(runs, pilot_blocks(runs, equation, True), equation, terms.design.support(), MEDIUM)
    means = takewhile(pilot.strength, (replace(each, terms=terms, correlators=None) for each in path))
    fields = (pilot.fit(each).solution.field for each in means)
    return path[select(fields, pilot.share, is_expected=True, is_sorted=False) if len(path) > 1 else 0]


def plan_as_printed(runs: Runs, equation: NoiseEquation, support: np.ndarray, lag: int | None) -> NoisePlan:
    window = choose_window(runs, equation.residuals, lag)
    residuals = replace(equation.residuals, drift=None)
    # Eq. 14 reaches one step less far ahead than behind.
    printed = PrintedEquation(
        equation.terms, residuals, equation.elements, lag or window.lag + 1, correlators=equation.correlators
    )
    return NoisePlan(printed, support, replace(window, is_settled=True), window.measurement_noise)


def _moved_by_drift(runs: Runs, residuals: Residuals, window: LagWindow) -> Estimate:
    """What the drift's errors do to the window's total, by the delta method."""
    assert residuals.drift is not None
    half, design = window.lag + window.taper // 2, residuals.drift.design
    blocks, slopes = sample(runs, Blocks.covering(runs), MEDIUM), np.zeros(design.index.shape)
    reader = replace(residuals, before=half, after=half + 1, reads=(design,))
    for _, piece in sweep(runs, reader, blocks):
        running = np.cumsum(rates := residuals(piece), axis=-1)
        around = piece.at(running, half) - piece.at(running - rates, -half)
        around *= 1 if piece.weights is None else piece.weights
        slopes += design.correlate(design.program(piece.at(piece.values)), around).sum(axis=0)
    slopes *= 2 / max(blocks.counts(runs, reader.before, reader.after).sum(), 1)
    return residuals.drift.solution.coef.map(lambda coef: np.vecdot(coef, slopes))

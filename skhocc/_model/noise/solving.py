"""From a noise's plan to its model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from skhocc._inference import Pilot
from skhocc._inference.fit import fit_recording
from skhocc._inference.pilot import SMALL, pilot_blocks
from skhocc._model.choices.weights import can_weigh, confirmed, find_weights
from skhocc._model.drift import DriftModel
from skhocc._model.likelihood import LikelihoodModel
from skhocc._model.noise.equation import PrintedEquation
from skhocc._model.noise.logarithm import scored
from skhocc._model.noise.model import NoiseModel
from skhocc._model.noise.plan import NoisePlan
from skhocc._model.noise.positive import APART, kept_positive
from skhocc._model.recording import Recording
from skhocc._runs import Runs
from skhocc._runs.checks import check_margins
from skhocc._runs.source import Source


def solve_noise(
    source: Source, runs: Runs, recording: Recording, drift: DriftModel | None, plan: NoisePlan
) -> NoiseModel:
    check_margins(runs, plan.equation.before, plan.equation.after)
    prepare: Callable[[Runs], Runs] = drift.prepare if drift else Runs.complete
    fit_to_all = partial(fit_recording, source, runs, support=plan.support, prepare=prepare)
    if plan.is_log:
        plan = replace(plan, equation=scored(plan, lambda each: fit_to_all(each)[0]))
    fit, outliers = fit_to_all(plan.equation)
    fit = replace(fit, coverage=plan.coverage).spanning(plan.alternatives(fit.solution.coef.value))
    model = NoiseModel(recording.read_from(source, runs, outliers), drift, plan, fit.solution, fit.strength)
    if plan.is_log or isinstance(plan.equation, PrintedEquation):
        return model
    return kept_positive(model, fit, runs)


def with_noise_weights(runs: Runs, plan: NoisePlan, is_weighted: bool | None) -> NoisePlan:
    """The variance of a product of residuals goes as the square of Q."""
    equation = plan.equation
    if is_weighted is False or plan.is_log or not plan.has_terms or equation.residuals.baseline.window:
        return plan
    pilot = Pilot.of(runs, pilot_blocks(runs, equation), equation, plan.support, SMALL)
    if not (can_weigh(runs, equation, is_weighted) and pilot.strength(equation)):
        return plan
    weights = find_weights(
        runs, equation, pilot.fit(equation).solution.coef.value, plan.support, bool(is_weighted)
    )
    return confirmed(pilot, plan, weights, bool(is_weighted))


def beside_likelihood(model: NoiseModel) -> NoiseModel:
    """With inertia, a drift's likelihood has found a constant Q, too, if it was fitted to the same rows.

    Under measurement noise or on coarse steps, differences put noise of their own into a force that is not
    linear. So the likelihood's Q stands, unless it took only some rows and the other agrees with it more
    precisely.
    """
    drift, recording = model.drift, model.recording
    if not (
        isinstance(drift, LikelihoodModel)
        and drift.step.is_inertial
        and np.array_equal(recording.sample, drift.recording.sample)
    ):
        return model
    own, size = drift.fit.intensity, len(recording.nodes)
    mean = model.function(recording.sample).mean(axis=0)[:size]
    errors = model.function.stderr(recording.sample[:: len(recording.sample) // 32 + 1]).mean(axis=0)[:size]
    differs = np.abs(mean - own.value) > 2 * np.hypot(errors, own.stderr)
    if model.plan.has_terms or model.plan.is_log or model.elements.is_full:
        differs &= np.abs(mean - own.value) > APART * own.value
        doubt = (
            f"The mean Q of {recording.named(differs)} is not that of the drift's likelihood. Velocities "
            "from differences are too noisy for this drift, so only a constant Q, without a basis, can be "
            "trusted."
        )
        return replace(model, recording=recording.noting("likelihood", doubt if differs.any() else None))
    is_thinned = drift.full.counts.sum() < 0.9 * drift.correlations.full.counts.sum()
    if is_thinned and not np.any(differs | (own.stderr < errors)):
        return model
    solution = replace(model.solution, coef=own.map(lambda each: each[..., None]))
    return replace(
        model,
        recording=recording.noting("negative", None),
        solution=solution,
        raised=None,
        is_by_likelihood=True,
    )

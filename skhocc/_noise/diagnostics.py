"""What a user should know before trusting a fitted noise."""

import numpy as np
import pandas as pd

from skhocc._noise.equation import NoiseEquation
from skhocc._noise.model import NoiseModel
from skhocc._report import unidentified
from skhocc._runs.table import listing
from skhocc._solution.ladder import WEAK
from skhocc._solution.solution import ratio

COARSE = 0.3  # the share of Q carried by the drift at which a step is twice the relaxation time
UNCERTAIN = 0.25


def facts(model: NoiseModel, alpha: float) -> dict[str, str]:
    plan, recording, counts = model.fit.plan, model.recording, model.fit.solution.counts
    equation, method = plan.equation, "Eq. 13 as printed, on the velocities"
    if isinstance(equation, NoiseEquation):
        source = "the given y" if equation.residuals.drift is None else f"{equation.residuals.rule} residuals"
        method = f"products of {source}"
        if equation.lag > 0:
            method += f", tapered over {equation.taper} more samples"
        if equation.residuals.before_jacobian is not None:
            method += f"; corrected by up to {plan.coarseness / (1 + plan.coarseness):.2%} for the step"
    return {
        "Rows": recording.describe_rows(counts.sum()),
        "Time": f"Q is per {recording.unit}; dt = {recording.dt:.6g}; increments have covariance Q dt (Ito)",
        "Lag": f"{equation.lag} (tau = {equation.lag * recording.dt:.6g})",
        "Method": method,
        "Intervals": f"{100 * (1 - alpha):g}%, from {np.count_nonzero(counts)} blocks",
        "Corrected": (
            f"Q had to be made positive semi-definite at {model.corrected_share:.1%} of "
            f"{len(recording.sample):,} sampled rows"
        ),
    }


def node_diagnostics(model: NoiseModel) -> pd.DataFrame:
    nodes, memory, field = model.recording.nodes, model.fit.plan.reach.memory, model.fit.solution.field
    error = ratio(np.linalg.norm(field.stderr, axis=1), np.linalg.norm(field.value, axis=1))
    columns = {
        "mean_intensity": model.function(model.recording.sample).mean(axis=0)[: len(nodes)],
        "relative_error": error[: len(nodes)],
        "residual_memory": memory.correlation[0],
        "correlator_strength": np.minimum(model.fit.strength, 1)[: len(nodes)],
        "measurement_noise": memory.measurement_noise(),
    }
    return pd.DataFrame(columns, pd.Index(nodes, name="node"))


def concerns(model: NoiseModel) -> list[str]:
    """The reasons why the data does not support the fit."""
    plan, found = model.fit.plan, [*model.recording.findings.values(), unidentified(model.fit.solution)]
    drift = plan.equation.residuals.drift
    if drift is not None and drift.fit.solution.used.sum(axis=1).max() >= drift.fit.solution.counts.sum():
        found.append("The drift has as many terms as there are rows, so its residuals say nothing of Q.")
    elif plan.drift_error > UNCERTAIN:
        found.append(
            f"The drift is so uncertain that its error can amount to {plan.drift_error:.0%} of Q, which the "
            "intervals leave out. Give a drift with fewer terms."
        )
    if plan.is_auto and not plan.reach.is_enough:
        found.append(
            f"Q does not settle as the lag grows: beyond lag {plan.reach.lag} the residuals keep a memory as "
            "slow as the dynamics or as long as the runs, which Q leaves out. The drift is biased or lacks "
            "terms, or a driving variable is not measured."
        )
    if plan.coarseness > COARSE:
        found.append(
            "The sampling is too coarse for the dynamics: the drift reshapes the noise within one step, so "
            "Q is uncertain beyond its intervals. Only finer sampling removes that."
        )
    if plan.equation.lag > 0 and np.median(model.fit.strength) < WEAK:
        found.append(
            f"At lag {plan.equation.lag} the correlators hardly track the terms, so the dependence of Q on "
            "the state is poorly determined and even the error bars are rough. Use fewer terms."
        )
    return [message for message in found if message]


def notes(model: NoiseModel) -> list[str]:
    """Findings for the summary, beyond those that the fit warns of."""
    plan, found = model.fit.plan, []
    blurred = np.array(model.recording.nodes)[plan.reach.memory.measurement_noise() > 0].tolist()
    if not isinstance(plan.equation, NoiseEquation):
        return ["Eq. 13 as printed keeps the drift's part, 2 tau f_i f_j, which inflates Q."]
    if not plan.is_auto and not plan.reach.is_enough:
        found.append("The residuals are correlated beyond the lag, which biases Q. Try lag='auto'.")
    if blurred and plan.equation.lag > 0:
        found.append(f"Measurement noise is evident in {listing(blurred)}, and is not counted in Q.")
    white = plan.reach.memory.squares - 2 * plan.reach.memory.measurement_noise() / model.recording.dt**2
    if np.any(plan.reach.total > 1.2 * white):
        found.append(
            "The noise is coloured. Q is its total intensity: that of the white noise with the same effect "
            "over long times."
        )
    return found

"""What a user should know before trusting a fitted noise."""

import numpy as np
import pandas as pd

from skhocc._inference import ratio
from skhocc._inference.fit import WEAK
from skhocc._model.noise.equation import PrintedEquation
from skhocc._model.noise.model import NoiseModel
from skhocc._report import unidentified
from skhocc._runs.table import listing

COARSE = 0.3  # the share of Q carried by the drift at which a step is twice the relaxation time
UNCERTAIN = 0.25


def facts(model: NoiseModel, alpha: float) -> dict[str, str]:
    plan, recording, counts = model.plan, model.recording, model.solution.counts
    equation, method = plan.equation, "Eq. 13 as printed, on the velocities"
    if not isinstance(equation, PrintedEquation):
        source = (
            "the given y" if equation.residuals.drift is None else f"{equation.residuals.step.rule} residuals"
        )
        method = f"products of {source}"
        if equation.lag > 0:
            method += f", tapered over {equation.taper} more samples"
        if equation.carried is not None and plan.coarseness:
            method += f"; corrected by up to {plan.coarseness / (1 + plan.coarseness):.2%} for the step"
        if equation.weights:
            method += "; rows count by the inverse square of Q"
    method = "the drift's likelihood" if model.is_by_likelihood else method
    return {
        "Rows": recording.describe_rows(counts.sum()),
        **recording.facts,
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
    nodes, window, field = model.recording.nodes, model.plan.window, model.solution.field
    error = ratio(
        np.linalg.norm(field.stderr, axis=1), 1 if model.plan.is_log else np.linalg.norm(field.value, axis=1)
    )
    columns = {
        "mean_intensity": model.function(model.recording.sample).mean(axis=0)[: len(nodes)],
        "relative_error": error[: len(nodes)],
        "residual_memory": window.autocovariance.correlation[1],
        "correlator_strength": np.minimum(model.strength, 1)[: len(nodes)],
        "measurement_noise": window.measurement_noise,
    }
    return pd.DataFrame(columns, pd.Index(nodes, name="node"))


def concerns(model: NoiseModel) -> list[str]:
    """The reasons why the data does not support the fit."""
    plan, found = model.plan, [*model.recording.findings.values(), unidentified(model.solution)]
    drift, window = plan.equation.residuals.drift, plan.window
    if model.is_by_likelihood:
        return list(filter(None, found))
    # An error in the drift is the same in every step of the window, so the sum repeats it.
    repeated = 0 if drift is None else drift.solution.field.variance * (2 * window.lag + window.taper)
    inflation = np.median(ratio(repeated, np.abs(window.total.value[:, 0])))
    if drift is not None and drift.solution.lacks_rows.any():
        found.append("The drift has as many terms as there are rows, so its residuals say nothing of Q.")
    elif inflation > UNCERTAIN:
        found.append(
            f"The drift is so uncertain that its error can amount to {inflation:.0%} of Q, which the "
            "intervals leave out. Give a drift with fewer terms."
        )
    if not window.is_settled:
        found.append(
            f"Q does not settle as the lag grows: beyond lag {window.lag} the residuals keep a memory as "
            "slow as the dynamics or as long as the runs, which Q leaves out. Something slow is missing from "
            "the drift: raise its order if plot.drift shows a misfit, or else measure what drives it."
        )
    if plan.coarseness > COARSE:
        found.append(
            "The sampling is too coarse for the dynamics: the drift reshapes the noise within one step, so "
            "Q is uncertain beyond its intervals. Only finer sampling removes that."
        )
    if plan.equation.lag > 0 and np.median(model.strength) < WEAK:
        found.append(
            f"At lag {plan.equation.lag} the correlators hardly track the terms, so the dependence of Q on "
            "the state is poorly determined and even the error bars are rough. Use fewer terms."
        )
    return [message for message in found if message]


def notes(model: NoiseModel) -> list[str]:
    """Findings for the summary, beyond those that the fit warns of."""
    window, found = model.plan.window, []
    if isinstance(model.equation, PrintedEquation):
        return ["Eq. 13 as printed keeps the drift's part, 2 tau f_i f_j, which inflates Q."]
    if model.is_by_likelihood:
        return []
    if model.raised is not None:
        names = listing(np.array(model.labels)[model.raised].tolist())
        found.append(
            f"Least squares would make Q negative for {names} at some "
            "recorded states, so this is the best fit that is positive at all of them."
            + " With link='log', it is positive at any."
            * model.plan.has_terms
        )
    if window.is_settled and window.autocovariance.is_correlated(window.lag + window.taper - 1):
        found.append("The residuals are correlated beyond the lag, which biases Q. Try a longer lag.")
    if window.measurement_noise.any() and window.lag > 0:
        nodes = model.recording.named(window.measurement_noise > 0)
        found.append(f"Measurement noise is evident in {nodes}, and is not counted in Q.")
    white = window.autocovariance.mean_square - 2 * window.measurement_noise / model.recording.dt**2
    is_coloured = np.any(window.total.value[:, 0] > 1.2 * white)
    if window.lag > 2 if model.recording.positions else is_coloured:
        found.append(
            "The noise is coloured. Q is its total intensity: that of the white noise with the same effect "
            "over long times."
        )
    return found

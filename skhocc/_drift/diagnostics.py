"""What a user should know before trusting a fitted drift."""

import numpy as np
import pandas as pd

from skhocc._drift.model import DriftModel
from skhocc._runs.table import listing
from skhocc._solution.ladder import WEAK
from skhocc._solution.solution import ratio

COARSE = 0.1  # the trapezoid's error at which even Simpson's is several per cent
SLOW_CAUSE = (
    "The noise has memory as slow as the dynamics, a driving variable is not measured, or the basis lacks "
    "terms."
)
WEAK_CAUSE = (
    "The correlators are weak: the basis has more terms than the states that were visited can tell apart, or "
    "the sampling is too coarse."
)


def lag_evidence(model: DriftModel) -> pd.DataFrame:
    plan = model.fit.plan
    rows = [
        (
            rung.lag,
            rung.lag * model.recording.dt,
            rung.strength,
            rung.change,
            rung.change_error,
            rung.lag == plan.equation.lag,
            rung.lag in plan.rivals,
        )
        for rung in plan.rungs
    ]
    columns = ["lag", "tau", "correlator_strength", "change", "change_stderr", "chosen", "in_intervals"]
    return pd.DataFrame(rows, columns=columns).set_index("lag")


def lag_coefficients(model: DriftModel) -> pd.DataFrame:
    equations, places = np.nonzero(model.fit.full.used)
    labels = {
        "node": np.array(model.recording.nodes, dtype=object)[equations],
        "term": model.function.design.names(slice(None))[equations, places],
    }
    tables = [
        pd.DataFrame(
            {
                "lag": rung.lag,
                **labels,
                "estimate": rung.coef[equations, places],
                "stderr": rung.stderr[equations, places],
            }
        )
        for rung in model.fit.plan.rungs
    ]
    return pd.concat(tables, ignore_index=True)


def node_diagnostics(model: DriftModel) -> pd.DataFrame:
    memory, field = model.fit.plan.memory, model.fit.solution.field
    beyond = np.argmax(memory.edges[:-1] >= model.fit.plan.equation.lag)
    columns = {
        "relative_error": ratio(np.linalg.norm(field.stderr, axis=1), np.linalg.norm(field.value, axis=1)),
        "residual_memory": memory.correlation[0],
        "memory_beyond_lag": memory.correlation[beyond],
        "correlator_strength": np.minimum(model.fit.strength, 1),
        "measurement_noise": memory.measurement_noise(),
    }
    table = pd.DataFrame(columns, pd.Index(model.recording.nodes, name="node"))
    if unchecked(model):
        table[["residual_memory", "memory_beyond_lag", "measurement_noise"]] = np.nan
    return table


def unsettled(model: DriftModel) -> str | None:
    """The cause, if the estimate moves with the lag by more than its error and by more than a trifle."""
    plan, field = model.fit.plan, model.fit.solution.field
    if not plan.rivals:
        return None
    moved = np.linalg.norm(field.doubts[-len(plan.rivals) :], axis=2).max(axis=0)
    floor = np.maximum(
        1.5 * np.linalg.norm(field.sampling_error, axis=1), 0.02 * np.linalg.norm(field.value, axis=1)
    )
    if not np.any(moved > floor):
        return None
    lags = [*plan.rivals, plan.equation.lag]
    cause = WEAK_CAUSE if np.median(model.fit.strength) < WEAK else SLOW_CAUSE
    return (
        f"The drift of {listing(np.array(model.recording.nodes)[moved > floor].tolist())} does not settle "
        f"as the lag grows, so the intervals span the fits at lags {min(lags)} to {max(lags)}. {cause} See "
        "lag_evidence_."
    )


def too_coarse(model: DriftModel) -> str | None:
    plan = model.fit.plan
    if plan.rule_error > COARSE:
        return (
            "The sampling is too coarse for the dynamics: the trapezoid and Simpson rules differ by "
            f"{plan.rule_error:.0%} of the drift. The intervals allow for the rule's error, but only finer "
            "sampling removes it."
        )
    return None


def unchecked(model: DriftModel) -> str | None:
    plan = model.fit.plan
    if plan.memory.counts[:, 0].sum() < 0.1 * plan.memory.n_rows and plan.equation.lag == 0:
        return (
            "The runs are too short to tell whether there is measurement noise, which would make the damping "
            "too strong by more than the error bars. That takes three samples in a row."
        )
    return None


def notes(model: DriftModel) -> list[str]:
    """Findings for the summary, beyond those that the fit warns of."""
    plan, found = model.fit.plan, []
    if plan.remembers and len(plan.rungs) == 1:
        found.append("The residuals are correlated beyond the lag, which biases the fit. Try lag='auto'.")
    if plan.is_corrected:
        found.append("Powers and harmonics are corrected for measurement noise.")
    elif plan.memory.measurement_noise().any() and not model.function.design.terms.is_linear:
        found.append(
            "Measurement noise shifts nonlinear terms. Powers and harmonics are corrected for it, but only "
            "in the nested form, at a lag above 0, and where the lag or the rule is 'auto'."
        )
    if np.median(model.fit.strength) < WEAK:
        found.append(
            "The correlators are weak, so even the error bars are rough. Use a shorter lag or fewer terms."
        )
    return found

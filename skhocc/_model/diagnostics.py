"""What a user should know before trusting a fitted drift."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from skhocc._inference import ratio
from skhocc._inference.select import STRICT
from skhocc._inference.subsets import EXACT, Rival
from skhocc._model.equation import Baseline
from skhocc._report import unidentified
from skhocc._runs import Runs
from skhocc._runs.runs import PROBE_ROWS
from skhocc._runs.table import listing

if TYPE_CHECKING:
    from skhocc._model.drift import DriftModel

COARSE = 0.1  # the trapezoid's error at which even Simpson's is several per cent
MATERIAL = 0.02  # a change of the drift, relative to its size, that is worth a warning
PLAIN = 0.1  # the same, where the change is only inferred from the residuals
SHARED = 0.3  # the correlation of two nodes' noises that is worth a note
READINGS = {
    "flow": "a flow, dx/dt = f + noise",
    "map": "a map, x[k+1] = x[k] + f dt + noise",
    "inertial": "inertial, x'' = f + noise",
}


def concerns(model: "DriftModel") -> list[str]:
    found = (
        unidentified(model.full if model.full.lacks_rows.any() else model.solution),
        other_terms(model),
        _lacks_its_past(model) or _too_coarse(model) or _unsettled(model) or _cut_short(model),
        _weak(model),
        _unchecked(model),
    )
    return [*model.recording.findings.values(), *(message for message in found if message)]


def notes(model: "DriftModel") -> list[str]:
    plan, found = model.plan, rivals(model)
    if plan.is_correlated and len(plan.path.candidates) == 1 and not plan.path.is_cut_short:
        found.append("The residuals are correlated beyond the lag, which biases the fit. Try lag='auto'.")
    if model.shared_noise:
        found.append(model.shared_noise)
    if plan.equation.terms.design.variance is not None and plan.measurement_noise.any():
        found.append("Powers and harmonics are corrected for measurement noise.")
    elif plan.evident_noise.any() and not model.function.design.terms.is_linear:
        found.append(
            "Measurement noise shifts nonlinear terms. Powers and harmonics are corrected for it, but only "
            "in the nested form, at a lag above 0, and not under rule='euler' with a fixed lag."
        )
    return found


def noting_shared_noise(model: "DriftModel", runs: Runs) -> "DriftModel":
    """With a note if two nodes' residuals are strongly correlated, beyond chance and any solver's error."""
    size, rows = len(model.labels), runs.spread_rows(PROBE_ROWS, after=1)
    if size < 2 or len(rows) < 30 or model.full.lacks_rows.any():
        return model
    rest = replace(model.residuals, baseline=Baseline()).weighted(runs.window(rows, 1, 0, 1))[..., 0]
    rest -= rest.mean(axis=1, keepdims=True)
    rest *= (np.mean(rest**2, axis=1) > EXACT**2 * model.solution.field.size)[:, None]
    rest = ratio(rest, np.linalg.norm(rest, axis=1, keepdims=True))
    correlations = np.triu(rest @ rest.T, 1)
    first, second = divmod(int(np.argmax(np.abs(correlations))), size)
    if abs(value := correlations[first, second]) < max(
        SHARED, -special.ndtri(STRICT / size**2) / len(rows) ** 0.5
    ):
        return model
    note = (
        f"The noise is shared: that of {model.labels[first]!r} and {model.labels[second]!r} is correlated by "
        f"{value:.2f}. Links that act faster than the sampling show there, and not in the drift. See "
        "NoiseStructureEstimator(drift=..., structure='full').fit(X).edges()."
    )
    return replace(model, shared_noise=note)


def choices(model: "DriftModel") -> dict[str, str]:
    """What was given or chosen, for the summary."""
    plan, step, recording = model.plan, model.step, model.recording
    facts = {
        "Dynamics": READINGS[step.dynamics],
        "Lag": f"{plan.equation.lag} (tau = {plan.equation.lag * recording.dt:.6g})",
        "Rule": step.rule,
    }
    if np.isfinite(plan.rule_error):
        facts["Sampling"] = (
            f"the trapezoid rule's error is {100 * plan.rule_error:.2g}% of the drift"
            if plan.rule_error
            else "the trapezoid rule's error does not show"
        )
    if plan.equation.baseline:
        facts["Baseline removed"] = str(plan.equation.baseline)
    if plan.longest_bridge:
        facts["Gaps"] = (
            f"those of over {plan.longest_bridge - 1} rows are left out, since bridging them biases the fit"
        )
    if model.held:
        facts["Held inputs"] = listing(model.held)
    if plan.measurement_noise.any():
        facts["Measurement noise"] = f"in {recording.named(plan.measurement_noise > 0)}"
    if plan.equation.smoothing > 1:
        facts["Smoothing"] = f"the correlators are averaged over {plan.equation.smoothing} rows"
    if plan.equation.weights:
        facts["Weights"] = "rows count by the inverse of their noise"
    return facts


def lag_evidence(model: "DriftModel") -> pd.DataFrame:
    path, dt = model.plan.path, model.recording.dt
    rows = [
        (each.lag, each.lag * dt, each.strength, each.change, each.change_error) for each in path.candidates
    ]
    table = pd.DataFrame(rows, columns=["lag", "tau", "correlator_strength", "change", "change_stderr"])
    return table.assign(
        chosen=table.lag == path.lag, in_intervals=table.lag.isin(list(path.alternatives))
    ).set_index("lag")


def lag_coefficients(model: "DriftModel") -> pd.DataFrame:
    cells = np.nonzero(model.full.used)
    labels = {
        "node": np.array(model.recording.nodes, dtype=object)[cells[0]],
        "term": model.function.design.names(slice(None))[cells],
    }
    tables = [
        pd.DataFrame({"lag": each.lag, **labels, "estimate": each.coef[cells], "stderr": each.stderr[cells]})
        for each in model.plan.path.candidates
    ]
    return pd.concat(tables, ignore_index=True)


def by_node(model: "DriftModel", **columns: np.ndarray) -> pd.DataFrame:
    field = model.solution.field
    error = ratio(np.linalg.norm(field.stderr, axis=1), np.sqrt(field.size))
    return pd.DataFrame({"relative_error": error} | columns, pd.Index(model.recording.nodes, name="node"))


def node_diagnostics(model: "DriftModel") -> pd.DataFrame:
    autocovariance = model.plan.path.autocovariance
    beyond = np.argmax(autocovariance.ends - autocovariance.widths >= model.equation.lag)
    table = by_node(
        model,
        residual_memory=autocovariance.correlation[1],
        memory_beyond_lag=autocovariance.correlation[beyond],
        correlator_strength=np.minimum(model.strength, 1),
        measurement_noise=model.plan.evident_noise,
    )
    if _unchecked(model):
        table[["residual_memory", "memory_beyond_lag", "measurement_noise"]] = np.nan
    return table


def other_terms(model: "DriftModel") -> str | None:
    if not model.rivals:
        return None
    return (
        f"Other terms fit about as well, such as {_exchange(model, model.rivals[0])}. The intervals hold "
        "only if the printed terms are right, and summary() lists the others. A record from another start, "
        "or support=, can tell them apart."
    )


def rivals(model: "DriftModel") -> list[str]:
    return [
        f"With {_exchange(model, each)}, the fit is {each.odds:.2g} times as likely." for each in model.rivals
    ]


def _exchange(model: "DriftModel", rival: Rival) -> str:
    names, used, parts = model.function.design.names(slice(None)), model.solution.used, []
    for node in np.flatnonzero(np.any(rival.support != used, axis=1)):
        new, old = (
            listing(names[node, first[node] & ~second[node]].tolist())
            for first, second in ((rival.support, used), (used, rival.support))
        )
        change = f"{new} for {old}" if new and old else f"{new} added" if new else f"{old} dropped"
        parts.append(f"{change} in the equation of {model.recording.nodes[node]!r}")
    return " and ".join(parts)


def _lacks_its_past(model: "DriftModel") -> str | None:
    if model.for_links is None or (delays := model.for_links.recording.delays) == model.recording.delays:
        return None
    rows = ", ".join(map(str, sorted({each.rows for each in delays if each not in model.recording.delays})))
    return (
        f"Earlier rows act too, as in a map with the delays {rows}. edges() allows for them, but the "
        "equations lack them, and so are biased. Add them with delays=, and to any columns= of the basis."
    )


def _unsettled(model: "DriftModel") -> str | None:
    """If the estimate moves with the lag by more than its error, and by more than a trifle."""
    path, field = model.plan.path, model.solution.field
    if not path.alternatives:
        return None
    moved = np.linalg.norm(field.alternatives[-len(path.alternatives) :], axis=2).max(axis=0)
    moves = moved > np.maximum(1.5 * np.sqrt(field.variance), MATERIAL * np.sqrt(field.size))
    if not moves.any():
        return None
    lags = [*path.alternatives, path.lag]
    return (
        f"The drift of {model.recording.named(moves)} does not settle as the lag grows, so the intervals "
        f"span the fits at lags {min(lags)} to {max(lags)} (see lag_evidence_). Something slow is missing "
        "from the equations. If plot.drift shows the data straying from the curve, it is a term: raise the "
        "order. Otherwise it is a variable that was not measured, or noise as slow as the dynamics."
    )


def _cut_short(model: "DriftModel") -> str | None:
    """If the residuals call for a longer lag than the correlators allow."""
    plan = model.plan
    autocovariance = plan.path.autocovariance
    correlation = ratio(autocovariance.excess.value[1], autocovariance.mean_square)
    # It biases the damping by about twice as much.
    error = np.sqrt(ratio(model.full.field.variance, model.full.field.size))
    matters = 2 * np.abs(correlation) > np.maximum(error, PLAIN)
    if not (plan.path.is_cut_short and plan.equation.lag == 0 and plan.is_correlated and matters.any()):
        return None
    return (
        f"Successive residuals of {model.recording.named(matters)} are correlated, which biases the "
        "coefficients by more than their errors, and the state forgets too fast for a lag to help. Terms "
        "are missing, rows further back act too, or measurement noise is loud. Raise the order, or sample "
        "more finely."
    )


def _too_coarse(model: "DriftModel") -> str | None:
    plan = model.plan
    # Noise that the correlators share, or that drowns them, also parts the two rules.
    is_noisy = 4 * plan.evident_noise > plan.path.autocovariance.mean_square * model.recording.dt**2
    is_spoilt = (plan.equation.lag == 0 and is_noisy.any()) or model.is_weak.mean() >= 0.5
    if plan.rule_error > COARSE and not is_spoilt:
        return (
            "The sampling is too coarse for the dynamics: the trapezoid and Simpson rules differ by "
            f"{plan.rule_error:.0%} of the drift. The intervals allow for the rule's error, but only finer "
            "sampling removes it."
        ) + " If the state jumps from row to row, give dynamics='map'." * (not model.step.is_inertial)
    return None


def _weak(model: "DriftModel") -> str | None:
    plan, is_weak = model.plan, model.is_weak & ~model.solution.lacks_rows
    if not is_weak.any():
        return None
    cause = "The earlier state says too little of the terms. Sample more finely, or use fewer terms."
    if plan.equation.lag > 1:
        cause = "The state has forgotten too much over the lag. Shorten it, or use fewer terms."
    elif plan.is_tapered and not model.step.is_map:
        cause = (
            "Some combination of the terms is mostly measurement noise at the states that were visited. "
            "Use fewer terms, or sparse=True."
        )
    return (
        f"At lag {plan.equation.lag} the correlators are weak for {model.recording.named(is_weak)}, so the "
        f"coefficients are poorly determined, and even their error bars are rough. {cause}"
    )


def _unchecked(model: "DriftModel") -> str | None:
    rows, pairs = model.plan.path.autocovariance.counts[:2]
    if pairs < 0.1 * rows and model.equation.lag == 0:
        return (
            "The runs are too short to tell whether there is measurement noise, which would make the damping "
            "too strong by more than the error bars. That takes three samples in a row."
        )
    return None

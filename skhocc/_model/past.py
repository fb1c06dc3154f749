"""What a fitted drift lacks of earlier rows. A scan proposes delays, and a whole fit confirms them."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from skhocc._inference.links import incidence_of, link_p_values
from skhocc._inference.select import STRICT, combined
from skhocc._model.choices import Pilots
from skhocc._model.choices.delays import FARTHEST, NEAR, Scan, rows_with_a_past, shared_delays
from skhocc._model.choices.dynamics import HASTY
from skhocc._model.drift import DriftModel
from skhocc._model.equation import DriftEquation
from skhocc._model.plan import Plan
from skhocc._model.solving import Task
from skhocc._model.step import Step
from skhocc._runs.delays import Delays
from skhocc._runs.source import Source
from skhocc._terms import SHARED, Factor, Term, Terms

FEWEST_ROWS = 30
HIGHEST_POWER = 3
PROBE_ROWS = 128


def looking_back(model: DriftModel, task: Task, source: Source) -> DriftModel:
    """With a warning of an input's missing delay, and with another fit for the links where they need one."""
    recording = model.recording
    if recording.owners is None or task.terms.is_opaque or not recording.is_forward:
        return model
    if task.runs.steps is None and task.runs.targets is None and task.correlators is None:
        with suppress(ValueError):  # the rows may be too few for a longer past
            if _may_be_a_map(model, task) and (longer := _with_its_past(model, task, source)) is not None:
                return replace(model, for_links=longer)
            model = replace(model, recording=recording.noting("delay", _missing_delay(model, task)))
    if task.is_crowded and not task.sparse:
        return replace(model, for_links=replace(task, sparse=True).solve(source))
    return model


def _missing_delay(model: DriftModel, task: Task) -> str | None:
    recording, owners = model.recording, model.recording.owners or ()
    powers = {each.column for term in task.terms.terms for each in term.factors if each.kind == "power"}
    inputs = sorted(set(recording.origins[list(powers)].tolist()) - {*owners, *task.runs.positions})
    if not inputs or (found := _scan(model, task, FARTHEST, scan_lag(model.plan))) is None:
        return None
    scan, reach = found
    (is_clear, gain, delay), column = max(
        (
            scan.best(
                partial(scan.earlier, [each], is_mean=moves(model.step, each)),
                1 + np.arange(reach),
                len(inputs),
            ),
            each,
        )
        for each in inputs
    )
    if not (is_clear or (gain and model.plan.evident_noise.any())) or (column, delay) in recording.delays:
        return None
    task, lag = _with_powers(task, [(column, delay)], 1), model.equation.lag
    if 1 < (longer := task.solve()).equation.lag < lag:  # it may only make up for coloured noise's bias
        longer = task.giving(lag=lag).solve()
    if not _p_value_beyond(longer, recording.delays) < STRICT / reach:
        return None
    return (
        f"The residuals follow the input {recording.columns[column]!r} of {delay} row{'s' * (delay > 1)} "
        "earlier, so the coefficients are biased by more than their errors. Give "
        f"delays={longer.recording.delays.by_name(recording.present)}, or delays='auto'."
    )


def _with_its_past(model: DriftModel, task: Task, source: Source) -> DriftModel | None:
    """A map with all columns at each delay that explains its residuals; None if there is none."""
    terms, found = task.terms, list[int]()
    single = [len(each) == 1 for each in terms.reads or ()] & (terms.owners == SHARED)
    order = int(np.clip(terms.degrees[single].max(initial=1), 1, HIGHEST_POWER))
    # Measurement noise also makes earlier rows matter. Only if it cannot account for them are they counted.
    for lag in dict.fromkeys([scan_lag(model.plan), 0]):
        if (scan := _scan(model, task, NEAR, lag)) is None or not (found := shared_delays(*scan, order)):
            return None
    read = sorted({int(model.recording.origins[column]) for each in terms.reads or () for column in each})
    longer = _with_powers(task, [(column, each) for column in read for each in found], order)
    longer = replace(longer, sparse=task.sparse or longer.is_crowded)
    longer = longer.giving(dynamics="map", rule="euler") if model.step.is_map else longer
    fitted = longer.giving(baseline=(baseline := model.equation.baseline)).solve(source)
    if not (fitted.step.is_map and _p_value_beyond(fitted, model.recording.delays) < STRICT):
        return None
    # The past may have passed for levels.
    return longer.solve(source) if baseline and baseline != task.given.baseline else fitted


def _may_be_a_map(model: DriftModel, task: Task) -> bool:
    """Earlier rows that act can make a map look like a coarse flow."""
    if model.step.is_map or task.given.dynamics is not None or model.full.lacks_rows.any():
        return model.step.is_map
    return bool(np.median(model.residuals.own_slopes(task.runs, PROBE_ROWS)) < HASTY)


def _p_value_beyond(model: DriftModel, known: Delays) -> float:
    """That it needs no delays but these."""
    is_new = np.array([each not in known for each in model.recording.delays])
    return float(delay_p_values(model, is_new - 1)[0]) if is_new.any() else 1.0


def scan_lag(plan: Plan) -> int:
    return int(plan.equation.lag > 0 and plan.evident_noise.any()) + plan.equation.step.is_inertial


def moves(step: Step, column: int) -> bool:
    """Whether a column acts with its mean over a step."""
    return step.rule != "euler" and column not in step.held


def _scan(model: DriftModel, task: Task, farthest: int, lag: int) -> tuple[Scan, int] | None:
    """Of the model's residuals; at its shortest lag, since a missing delay lengthens the lag."""
    runs, fitted = task.runs, model.equation
    rows, reach = rows_with_a_past(runs, farthest, fitted.terms.design.n_shared)
    if len(rows) < FEWEST_ROWS or not reach or model.full.lacks_rows.any():
        return None
    residuals = replace(model, solution=model.full).residuals
    if fitted.lag != lag or fitted.baseline:
        plain = DriftEquation(fitted.terms.corrected(None), fitted.nodes, fitted.dt)
        pilots = Pilots(runs, plain, model.plan.support, model.recording.owners)
        equation = replace(plain, lag=lag, step=fitted.step)
        if not pilots.small.strength(equation):
            return None
        residuals = pilots.residuals(pilots.small, equation)
    return Scan.of(runs, rows, residuals, lag), reach


def _with_powers(task: Task, pairs: list[tuple[int, int]], order: int) -> Task:
    """With these delayed columns too, and their powers as further terms."""
    runs, old = task.runs, task.runs.delays
    new = [each for each in Delays.of(pairs) if each not in old]
    longer = task.with_delays(Delays([*old, *new]))
    places = range(len(runs.names), len(longer.runs.names))
    more = [Term((Factor("power", place, power),)) for power in range(1, order + 1) for place in places]
    return longer.with_terms(Terms(tuple(longer.runs.names), (*task.terms.terms, *more)))


def delay_p_values(model: DriftModel, sources: np.ndarray) -> np.ndarray:
    """That no equation needs a source, given that of each delayed column, or -1."""
    sources = np.append(np.full(len(model.recording.present), -1), sources)
    incidence = incidence_of(model.function.design.terms, sources)
    p_values = link_p_values(model.solution, incidence, None, model.plan.screened)
    return np.array([combined(each) for each in np.nan_to_num(p_values, nan=1).T])

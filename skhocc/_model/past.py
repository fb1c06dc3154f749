"""What earlier rows add to a drift. A scan proposes delays, and a fit with all its choices confirms them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np

from skhocc._inference.links import incidence_of, link_p_values
from skhocc._inference.select import STRICT, combined
from skhocc._model.choices import Pilots, plan_drift
from skhocc._model.choices.delays import FARTHEST, NEAR, Scan, rows_with_a_past, shared_delays
from skhocc._model.drift import DriftModel
from skhocc._model.equation import DriftEquation
from skhocc._model.plan import Plan
from skhocc._model.residuals import Residuals
from skhocc._model.solving import Task
from skhocc._model.step import Step
from skhocc._runs.delays import Delays
from skhocc._runs.source import Source
from skhocc._terms import SHARED, Factor, Term, Terms

MOST_FOUND = 32
FEWEST_ROWS = 30
HIGHEST_POWER = 3


def find_delays(task_with: Callable[[Delays], Task]) -> Delays:
    """One at a time, each moved to where the basis fits best; then less those that prove needless."""
    plain, found = task_with(Delays()), Delays()
    rows, reach = rows_with_a_past(plain.runs, FARTHEST, len(plain.terms))
    if len(rows) < FEWEST_ROWS or not reach or plain.runs.steps is not None:
        return found
    columns = range(len(plain.runs.names))

    @cache
    def pilots(delays: Delays) -> Pilots:
        return task_with(delays).pilots()[0]

    def residuals(delays: Delays, step: Step, lag: int) -> Residuals | None:
        own = pilots(delays)
        held = own.runs.with_copies(each for each in step.held if each in columns)
        equation = replace(own.equation, lag=lag, step=replace(step, held=held))
        return own.residuals(own.small, equation) if own.small.strength(equation) else None

    def misfit(delays: Delays, step: Step, lag: int) -> float:
        if (own := residuals(delays, step, lag)) is None:
            return np.inf
        rest = own.weighted(pilots(delays).runs.window(rows, 1, 0, 1))
        return float(np.log(np.sum(rest**2, axis=(1, 2)) + 1e-300).sum())

    while len(found) < MOST_FOUND:
        plan = plan_drift(pilots(found), plain.given)
        step, lag = plan.equation.step, 0 if found and plan.equation.step.is_map else _scan_lag(plan)
        if (own := residuals(found, step, lag)) is None:
            break
        scan = Scan.of(pilots(found).runs, rows, own, lag)
        gain, column, delay = _best_single(
            scan, columns, reach, step, min(plain.terms.degrees.max(), HIGHEST_POWER)
        )
        if not gain or (column, delay) in found:
            break
        for stride in 16, 8, 4, 2, 1:
            near = [each for each in (delay, delay - stride, delay + stride) if 0 < each <= reach]
            delay = min(near, key=lambda each: misfit(Delays.of([*found, (column, each)]), step, lag))
        if (column, delay) in found:
            break
        found = Delays.of([*found, (column, delay)])
        pilots.cache_clear()
    while found and (task := task_with(found)).terms.reads is not None:
        p_values = _p_values(replace(task, sparse=task.is_crowded).solve(), np.arange(len(found)))
        if p_values.max() < STRICT / reach:
            break
        found = Delays(each for at, each in enumerate(found) if at != np.argmax(p_values))
    return found


def looking_back(model: DriftModel, task: Task, source: Source) -> DriftModel:
    """With a warning of an input's missing delay, and with another fit for the links where they need one."""
    recording = model.recording
    if recording.owners is None or task.terms.is_opaque or not recording.is_forward:
        return model
    if task.runs.steps is None and task.runs.targets is None and task.correlators is None:
        with suppress(ValueError):  # the rows may be too few for a longer past
            model = replace(model, recording=recording.noting("delay", _missing_delay(model, task)))
            if model.step.is_map and (longer := _with_its_past(model, task, source)) is not None:
                return replace(model, for_links=longer)
    if task.is_crowded and not task.sparse:
        return replace(model, for_links=replace(task, sparse=True).solve(source))
    return model


def _missing_delay(model: DriftModel, task: Task) -> str | None:
    recording, owners = model.recording, model.recording.owners or ()
    powers = {each.column for term in task.terms.terms for each in term.factors if each.kind == "power"}
    inputs = sorted(set(recording.origins[list(powers)].tolist()) - set(owners))
    if not inputs or (found := _scan(model, task, FARTHEST, _scan_lag(model.plan))) is None:
        return None
    gain, column, delay = _best_single(found[0], inputs, found[1], model.step, 1)
    if not gain or (column, delay) in recording.delays:
        return None
    longer = _with_powers(task, [(column, delay)], 1).solve()
    is_new = np.array([each == (column, delay) for each in longer.recording.delays])
    if not _p_values(longer, is_new - 1)[0] < STRICT / found[1]:
        return None
    return (
        f"The residuals follow the input {recording.columns[column]!r} of {delay} row{'s' * (delay > 1)} "
        "earlier, so the coefficients are biased by more than their errors. Give "
        f"delays={longer.recording.delays.by_name(recording.measured)}, or delays='auto'."
    )


def _with_its_past(model: DriftModel, task: Task, source: Source) -> DriftModel | None:
    """A map with all columns at each delay that explains its residuals; None if there is none."""
    terms, found = task.terms, list[int]()
    single = [len(each) == 1 for each in terms.reads or ()] & (terms.owners == SHARED)
    order = int(np.clip(terms.degrees[single].max(initial=1), 1, HIGHEST_POWER))
    # Measurement noise also makes earlier rows matter. Only if it cannot account for them are they counted.
    for lag in dict.fromkeys([_scan_lag(model.plan), 0]):
        if (scan := _scan(model, task, NEAR, lag)) is None or not (found := shared_delays(*scan, order)):
            return None
    read = sorted({int(model.recording.origins[column]) for each in terms.reads or () for column in each})
    longer = _with_powers(task, [(column, each) for column in read for each in found], order)
    given = replace(task.given, dynamics="map", rule="euler")
    if not model.equation.baseline:  # a longer past leaves less need for one
        given = replace(given, baseline=model.equation.baseline)
    fitted = replace(longer, given=given, sparse=task.sparse or longer.is_crowded).solve(source)
    is_new = np.array([each not in model.recording.delays for each in fitted.recording.delays])
    return fitted if is_new.any() and _p_values(fitted, is_new - 1)[0] < STRICT else None


def _scan_lag(plan: Plan) -> int:
    return int(plan.equation.lag > 0 and plan.evident_noise.any())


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


def _best_single(
    scan: Scan, columns: Sequence[int], reach: int, step: Step, order: int
) -> tuple[float, int, int]:
    """The gain, the column and the delay."""
    delays, found = 1 + np.arange(reach), []
    for column in columns:
        is_mean = step.rule != "euler" and column not in step.held
        gain, delay = scan.best([column], delays, order, is_mean, len(columns))
        found.append((gain, column, delay))
    return max(found)


def _with_powers(task: Task, pairs: list[tuple[int, int]], order: int) -> Task:
    """With these delayed columns too, and their powers as further terms."""
    runs, old = task.runs, task.runs.delays
    new = [each for each in Delays.of(pairs) if each not in old]
    longer = task.with_delays(Delays([*old, *new]))
    places = range(len(runs.names), len(longer.runs.names))
    more = [Term((Factor("power", place, power),)) for power in range(1, order + 1) for place in places]
    mask = task.mask
    if mask is not None:  # an equation that may not read a column does not read its past
        origins = longer.recording.origins
        may_read = mask @ incidence_of(task.terms, origins[: len(runs.names)])[:-2].toarray()
        mask = np.hstack([mask, *[may_read[:, origins[len(runs.names) :]]] * order])
    return replace(longer, terms=Terms(tuple(longer.runs.names), (*task.terms.terms, *more)), mask=mask)


def _p_values(model: DriftModel, sources: np.ndarray) -> np.ndarray:
    """That no equation needs a source, given that of each delayed column, or -1."""
    sources = np.append(np.full(len(model.recording.measured), -1), sources)
    incidence = incidence_of(model.function.design.terms, sources)
    p_values = link_p_values(model.solution, incidence, model.plan.screened)
    return np.array([combined(each) for each in np.nan_to_num(p_values, nan=1).T])

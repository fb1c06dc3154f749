"""From `HOCCRegressor`'s parameters and data to the equation that it has to solve."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from skhocc._likelihood.fit import FEW_ROWS
from skhocc._model import Recording
from skhocc._model.constraint import given_constraints
from skhocc._model.delay_search import find_delays
from skhocc._model.equation import Baseline
from skhocc._model.method import METHODS
from skhocc._model.parameters.start import started
from skhocc._model.plan import Given, given_baseline
from skhocc._model.solving import Task
from skhocc._model.step import DYNAMICS, RULES
from skhocc._parameters import (
    chosen,
    given_delays,
    given_weights,
    is_auto,
    lag_in_samples,
    one_of,
    smoothing_rows,
    support_masks,
    variances,
)
from skhocc._runs import Runs, Table, check_nodes, column_positions, read_runs, read_table
from skhocc._runs.alignment import align
from skhocc._runs.checks import check_margins, wrapped_columns
from skhocc._runs.cleaning import Cleaning
from skhocc._runs.clock import Span
from skhocc._runs.delays import Delays
from skhocc._runs.importance import weighted_runs
from skhocc._runs.order import UNRELATED, repeats_rows
from skhocc._runs.source import Source
from skhocc._runs.table import listing
from skhocc._runs.targets import owners_of, read_targets
from skhocc._runs.velocities import with_velocities
from skhocc._terms import Terms
from skhocc.basis._base import terms_of


class Settings(Protocol):
    basis: Any
    method: str
    lag: int | str
    tau: Span | None
    dt: Span | None
    dynamics: str
    rule: str
    held: Any
    measurement_noise: Any
    smoothing: int | str
    baseline: Any
    outliers: Any
    weights: Any
    constraints: Any
    correlators: Any
    support: Any
    inputs: Any
    delays: Any
    sparse: bool
    fit_intercept: bool


def read_problem(settings: Settings, source: Source, may_force: bool = False) -> tuple[Runs, Recording]:
    """The checked runs, and which of their columns the equations belong to.

    With `may_force`, gaps that leave too few rows are bridged anyhow, as a start for the likelihood.
    """
    (X, y, time, trajectory), is_nested = source.pilot, settings.basis is not None
    if not is_nested and y is None:
        raise ValueError(
            "Without a basis, HOCCRegressor requires y to be passed, but the target y is None. If X holds "
            "the states, give a basis: HOCCRegressor(PolynomialBasis()).fit(X). If X holds terms, as in a "
            "Pipeline, give their states' velocities: fit(X, velocities(X))."
        )
    if not is_nested and settings.inputs is not None:
        raise ValueError(
            "inputs needs the nested form. In a Pipeline, leave the inputs' columns out of y instead."
        )
    if y is not None and settings.delays not in (None, 0, {}):
        raise ValueError("delays needs the nested form, without y: HOCCRegressor(basis, delays=...).fit(X).")
    is_inertial = chosen(settings.dynamics, "dynamics", DYNAMICS) == "inertial"
    if is_inertial and y is not None:
        raise ValueError(
            "dynamics='inertial' takes positions alone, without y: HOCCRegressor(basis, ...).fit(X). If the "
            "velocities were measured, make them columns of X and leave dynamics out."
        )
    table, targets = read_table(X), read_targets(y)
    runs = weighted_runs(
        lambda rows: read_runs(rows, targets, dt=settings.dt, time=time, trajectory=trajectory),
        table,
        source.sample_weight,
    )
    inputs = [] if settings.inputs is None else column_positions(settings.inputs, runs.names, "inputs")
    owners = [column for column in range(len(runs.names)) if column not in inputs]
    if not owners:
        raise ValueError("Every column is an input, so there is no node to fit.")
    cleaning = Cleaning.of(
        runs,
        settings.outliers,
        inputs=tuple(inputs),
        holds_states=is_nested,
        is_plain=is_as_printed(settings) and settings.dynamics != "map",
    )
    whole, runs = runs, cleaning(runs)
    if may_force and runs.cells is not None and runs.count(0, 1) < min(len(runs.values) / 10, FEW_ROWS):
        runs = (cleaning := replace(cleaning, is_forced=True))(whole)
    check_margins(runs, 0, int(targets is None))
    if targets is None:
        check_nodes(runs, owners)
        if settings.dynamics != "map" and (wrapped := wrapped_columns(whole, owners)):
            raise ValueError(
                f"Column {runs.names[wrapped[0]]!r} jumps by 2 pi, as a wrapped angle does, and each jump "
                "would pass for motion. Apply np.unwrap to it, or use PhaseNetworkEstimator. If it does "
                "jump, give dynamics='map'."
            )
        nodes = [runs.names[owner] for owner in owners]
        if is_inertial:
            if taken := [node for node in nodes if f"{node}'" in runs.names]:
                raise ValueError(
                    f"The velocity of {taken[0]!r} would have the name of another column. Rename it."
                )
            cleaning = replace(cleaning, positions=tuple(owners))
            check_margins(runs := with_velocities(runs, cleaning.positions), 1, 1)
        return runs, Recording.of(runs, nodes, runs.velocity_columns or owners, settings.dt, cleaning)

    matched = owners_of(targets, runs, owners) if is_nested else None
    alignment = align(runs, targets, holds_states=is_nested, owners=matched)
    nodes = targets.names if matched is None else [runs.names[owner] for owner in matched]
    recording = Recording.of(alignment.runs, nodes, matched, settings.dt, cleaning)
    return alignment.runs, replace(
        recording,
        is_scalar=targets.is_flat,
        is_forward=alignment.is_forward and "order" not in recording.findings,
        is_step_known=alignment.shows_step or runs.unit != "sample",
    )


def is_as_printed(settings: Settings) -> bool:
    """Whether the parameters ask for Eq. 11 and nothing more."""
    return settings.rule == "euler" and not (is_auto(settings.lag) and settings.tau is None)


def refuse_resampled(runs: Runs, recording: Recording, uses_neighbours: bool) -> None:
    """Unrelated rows with a y can be fitted one by one, if each counts once."""
    if "order" in recording.findings and runs.targets is not None and (uses_neighbours or repeats_rows(runs)):
        raise ValueError(
            f"{UNRELATED} A lag, a rule and the error bars all need each row once, in time order."
        )


def pose(settings: Settings, runs: Runs, recording: Recording) -> Task:
    """The task that the parameters set, with any delays that they give or leave to the data."""
    intercept = bool(one_of(settings.fit_intercept, "fit_intercept", (False, True)))
    sparse = bool(one_of(settings.sparse, "sparse", (False, True)))
    constraints = given_constraints(settings.constraints)
    bare = Task(
        runs, recording, given_choices(settings, runs, recording), Terms((), ()), intercept, sparse=sparse
    )
    task_with = partial(_with_delays, settings, bare)
    task = task_with(
        find_delays(task_with) if is_auto(settings.delays) else given_delays(settings.delays, runs)
    )
    if task.recording.has_delayed_nodes and settings.method == "likelihood":
        raise ValueError("method='likelihood' takes delays of inputs, but not of nodes. Use method='auto'.")
    task = replace(task, constraints=constraints)
    return started(task) if task.terms.parameters else task


def _with_delays(settings: Settings, bare: Task, delays: Delays) -> Task:
    """A support that names no delayed term lets each equation read the past of the columns that it reads."""
    task = bare.with_delays(delays)
    table = task.runs.clean_table
    terms = (
        Terms.of_columns(task.runs.names)
        if settings.basis is None
        else node_terms(settings.basis, task.runs, table)
    )
    if settings.correlators is not None:
        task = replace(task, correlators=node_terms(settings.correlators, task.runs, table))
    if delays and settings.support is not None and terms.reads is not None:
        with suppress(ValueError):
            return _with_support(
                task, node_terms(settings.basis, bare.runs, bare.runs.clean_table), settings.support
            ).with_terms(terms)
    return _with_support(task, terms, settings.support)


def node_terms(basis: Any, runs: Runs, table: Table) -> Terms:
    """With inertia, the terms that a position owns go to the equation of its velocity."""
    return terms_of(basis, table).handed_over(dict(zip(runs.positions, runs.velocity_columns, strict=True)))


def _with_support(task: Task, terms: Terms, support: Any) -> Task:
    mask, constants = support_masks(support, task.recording.nodes, terms.names)
    if constants is not True and not task.intercept and "1" not in terms.names:
        raise ValueError("support names the constant, '1', but fit_intercept is False.")
    return replace(task, terms=terms, mask=mask, constants=constants)


def given_method(settings: Settings, source: Source) -> str | None:
    """None leaves it to the data. The parameters of the paper's method ask for that method."""
    method = chosen(settings.method, "method", METHODS)
    is_possible = settings.basis is not None and source.y is None and not source.is_lazy
    if method == "likelihood" and not is_possible:
        raise ValueError(
            "method='likelihood' follows the states themselves, in memory: use the nested form, "
            "HOCCRegressor(basis).fit(X), with no y and no Dask."
        )
    is_weighted = source.sample_weight is not None or given_weights(settings.weights) is True
    if method == "likelihood" and is_weighted:
        raise ValueError("Rows are weighted only by method='correlations', or 'auto'.")
    is_set = (
        is_weighted
        or settings.tau is not None
        or settings.correlators is not None
        or not is_auto(settings.lag)
        or not is_auto(settings.rule)
    )
    return method or ("correlations" if is_set or not is_possible else None)


def given_choices(settings: Settings, runs: Runs, recording: Recording) -> Given:
    """The choices that the parameters make, or that follow from them."""
    lag = lag_in_samples(settings.lag, settings.tau, runs, recording.is_step_known)
    dynamics, rule = chosen(settings.dynamics, "dynamics", DYNAMICS), chosen(settings.rule, "rule", RULES)
    refuse_resampled(runs, recording, bool(lag) or rule not in (None, "euler"))
    if dynamics == "map" and rule not in (None, "euler"):
        raise ValueError(f"A map has nothing between its rows to average over, so it takes no rule={rule!r}.")
    if dynamics == "inertial" and (lag == 0 or rule == "euler"):
        raise ValueError(
            "With inertia, lag=0 and rule='euler' misjudge the damping however fine the sampling is, since a "
            "velocity shares its noise with the acceleration. Leave both at 'auto'."
        )
    if dynamics == "map":
        recording.check_equal_steps(runs)
    if rule not in (None, "euler") or not recording.is_forward:
        dynamics = dynamics or "flow"
    noise = variances(settings.measurement_noise, recording.nodes)
    baseline = given_baseline(settings.baseline, runs)
    if noise is None and is_as_printed(settings):
        noise = np.zeros(len(recording.nodes))
    is_possible = settings.method != "likelihood" and settings.fit_intercept
    if isinstance(baseline, Baseline) and baseline and not is_possible:
        raise ValueError("A baseline needs fit_intercept=True, and is removed only by method='correlations'.")
    if isinstance(baseline, str) and (
        is_as_printed(settings) or "order" in recording.findings or not is_possible
    ):
        baseline = Baseline()
    held = None
    if isinstance(settings.held, bool | float):
        raise ValueError(f"held must be 'auto' or a list of inputs, such as []; got {settings.held!r}.")
    if not is_auto(settings.held):
        held = (
            ()
            if settings.held is None
            else tuple(sorted(column_positions(settings.held, runs.names, "held")))
        )
        if held and recording.owners is None:
            raise ValueError("held needs the nested form: HOCCRegressor(basis, inputs=..., held=...).")
        if nodes := [
            runs.names[column] for column in held if column in (*runs.positions, *(recording.owners or ()))
        ]:
            raise ValueError(f"Only inputs can be held, and inputs= does not name {listing(nodes)}.")
    rule = rule or (None if recording.is_forward else "euler")
    is_weighted = given_weights(settings.weights, settings.correlators)
    if is_weighted is None and is_as_printed(settings):
        is_weighted = False
    return Given(dynamics, rule, lag, held, noise, smoothing_rows(settings.smoothing), baseline, is_weighted)

"""From `HOCCRegressor`'s parameters and data to the equation that it has to solve."""

from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from skhocc._drift.model import Recording
from skhocc._moments import RULES, DriftEquation, whiten
from skhocc._moments.whitening import TOLERANCE, tolerance_of
from skhocc._parameters import lag_in_samples, one_of, support_mask
from skhocc._runs import Runs, check_nodes, column_positions, read_runs, read_table
from skhocc._runs.alignment import align
from skhocc._runs.checks import check_margins
from skhocc._runs.outliers import check_codes, find_spike
from skhocc._runs.targets import owners_of, read_targets
from skhocc._solution import Plan, plan_drift
from skhocc._terms import SHARED, Design, Terms
from skhocc.basis._base import terms_of


class Settings(Protocol):
    basis: Any
    lag: int | str
    tau: float | None
    dt: float | None
    rule: str
    correlators: Any
    support: Any
    inputs: Any
    fit_intercept: bool


def read_problem(settings: Settings, X: Any, y: Any, time: Any, trajectory: Any) -> tuple[Runs, Recording]:
    """The checked runs, and which of their columns the equations belong to."""
    is_nested = settings.basis is not None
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
    table, targets = read_table(X), read_targets(y)
    runs = read_runs(table, targets, dt=settings.dt, time=time, trajectory=trajectory)
    inputs = [] if settings.inputs is None else column_positions(settings.inputs, runs.names, "inputs")
    owners = [column for column in range(len(runs.names)) if column not in inputs]
    if not owners:
        raise ValueError("Every column is an input, so there is no node to fit.")
    if targets is None:
        check_nodes(runs, owners)
        recording = Recording.of(runs, [runs.names[owner] for owner in owners], owners)
        return runs, recording.noting("spike", find_spike(runs, owners, recording.sample))

    alignment = align(runs, targets, holds_states=is_nested)
    matched = owners_of(targets, runs, owners) if is_nested else None
    nodes = targets.names if matched is None else [runs.names[owner] for owner in matched]
    recording = Recording.of(alignment.runs, nodes, matched)
    if matched:
        check_codes(runs, matched, recording.sample)
        recording = recording.noting("spike", find_spike(runs, matched, recording.sample))
    return alignment.runs, replace(recording, is_scalar=targets.is_flat, is_forward=alignment.is_forward)


def checked_piece(recording: Recording, runs: Runs) -> Runs:
    """A later piece of the recording, unless it holds a code for missing data."""
    own = runs.values[runs.spread_rows(len(recording.sample))]
    check_codes(runs, recording.owners or [], np.vstack([recording.sample, own]))
    return runs


def plan_problem(settings: Settings, runs: Runs, recording: Recording) -> Plan:
    """Lay out the terms, and choose what was left to choose."""
    lag = lag_in_samples(settings.lag, settings.tau, runs.dt)
    rule = None if one_of(settings.rule, "rule", ("auto", *RULES)) == "auto" else settings.rule
    rule = rule or (None if recording.is_forward else "euler")
    intercept = bool(one_of(settings.fit_intercept, "fit_intercept", (False, True)))
    margins = lag or 0, int(runs.targets is None or rule != "euler")
    check_margins(runs, *margins)

    def laid_out(terms: Terms, tolerance: float = TOLERANCE) -> Any:
        terms.check_owners(recording.owners)
        if len(terms) + intercept == 0:
            raise ValueError("The model has no terms: the basis is empty and fit_intercept is False.")
        owners = recording.owners or [SHARED] * len(recording.nodes)
        return whiten(
            Design(terms, owners, intercept, dense=settings.correlators is not None),
            runs,
            *margins,
            tolerance,
        )

    if settings.basis is None:
        terms = laid_out(Terms.of_columns(runs.names), tolerance_of(runs.values))
    else:
        terms = laid_out(terms_of(settings.basis, runs.table))
    correlators = (
        None if settings.correlators is None else laid_out(terms_of(settings.correlators, runs.table))
    )
    support = terms.design.support(support_mask(settings.support, recording.nodes, terms.design.terms.names))
    nodes = np.array(recording.owners) if runs.targets is None else None
    # A fixed lag and rule ask for Eq. 11 as it stands, on which the two forms agree.
    owners = recording.owners if recording.is_forward and (lag is None or rule is None) else None
    held = () if owners is None else _held_inputs(runs, owners)
    plan = plan_drift(
        runs, DriftEquation(terms, nodes, runs.dt, correlators=correlators, held=held), support, lag, rule
    )
    return plan if owners is None else plan.corrected(owners, len(runs.names))


def _held_inputs(runs: Runs, owners: list[int]) -> tuple[int, ...]:
    """The inputs that move in steps: they mostly keep their value from one row to the next."""
    inputs = np.setdiff1d(np.arange(len(runs.names)), owners)
    rows = runs.spread_rows(1000 if len(inputs) else 1, after=1)[:, None]
    return tuple(
        inputs[np.mean(runs.values[rows + 1, inputs] == runs.values[rows, inputs], axis=0) > 0.4].tolist()
    )

"""From `NoiseStructureEstimator`'s parameters and data to the equation that it has to solve."""

from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from skhocc._estimators.drift.problem import node_terms, refuse_resampled
from skhocc._model import DriftModel, Recording
from skhocc._model.noise.elements import Elements
from skhocc._model.noise.equation import NoiseEquation
from skhocc._model.noise.model import residuals_of
from skhocc._model.noise.plan import NoisePlan, plan_as_printed, plan_noise
from skhocc._model.noise.solving import with_noise_weights
from skhocc._moments import Whitening, whiten
from skhocc._moments.whitening import TOLERANCE, tolerance_of
from skhocc._parameters import check_lag, given_weights, lag_in_samples, one_of, support_masks, variances
from skhocc._runs import Runs, read_runs, read_table
from skhocc._runs.alignment import EXACT, squared_correlation
from skhocc._runs.checks import check_margins
from skhocc._runs.cleaning import Cleaning
from skhocc._runs.clock import Span
from skhocc._runs.importance import weighted_runs
from skhocc._runs.runs import PROBE_ROWS
from skhocc._runs.source import Source
from skhocc._runs.targets import owners_of, read_targets
from skhocc._terms import SHARED, Design, Term, Terms

MOST_COEFFICIENTS = 5_000_000


class Settings(Protocol):
    basis: Any
    lag: int | str
    tau: Span | None
    dt: Span | None
    structure: str
    correlators: Any
    support: Any
    measurement_noise: Any
    link: str
    weights: Any
    fit_intercept: bool
    as_printed: bool


def read_residuals(settings: Settings, source: Source) -> tuple[Runs, Recording]:
    """The runs of a given y, and which columns of X its nodes are, where X holds the states."""
    X, y, time, trajectory = source.pilot
    targets = read_targets(y)
    assert targets is not None
    runs = weighted_runs(
        lambda rows: read_runs(rows, targets, dt=settings.dt, time=time, trajectory=trajectory),
        read_table(X),
        source.sample_weight,
    ).complete()
    check_margins(runs, 0, 0)
    owners = None if settings.basis is None else owners_of(targets, runs, list(range(len(runs.names))))
    nodes = targets.names if owners is None else [runs.names[owner] for owner in owners]
    doubt = _doubt_about_y(runs, owners is not None, settings.as_printed)
    recording = Recording.of(runs, nodes, owners, settings.dt, Cleaning(None)).noting("y", doubt)
    return runs, replace(recording, is_step_known=runs.unit != "sample")


def plan_problem(settings: Settings, runs: Runs, recording: Recording, drift: DriftModel | None) -> NoisePlan:
    """Lay out the terms, and choose what was left to choose."""
    lag = lag_in_samples(settings.lag, settings.tau, runs, recording.is_step_known)
    if settings.as_printed and lag == 0:
        raise ValueError("as_printed needs a lag of at least 1: Eq. 13 is zero at lag 0.")
    if runs.positions and (lag == 0 or settings.as_printed):
        raise ValueError(
            "With inertia a residual shares its noise with the next, so Q needs a lag, and not as_printed."
        )
    refuse_resampled(runs, recording, bool(lag))
    check_margins(runs, lag or 0, max(lag or 0, 1))
    elements = Elements(recording.nodes, settings.structure == "full")

    def laid_out(terms: Terms, tolerance: float = TOLERANCE) -> tuple[Whitening, np.ndarray | None]:
        design, mask = _design(
            terms, elements, recording.owners, settings.correlators is not None, settings.fit_intercept
        )
        return whiten(design, runs, lag or 0, 1, tolerance), mask

    if settings.basis is not None:
        terms, allowed = laid_out(node_terms(settings.basis, runs, runs.present_table))
    elif runs.targets is None:
        terms, allowed = laid_out(Terms(tuple(runs.names[: runs.n_present]), ()))
    else:
        terms, allowed = laid_out(Terms.of_columns(runs.names), tolerance_of(runs.values))
    correlators = None
    if settings.correlators is not None:
        correlators = laid_out(node_terms(settings.correlators, runs, runs.present_table))[0]
    mask, constants = support_masks(
        _by_label(settings.support, elements), elements.labels, terms.design.terms.names
    )
    if allowed is not None:
        mask = allowed if mask is None else mask & allowed
    equation = NoiseEquation(terms, residuals_of(drift, runs), elements, correlators=correlators)
    support = terms.design.support(mask, constants)
    variance = variances(settings.measurement_noise, recording.nodes)
    if settings.as_printed:
        return plan_as_printed(runs, equation, support, lag)
    plan = plan_noise(runs, equation, support, lag, variance)
    if settings.link == "log":  # the corrections for measurement noise are those of a sum of terms
        plan = replace(plan, equation=replace(plan.equation, terms=terms), is_log=True)
    return with_noise_weights(runs, plan, given_weights(settings.weights, settings.correlators))


def check_options(settings: Settings) -> None:
    """Refuse bad options before any drift is fitted."""
    one_of(settings.structure, "structure", ("diagonal", "full"))
    one_of(settings.as_printed, "as_printed", (False, True))
    one_of(settings.fit_intercept, "fit_intercept", (False, True))
    given_weights(settings.weights, settings.correlators)
    if one_of(settings.link, "link", ("identity", "log")) == "log" and (
        settings.as_printed or settings.structure == "full"
    ):
        raise ValueError(
            "link='log' takes neither as_printed nor structure='full', whose elements can be negative."
        )
    check_lag(settings.lag, settings.tau)


def _doubt_about_y(runs: Runs, holds_states: bool, as_printed: bool) -> str | None:
    """Residuals follow the steps of their own node closely, but not exactly, and with dt as the slope."""
    rows = runs.spread_rows(PROBE_ROWS, after=1)
    if runs.targets is None or len(rows) < 30:
        return None
    change = (runs.values[rows + 1] - runs.values[rows]).astype(float)
    rates = runs.targets[rows] * (1.0 if runs.steps is None else runs.steps[rows, None] / runs.dt)
    fits = squared_correlation(change, rates)
    if not as_printed and np.all(fits.max(axis=0) > 1 - EXACT):
        return (
            "y holds velocities, not residuals, so Q includes the drift's part. Unless there is no drift, "
            "give a fitted drift's residuals(X) as y, or omit y in the nested form."
        )
    # An earlier Pipeline step may have rescaled X, so its slope counts only where no step is known at all.
    if np.all(fits.max(axis=0) > 0.5) and (holds_states or runs.unit == "sample"):
        steps = change[:, fits.argmax(axis=0)].std(axis=0) / rates.std(axis=0)
        if np.all(np.abs(np.log(steps / runs.dt)) > np.log(2)):
            return (
                f"y looks like a change over a step of about {np.median(steps):.2g}, but dt={runs.dt:.6g} "
                f"({runs.unit}), which would scale Q wrongly. Give the drift's dt here, too."
            )
    return None


def _design(
    terms: Terms, elements: Elements, owners: tuple[int, ...] | None, dense: bool, intercept: bool
) -> tuple[Design, np.ndarray | None]:
    """The layout, and the terms that each element may hold where the layout does not say so."""
    is_per_node = bool(np.any(terms.owners != SHARED))
    terms.check_owners(owners)
    if len(terms) + intercept == 0:
        raise ValueError("The noise has no terms: there is no basis, and fit_intercept is False.")
    if terms.parameters:
        raise ValueError(
            "The noise cannot fit the parameters of a basis. For an unknown power of x, use link='log' with "
            "FunctionBasis(np.log)."
        )
    if not elements.is_full:
        return Design(terms, owners or [SHARED] * len(elements), intercept, dense=dense), None
    if len(elements) * (len(terms) + 1) > MOST_COEFFICIENTS:
        raise ValueError(
            f"The model is too large: {len(elements):,} elements of Q with {len(terms) + 1:,} terms each, "
            f"where the limit is {MOST_COEFFICIENTS:,} coefficients. Use structure='diagonal' or fewer terms."
        )
    # An element off the diagonal holds the own terms of both its nodes.
    mask = terms.support(owners)[elements.pairs].any(axis=0) if owners and is_per_node else None
    shared = replace(terms, terms=tuple(Term(term.factors) for term in terms.terms))
    return Design(shared, [SHARED] * len(elements), intercept, dense=dense), mask


def _by_label(support: Any, elements: Elements) -> Any:
    """A dict's keys may also be pairs of nodes, in either order."""
    if not isinstance(support, dict):
        return support
    labels = {
        (elements.nodes[i], elements.nodes[j])[::order]: label
        for (i, j), label in zip(elements.pairs.T, elements.labels, strict=True)
        for order in (1, -1)
    }
    return {labels.get(key, key): terms for key, terms in support.items()}

"""The fitted drift whose residuals the noise is read from."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from skhocc._estimators.base import DriftEstimator
from skhocc._estimators.drift.estimator import HOCCRegressor
from skhocc._estimators.phase import PhaseNetworkEstimator
from skhocc._inference import Estimate, select
from skhocc._inference.pilot import LARGE, SMALL
from skhocc._model.choices import Pilots, plan_drift
from skhocc._model.choices.lag import choose_smoothing
from skhocc._model.choices.planning import first_candidate
from skhocc._model.equation import DriftEquation
from skhocc._model.function import Function
from skhocc._model.plan import Given, Plan
from skhocc._model.score import affordable_powers, powers
from skhocc._moments import whiten
from skhocc._nest import nest
from skhocc._parameters import is_auto
from skhocc._runs import Runs, read_runs
from skhocc._runs.checks import check_margins, wrapped_columns
from skhocc._runs.cleaning import Cleaning
from skhocc._runs.clock import Span, in_unit
from skhocc._runs.source import Source
from skhocc._terms import Design
from skhocc._warnings import quiet
from skhocc._wrappers import unwrapped
from skhocc.basis._base import Basis, terms_of

ORDERS = range(1, 8)
REFERENCE_ORDER = 3  # which chooses the lag and the step that the orders are compared at
PROBE_ROWS = 128


def fitted_drift(
    drift: Any, basis: Any, source: Source, dt: Span | None, baseline: Any, outliers: Any
) -> Any:
    """A fitted copy of `drift`, which may be frozen or a search."""
    axes = {"time": source.time, "trajectory": source.trajectory}
    given: dict[str, Any] = {"dt": dt} if dt is not None else {}
    given |= {
        name: each for name, each in {"baseline": baseline, "outliers": outliers}.items() if not is_auto(each)
    }
    if drift is None:
        # Its coefficients are of no interest, and the noise has its own diagnostics.
        with quiet():
            pilot = source.pilot[0]
            runs = read_runs(pilot, dt=dt, **axes)
            if (phases := _phase_drift(runs, basis, pilot, given, axes)) is not None:
                return phases.fit(source) if source.is_lazy or source.sample_weight is not None else phases
            runs = Cleaning.of(runs, outliers)(runs)
            return HOCCRegressor(
                affordable_powers(runs, _best_order(runs)), method="correlations", **given
            ).fit(source)
    if not hasattr(drift, "fit") or isinstance(drift, type):
        raise TypeError(f"drift must be an estimator, such as HOCCRegressor(basis); got {drift!r}.")
    copy = nest(drift) if isinstance(drift, Pipeline) else clone(drift)
    for key, value in copy.get_params().items():
        if (name := key.removeprefix("estimator__")) in given and (
            value is None if name == "dt" else is_auto(value)
        ):
            copy.set_params(**{key: given[name]})
    X = source if isinstance(copy, DriftEstimator) else source.X
    fitted = unwrapped(copy.fit(X, None, **{name: axis for name, axis in axes.items() if axis is not None}))
    if not isinstance(fitted, DriftEstimator) or fitted.model_.recording.owners is None:
        raise ValueError(
            "drift must be a drift estimator in the nested form, such as HOCCRegressor(basis). For a fitted "
            "Pipeline, use FrozenEstimator(nest(pipeline).fit(X)), or give its last step's residuals as y."
        )
    if dt is not None and not np.isclose(in_unit(dt, fitted.time_unit_, "dt"), fitted.dt_, rtol=1e-6, atol=0):
        raise ValueError(f"dt={dt} contradicts the drift's step, {fitted.dt_:.6g}. Leave dt to the drift.")
    return fitted


def _phase_drift(runs: Runs, basis: Any, X: Any, given: dict[str, Any], axes: dict[str, Any]) -> Any:
    """A phase network if the columns are angles, as jumps of 2 pi or a basis of their harmonics show."""
    if (
        wrapped_columns(runs, range(len(runs.names)))
        and np.ptp(runs.table.extremes, axis=0).max() < 1.001 * math.tau
    ):
        return PhaseNetworkEstimator(check_phases=False, **given).fit(X, **axes)
    terms = terms_of(basis, runs.table).terms if isinstance(basis, Basis) else ()
    kinds = {(factor.kind, factor.period) for term in terms for factor in term.factors}
    if kinds == {("sin", math.tau), ("cos", math.tau)}:
        with suppress(ValueError):  # the columns are not phases after all
            return PhaseNetworkEstimator(**given).fit(X, **axes)
    return None


def _best_order(runs: Runs) -> int:
    """Of the powers of the state. A needless term adds an error that every step of the lag window repeats."""
    check_margins(runs, 0, 1)
    nodes, states = tuple(range(len(runs.names))), runs.values[runs.spread_rows(PROBE_ROWS)]

    @cache
    def pilots(order: int) -> Pilots:
        terms = whiten(Design(powers(runs, order), nodes), runs)
        return Pilots(runs, DriftEquation(terms, nodes, runs.dt), terms.design.support(), nodes)

    def best(plan: Plan) -> int:
        """With all other choices as in this plan."""
        pilot = pilots(REFERENCE_ORDER).of(LARGE if plan.equation.lag else SMALL)

        def path() -> Iterator[Estimate]:
            for each in map(pilots, ORDERS):
                equation = replace(plan.equation, terms=each.equation.terms)
                if plan.is_tapered:  # each order at its most precise
                    equation = replace(
                        equation, smoothing=choose_smoothing(each, replace(equation, smoothing=1))
                    )
                trial = replace(pilot, support=each.support)
                if not trial.is_strong(equation, equation.smoothing):
                    return
                yield Estimate.stack(list(Function(trial.fit(equation).solution).estimates(states)))

        # An odd field gains nothing from the next, even order. Correlated residuals say that more is missing.
        return ORDERS[select(path(), pilot.share, ahead=len(ORDERS) if plan.is_correlated else 2)]

    # A missing term lengthens the lag as coloured noise does, so the shortest lag is tried first.
    shortest = Given(lag=first_candidate(pilots(REFERENCE_ORDER), Given()).lag)
    order = best(plan := plan_drift(pilots(REFERENCE_ORDER), shortest))
    if not plan.is_correlated:
        return order
    before, after = (
        np.abs(each.path.autocovariance.correlation[1:3]).sum()
        for each in (plan, plan_drift(pilots(order), shortest))
    )
    return order if after < before / 2 else best(plan_drift(pilots(REFERENCE_ORDER), Given()))

"""Whether the likelihood takes over from the correlations, and on which rows."""

from dataclasses import replace

import numpy as np

from skhocc._inference import ratio
from skhocc._inference.estimate import NORMAL_95
from skhocc._inference.subsets import CLOSE, EXACT
from skhocc._likelihood.fit import FEW_ROWS, LikelihoodFit, fit_likelihood
from skhocc._likelihood.problem import MOST_CELLS, RESOLUTION, Problem
from skhocc._likelihood.series import Series
from skhocc._model.choices.driven import is_driven
from skhocc._model.diagnostics import COARSE
from skhocc._model.drift import DriftModel
from skhocc._model.likelihood import LikelihoodModel
from skhocc._model.plan import Given
from skhocc._runs import Runs
from skhocc._runs.runs import PROBE_ROWS
from skhocc._runs.spikes import NORMAL_MEDIAN

METHODS = ("correlations", "likelihood")
MODEST, MOST = 3e8, 1.5e10  # multiplications in one pass
MOST_ROWS = 10_000  # at a modest cost, however few the terms
FEWEST_ROWS = 100  # that a modest cost must allow
SHORT = 2048  # rows, up to which the likelihood gains even where noise drives the system
GAIN = 2  # in variance, over perfect correlators


def is_rather_a_flow(model: DriftModel, runs: Runs) -> bool:
    """Of a map. Among few rows, a smooth path under measurement noise passes for one that jumps."""
    is_doubtful = model.full.counts.sum() < FEW_ROWS or model.plan.evident_noise.any()
    if not (model.step.is_map and is_doubtful and len(runs.values) <= min(SHORT, MODEST / _row_cost(model))):
        return False
    jumps = _problem(model, Series.of(runs, _nodes(model)))
    support = model.full.terms.distinct(model.plan.support)
    if not _has_rows(jumps, support, sparse=True):
        return False
    flow = fit_likelihood(replace(jumps, is_map=False, held=()), support, model.full.terms, sparse=True)
    if flow is None or not flow.has_converged or not flow.used.any() or flow.is_driven:
        return False
    other = fit_likelihood(jumps, support, model.full.terms, sparse=True)
    return other is None or flow.cost < other.cost + CLOSE


def by_likelihood(model: DriftModel, runs: Runs, given: Given, sparse: bool, is_demanded: bool) -> DriftModel:
    """The likelihood's model; or, unless it `is_demanded`, this one wherever it is as good or safer."""
    found = _all_rows(model, runs) if is_demanded else _affordable_rows(model, runs)
    if found is None:
        return model
    series, width, is_thinned = found
    problem = replace(_problem(model, series), constraints=model.plan.constraints)
    free = model.full.terms.distinct(model.plan.support) if sparse else model.solution.used
    if sparse and problem.constraints:
        free |= problem.constraints.named.reshape(free.shape)
    if given.measurement_noise is not None:
        problem = problem.knowing(problem.measurement, given.measurement_noise / width)
    has_rows = _has_rows(problem, free, sparse)
    fit = fit_likelihood(problem, free, model.full.terms, sparse) if has_rows else None
    if fit is None and is_demanded:
        cause = "diverges from every start" if has_rows else "needs twice as many rows as terms"
        raise ValueError(f"The likelihood {cause}. Use fewer terms, or method='correlations'.")
    if fit is None or not (is_demanded or _is_better(fit, model, runs, is_thinned)):
        return replace(model, aside=_flaw(fit) * has_rows)
    return LikelihoodModel.after(
        model, runs, replace(fit, measurement_noise=width * fit.measurement_noise), width
    )


def _flaw(fit: LikelihoodFit | None) -> str:
    if fit is None or not fit.has_converged:
        return "; the likelihood did not converge"
    return "" if fit.is_white else "; the likelihood left coloured innovations"


def _all_rows(model: DriftModel, runs: Runs) -> tuple[Series, int, bool]:
    series = Series.of(runs, _nodes(model))
    limit = int(min(MOST / _row_cost(model), MOST_CELLS * len(series) / _problem(model, series).cells))
    if len(series) > limit:
        raise ValueError(
            f"With {len(series.nodes)} nodes and {model.plan.support.sum():,} coefficients, "
            f"method='likelihood' is limited to {limit:,} rows; got {len(series):,}. Use fewer terms, or "
            "method='auto'."
        )
    return series, 1, False


def _affordable_rows(model: DriftModel, runs: Runs) -> tuple[Series, int, bool] | None:
    """Those worth fitting, how many of the recording's each one averages, and whether some are left out."""
    most = min(int(MODEST / _row_cost(model)), MOST_ROWS)
    if most < min(len(runs.values), FEWEST_ROWS) or not _would_gain(model, runs, most):
        return None
    series, width = Series.of(runs, _nodes(model)), 1
    is_plain = not (model.step.held or model.step.is_map)
    is_noisy, is_inertial = model.plan.evident_noise.any(), model.step.is_inertial
    if len(series) > SHORT and is_plain and is_noisy and (is_inertial or not _is_driven(model, runs)):
        series, width = series.averaged(-(-len(series) // min(most, SHORT)), model.plan.evident_noise)
    if _is_noisy_map(model):  # a longer chaotic path is hard to follow
        most = min(most, SHORT)
    elif len(series) * np.median(model.full_strength) ** 2 > GAIN * most and not (
        _is_coarse(model, runs) or (is_inertial and is_noisy)
    ):
        return None
    return series.thinned(most), width, len(series) > most


def _nodes(model: DriftModel) -> tuple[int, ...]:
    return tuple(model.recording.node_columns("The likelihood"))


def _problem(model: DriftModel, series: Series) -> Problem:
    return Problem.of(series, model.function.design, model.step.is_map, model.step.held)


def _row_cost(model: DriftModel) -> float:
    size = len(model.plan.support)
    n_parameters, n_states = (
        int(model.plan.support.sum()) + 2 * size + 1,
        size + len(model.recording.positions),
    )
    return n_parameters * (2 * size * n_parameters + 4 * n_states**3)


def _has_rows(problem: Problem, free: np.ndarray, sparse: bool) -> bool:
    """Selection keeps few of the terms, and so needs half as many."""
    return bool(np.all(2 * free.sum(axis=1) + 4 < (1 + sparse) * problem.series.is_explained.sum(axis=0)))


def _would_gain(model: DriftModel, runs: Runs, most: int) -> bool:
    """Correlations lose little where the rows are complete, close together, and moved by noise."""
    if runs.is_censored:  # it would take censored cells for missing at random
        return False
    plan, field = model.plan, model.full.field
    n_rows, is_flow = model.full.counts.sum(), not model.step.is_map
    if (
        model.step.is_inertial
        or _is_coarse(model, runs)
        or (plan.equation.lag > 0 and model.is_full_weak)
        or (is_flow and n_rows < FEW_ROWS)
        or _is_gappy(runs)
        or _is_noisy_map(model)
    ):
        return True
    if plan.evident_noise.any() or plan.measurement_noise.any():
        return bool(n_rows <= SHORT or not _is_driven(model, runs))
    if not is_flow:
        return False
    is_exact = np.all(_typical_square(model, runs) < (3 * EXACT) ** 2 * field.size)
    bias = np.sum(field.alternatives[: len(plan.rule_alternatives)] ** 2, axis=-1).max(axis=0, initial=0)
    bias = bias + _uneven_error(model, runs) ** 2 * field.size
    return bool(is_exact or (n_rows <= most and np.any(bias > field.variance)))


def _typical_square(model: DriftModel, runs: Runs) -> np.ndarray:
    """Of the residuals. Among uneven steps, their mean square is mostly the rule's error on the longest."""
    if runs.steps is None:
        return model.plan.path.autocovariance.mean_square
    rest = model.residuals.weighted(runs.window(runs.spread_rows(PROBE_ROWS, after=1), 1, 0, 1))
    return (np.median(np.abs(rest), axis=(1, 2)) / NORMAL_MEDIAN) ** 2


def _is_noisy_map(model: DriftModel) -> bool:
    """Whether it may be: slopes of both signs hide measurement noise from a nonlinear map that fits well."""
    left = np.median(
        ratio(model.plan.path.autocovariance.mean_square * model.recording.dt**2, _spreads(model))
    )
    return bool(
        model.step.is_map and RESOLUTION**2 < left < 0.25 and not model.function.design.terms.is_linear
    )


def _is_gappy(runs: Runs) -> bool:
    """Whether a fifth of the rows are lost, or so many cells are on bridges that their error may show."""
    if runs.cells is None:
        return False
    n_rows = runs.count(0, 1)
    is_bridged = len(runs.values) <= SHORT and np.mean(runs.cells.ages > 0) > 0.1
    return bool(
        is_bridged or n_rows < 0.8 * (np.count_nonzero(~np.isnan(runs.values).all(axis=1)) - len(runs.breaks))
    )


def _is_coarse(model: DriftModel, runs: Runs) -> bool:
    return bool(model.plan.rule_error > COARSE or np.median(_uneven_error(model, runs)) > COARSE)


def _uneven_error(model: DriftModel, runs: Runs) -> np.ndarray:
    """The trapezoid's, relative to the drift. On uneven steps Simpson's rule cannot measure it."""
    if runs.steps is None:
        return np.zeros(1)
    return _squared_rates(model) * np.sum(runs.steps**3) / np.sum(runs.steps) / 12


def _squared_rates(model: DriftModel) -> np.ndarray:
    return ratio(model.full.field.size, _spreads(model))


def _spreads(model: DriftModel) -> np.ndarray:
    return model.recording.sample[:, _nodes(model)].var(axis=0)


def _is_driven(model: DriftModel, runs: Runs) -> bool:
    return is_driven(runs, replace(model, solution=model.full).residuals, model.plan.evident_noise)


def _is_better(fit: LikelihoodFit, model: DriftModel, runs: Runs, is_thinned: bool) -> bool:
    if not fit.has_converged:
        return False
    field, own = model.full.field, fit.full.map(model.full.terms.factor.__matmul__)
    errors = np.sum(field.stderr**2, axis=1)
    if not (fit.is_white and fit.is_constant):
        # Velocities are soon forgotten, so with inertia the correlations are often no refuge.
        is_refuted = not model.is_full_weak and np.any(
            np.sum((own.value - field.value) ** 2, axis=1) > NORMAL_95**2 * errors
        )
        return model.step.is_inertial and model.is_doubtful and not is_refuted
    if model.step.is_map and not (fit.has_measurement_noise or runs.cells is not None):
        return False  # least squares is then the likelihood's own answer
    if fit.is_driven and model.equation.baseline:
        return False
    is_biased = _is_noisy_map(model) and model.equation.lag == 0
    if not is_thinned or is_biased or model.is_full_weak:
        return True
    return bool(np.median(ratio(own.variance, errors + _uneven_error(model, runs) ** 2 * field.size)) < 1)

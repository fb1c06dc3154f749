"""The fitted drift whose residuals the noise is read from."""

import math
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from skhocc._drift import DriftEstimator
from skhocc._drift.score import affordable_powers
from skhocc._hocc import HOCCRegressor
from skhocc._nest import nest
from skhocc._noise.residuals import residuals_of
from skhocc._phase import PhaseNetworkEstimator
from skhocc._runs import Runs, read_runs
from skhocc._streaming import Source
from skhocc._warnings import IdentificationWarning
from skhocc._wrappers import unwrapped
from skhocc.basis._base import Basis, terms_of

FIRST_ORDER, LAST_ORDER = 3, 7
FAINT = 0.01  # a correlation of successive residuals that biases the drift too little to show in Q
STRONG = 0.5  # the correlators' strength at which a longer lag still costs little
GAIN = 0.05  # the fall in a node's squared residuals that earns a higher order in any case
PROBE_ROWS = 1 << 15


def fitted_drift(drift: Any, basis: Any, source: Source, dt: float | None) -> Any:
    """A fitted copy of `drift`, which may be frozen or a search."""
    X, axes = source.X, {"time": source.time, "trajectory": source.trajectory}
    if drift is None:
        # Its coefficients are of no interest, and the noise has its own diagnostics.
        with warnings.catch_warnings(action="ignore", category=IdentificationWarning):
            pilot = source.pilot[0]
            runs = read_runs(pilot, dt=dt, **axes)
            chosen = _phase_drift(runs, basis, pilot, dt, axes) or _power_drift(runs, pilot, dt, axes)
            return chosen.fit(X) if source.is_lazy else chosen
    if not hasattr(drift, "fit") or isinstance(drift, type):
        raise TypeError(f"drift must be an estimator, such as HOCCRegressor(basis); got {drift!r}.")
    copy = nest(drift) if isinstance(drift, Pipeline) else clone(drift)
    if dt is not None:
        unset = [key for key, value in copy.get_params().items() if key.endswith("dt") and value is None]
        copy.set_params(**{key: dt for key in unset if key in ("dt", "estimator__dt")})
    fitted = unwrapped(copy.fit(X, None, **{name: axis for name, axis in axes.items() if axis is not None}))
    if not isinstance(fitted, DriftEstimator) or fitted._fitted.recording.owners is None:
        raise ValueError(
            "drift must be a drift estimator in the nested form, such as HOCCRegressor(basis). For a fitted "
            "Pipeline, use FrozenEstimator(nest(pipeline).fit(X)), or give its last step's residuals as y."
        )
    if dt is not None and not np.isclose(dt, fitted.dt_, rtol=1e-6, atol=0):
        raise ValueError(
            f"dt={dt:.6g} contradicts the drift's step, {fitted.dt_:.6g}. Leave dt to the drift."
        )
    return fitted


def _phase_drift(runs: Runs, basis: Any, X: Any, dt: float | None, axes: dict[str, Any]) -> Any:
    """A phase network if the columns are angles, as jumps of 2 pi or a basis of their harmonics show."""
    rows = runs.spread_rows(PROBE_ROWS, after=1)
    here = runs.values[rows].astype(float)
    steps = np.abs(runs.values[rows + 1] - here)
    if np.any(steps > 1.5 * math.pi) and np.ptp(here, axis=0).max() <= math.tau and np.median(steps) < 1:
        return PhaseNetworkEstimator(dt=dt, check_phases=False).fit(X, **axes)
    terms = terms_of(basis, runs.table).terms if isinstance(basis, Basis) else ()
    kinds = {(factor.kind, factor.period) for term in terms for factor in term.factors}
    if kinds == {("sin", math.tau), ("cos", math.tau)}:
        with suppress(ValueError):  # the columns are not phases after all
            return PhaseNetworkEstimator(dt=dt).fit(X, **axes)
    return None


def _power_drift(runs: Runs, X: Any, dt: float | None, axes: dict[str, Any]) -> Any:
    """Powers of the state: cubic, unless the residuals have a memory that calls for another order."""

    def fitted(order: int, **settings: Any) -> Any:
        return HOCCRegressor(affordable_powers(runs, order), dt=dt, **settings).fit(X, **axes)

    order, best = FIRST_ORDER, fitted(FIRST_ORDER, lag=0)
    plan = best._fitted.fit.plan
    is_faint = np.abs(plan.memory.correlation[0]).max() < FAINT and not _has_slow_memory(best).any()
    if is_faint or not plan.remembers:
        return best
    best = fitted(order)
    while order < LAST_ORDER and (suspect := _has_slow_memory(best)).any():
        memory, trial = best._fitted.fit.plan.memory, fitted(order + 2, lag=best.lag_, rule=best.rule_)
        gain = _unexplained(best, runs) - _unexplained(trial, runs)
        if not np.any(suspect & (gain > np.minimum(GAIN * memory.squares, memory.covariance[1] / 4))):
            break
        order, best = order + 2, fitted(order + 2)
    # Under a lag, a needless term adds an error that every step of the window repeats.
    while order > 1 and best.lag_ > 0 and not _needs_degree(best, order):
        order, best = order - 1, fitted(order - 1)
    # A drift at its own best lag still takes in some coloured noise, which matters more to Q than to it.
    if best.lag_ >= 4 and runs.count(2 * best.lag_, 2) > runs.count(0, 1) / 2:
        longer = fitted(order, lag=best.lag_ * 3 // 2)
        return longer if np.median(longer._fitted.fit.strength) > STRONG else best
    return best


def _has_slow_memory(drift: Any) -> np.ndarray:
    """What a drift misses changes slowly, so it still correlates residuals that are two steps apart."""
    memory = drift._fitted.fit.plan.memory
    return memory.covariance[1] > 4 * np.linalg.norm(memory.influence[:, 1], axis=0)


def _needs_degree(drift: Any, degree: int) -> bool:
    """Whether the terms of this degree add more to any node's drift than their sampling error."""
    solution = drift._fitted.fit.solution
    design = solution.terms.design
    is_top = np.append(design.terms.degrees, [0, 0])[design.index] >= degree
    if not is_top.any():
        return False
    return bool(solution.field.map(lambda field: field * is_top).norm_p_value().min() * len(is_top) < 0.001)


def _unexplained(drift: Any, runs: Runs) -> np.ndarray:
    """Each node's mean squared residual, raised by what fitting so many terms takes out by chance."""
    rates = residuals_of(drift, runs)(runs.window(runs.spread_rows(PROBE_ROWS, after=1), 1, 0, 1))[0]
    n_terms = drift._fitted.fit.solution.used.sum(axis=1)
    return np.mean(rates[..., 0] ** 2, axis=1) * (1 + 3 * n_terms / runs.count(0, 1))

"""The fitted drift whose residuals the noise is read from."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from skhocc._drift import DriftEstimator
from skhocc._drift.score import affordable_powers
from skhocc._hocc import HOCCRegressor
from skhocc._nest import nest
from skhocc._runs import read_runs
from skhocc._warnings import IdentificationWarning
from skhocc._wrappers import unwrapped

ORDERS = (3, 5, 7)
GAIN = 0.01  # the fall in a node's squared residuals that earns a higher order


def fitted_drift(drift: Any, X: Any, dt: float | None, **axes: Any) -> Any:
    """A fitted copy of `drift`, which may be frozen or a search; `axes` are `time` and `trajectory`."""
    if drift is None:
        # Its coefficients are of no interest, and the noise has its own diagnostics.
        with warnings.catch_warnings(action="ignore", category=IdentificationWarning):
            return _suitable_drift(X, dt, axes)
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


def _suitable_drift(X: Any, dt: float | None, axes: dict[str, Any]) -> Any:
    """Powers of the state, raised in order while that takes something smooth out of the residuals."""
    runs, best = read_runs(X, dt=dt, **axes), None
    for order in ORDERS:
        trial = HOCCRegressor(affordable_powers(runs, order), dt=dt).fit(X, **axes)
        if best is not None and np.all(_unexplained(trial) > (1 - GAIN) * _unexplained(best)):
            break
        best, memory = trial, trial._fitted.fit.plan.memory
        # What a drift misses changes slowly, so it correlates residuals that measurement noise does not.
        if not np.any(memory.covariance[1] > 3 * np.linalg.norm(memory.influence[:, 1], axis=0)):
            break
    return best


def _unexplained(drift: Any) -> np.ndarray:
    """Each node's squared residuals on the same rows at any order, allowing for the terms fitted."""
    fit = drift._fitted.fit
    spare = np.maximum(1 - 2 * fit.solution.used.sum(axis=1) / fit.solution.counts.sum(), 0.01)
    return fit.plan.memory.squares * fit.plan.memory.duration / spare

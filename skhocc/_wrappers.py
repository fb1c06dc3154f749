"""The estimator inside a fitted search or a FrozenEstimator."""

from typing import Any

from sklearn.frozen import FrozenEstimator


def unwrapped(estimator: Any) -> Any:
    """Follow `FrozenEstimator` and `best_estimator_` to the estimator that holds the model."""
    if isinstance(estimator, FrozenEstimator):
        return unwrapped(estimator.estimator)
    if getattr(estimator, "best_estimator_", None) is not None:
        return unwrapped(estimator.best_estimator_)
    if hasattr(estimator, "best_params_") or hasattr(estimator, "best_order_"):
        raise ValueError(
            f"This {type(estimator).__name__} has no best estimator: it was not refitted, or no candidate "
            "converged."
        )
    return estimator

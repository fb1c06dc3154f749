"""What every fitted drift can do, whichever estimator fitted it."""

from skhocc._drift.base import DriftEstimator
from skhocc._drift.model import DriftModel, Recording

__all__ = ["DriftEstimator", "DriftModel", "Recording"]

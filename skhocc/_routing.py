"""scikit-learn's metadata routing."""

from typing import ClassVar


class TimedMixin:
    """Once routing is enabled, `time` and `trajectory` reach the estimator without being asked for."""

    __metadata_request__fit: ClassVar = {"time": True, "trajectory": True}
    __metadata_request__partial_fit: ClassVar = {"time": True, "trajectory": True}
    __metadata_request__transform: ClassVar = {"time": True, "trajectory": True}
    __metadata_request__score: ClassVar = {"time": True, "trajectory": True}

"""Steps that prepare a recording for an estimator."""

from skhocc.preprocessing._phase import PhaseExtractor
from skhocc.preprocessing._velocities import velocities

__all__ = ["PhaseExtractor", "velocities"]

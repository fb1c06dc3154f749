"""The noise that drives a network: its intensity Q as a function of the state."""

from skhocc._noise.estimator import NoiseStructureEstimator

__all__ = ["NoiseStructureEstimator"]

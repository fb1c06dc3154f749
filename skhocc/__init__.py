"""Recover a noisy nonlinear network from its time series."""

from skhocc._changepoint import ChangePointNetworkEstimator
from skhocc._hocc import HOCCRegressor
from skhocc._nest import nest
from skhocc._noise import NoiseStructureEstimator
from skhocc._phase import PhaseNetworkEstimator
from skhocc._regimes import RegimeSegmenter
from skhocc._simulation.simulate import simulate
from skhocc._warnings import IdentificationWarning

__all__ = [
    "ChangePointNetworkEstimator",
    "HOCCRegressor",
    "IdentificationWarning",
    "NoiseStructureEstimator",
    "PhaseNetworkEstimator",
    "RegimeSegmenter",
    "nest",
    "simulate",
]

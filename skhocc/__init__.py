"""Recover a noisy nonlinear network from its time series."""

from skhocc._changepoint import ChangePointNetworkEstimator
from skhocc._estimators.drift.estimator import HOCCRegressor
from skhocc._estimators.noise.estimator import NoiseStructureEstimator
from skhocc._estimators.phase import PhaseNetworkEstimator
from skhocc._estimators.regimes import RegimeSegmenter
from skhocc._model.constraint import Constraint
from skhocc._nest import nest
from skhocc._simulation.simulate import simulate
from skhocc._warnings import IdentificationWarning

__all__ = [
    "ChangePointNetworkEstimator",
    "Constraint",
    "HOCCRegressor",
    "IdentificationWarning",
    "NoiseStructureEstimator",
    "PhaseNetworkEstimator",
    "RegimeSegmenter",
    "nest",
    "simulate",
]

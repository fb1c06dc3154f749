"""From moments to coefficients, their uncertainty, and the choices that rest on both."""

from skhocc._inference.autocovariance import Autocovariance
from skhocc._inference.estimate import Estimate, ratio
from skhocc._inference.fit import Fit, fit_equation
from skhocc._inference.pilot import Pilot
from skhocc._inference.select import select
from skhocc._inference.solution import Solution
from skhocc._inference.system import System

__all__ = [
    "Autocovariance",
    "Estimate",
    "Fit",
    "Pilot",
    "Solution",
    "System",
    "fit_equation",
    "ratio",
    "select",
]

"""From moments to coefficients, their uncertainty, and the choices that rest on both."""

from skhocc._solution.fit import Fit, fit_equation
from skhocc._solution.pilot import plan_drift
from skhocc._solution.plan import DriftFit, Plan, finish_drift
from skhocc._solution.solution import Estimate, Solution
from skhocc._solution.system import System

__all__ = [
    "DriftFit",
    "Estimate",
    "Fit",
    "Plan",
    "Solution",
    "System",
    "finish_drift",
    "fit_equation",
    "plan_drift",
]

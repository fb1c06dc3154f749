"""A fitted phase network, and the steps that lead to it."""

import numpy as np

from skhocc._moments import DriftEquation, whiten
from skhocc._runs import Runs
from skhocc._solution import Plan, plan_drift
from skhocc._terms import Design
from skhocc.basis._phase import phase_terms


def plan_phases(runs: Runs, order: int, pairwise: np.ndarray, lag: int | None) -> Plan:
    """Lay out the terms, and choose the rule and any lag that is left to choose."""
    nodes = list(range(len(runs.names)))
    design = Design(phase_terms(runs.names, order, pairwise), nodes)
    equation = DriftEquation(whiten(design, runs, 0, 1), np.array(nodes), runs.dt)
    return plan_drift(runs, equation, design.support(), lag, None).corrected(nodes, len(nodes))

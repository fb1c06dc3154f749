"""Sums over rows that merge: the moments of any linear equation, and autocovariances."""

from skhocc._moments.blocks import Blocks
from skhocc._moments.bordered import Bordered
from skhocc._moments.equation import Equation, Sides
from skhocc._moments.running import RunningMoments
from skhocc._moments.sums import Moments, correlator_gram, moment_residuals, sum_moments
from skhocc._moments.sweep import sweep
from skhocc._moments.whitening import Whitening, ordered_qr, whiten

__all__ = [
    "Blocks",
    "Bordered",
    "Equation",
    "Moments",
    "RunningMoments",
    "Sides",
    "Whitening",
    "correlator_gram",
    "moment_residuals",
    "ordered_qr",
    "sum_moments",
    "sweep",
    "whiten",
]

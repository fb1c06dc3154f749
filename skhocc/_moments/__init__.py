"""Sums over rows: all that the first paper needs from a recording."""

from skhocc._moments.blocks import Blocks
from skhocc._moments.bordered import Bordered
from skhocc._moments.drift import RULES, DriftEquation
from skhocc._moments.equation import Equation, Sides, sweep
from skhocc._moments.memory import Memory, residual_memory
from skhocc._moments.sums import Moments, block_imbalances, sum_moments
from skhocc._moments.whitening import Whitening, ordered_qr, whiten

__all__ = [
    "RULES",
    "Blocks",
    "Bordered",
    "DriftEquation",
    "Equation",
    "Memory",
    "Moments",
    "Sides",
    "Whitening",
    "block_imbalances",
    "ordered_qr",
    "residual_memory",
    "sum_moments",
    "sweep",
    "whiten",
]

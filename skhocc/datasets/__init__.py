"""Simulated systems with their true answers."""

from skhocc.datasets._oscillators import make_oscillators
from skhocc.datasets._switching import make_switching_network
from skhocc.datasets._systems import make_double_well, make_lorenz, make_network, make_rewired_network

__all__ = [
    "make_double_well",
    "make_lorenz",
    "make_network",
    "make_oscillators",
    "make_rewired_network",
    "make_switching_network",
]

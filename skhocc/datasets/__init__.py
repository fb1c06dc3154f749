"""Simulated systems with their true answers."""

from skhocc.datasets._systems import make_double_well, make_lorenz, make_network

__all__ = ["make_double_well", "make_lorenz", "make_network"]

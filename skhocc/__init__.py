"""Recover a noisy nonlinear network from its time series."""

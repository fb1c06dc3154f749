"""Networks of phase oscillators (Eqs. 26-31)."""

from skhocc._phase.estimator import PhaseNetworkEstimator

__all__ = ["PhaseNetworkEstimator"]

"""HM-LVS: change points, and the network between them, from short series."""

from skhocc._changepoint._estimator import ChangePointNetworkEstimator

__all__ = ["ChangePointNetworkEstimator"]

"""Finding the times at which a long recording's equations changed."""

from skhocc._regimes.estimator import RegimeSegmenter

__all__ = ["RegimeSegmenter"]

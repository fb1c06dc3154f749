"""`NoiseStructureEstimator`."""

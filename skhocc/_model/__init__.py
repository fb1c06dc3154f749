"""What was fitted. Residuals, scores, forecasts, the noise, regimes and plots all ask a model."""

from skhocc._model.drift import DriftModel
from skhocc._model.recording import Recording

__all__ = ["DriftModel", "Recording"]

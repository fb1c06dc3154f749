"""The automatic choices of a drift, made one after another on pilot rows."""

from skhocc._model.choices.pilots import Pilots
from skhocc._model.choices.planning import plan_drift, plan_recording

__all__ = ["Pilots", "plan_drift", "plan_recording"]

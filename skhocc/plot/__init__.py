"""Pictures of fitted models. They need matplotlib, which the extra ``plot`` installs.

Each function takes a fitted model, draws into ``ax`` or a new figure, and returns the axes. A model may be
the best of a search, frozen, or the last step of a Pipeline.
"""

from importlib.util import find_spec

if find_spec("matplotlib") is None:
    raise ImportError('skhocc.plot needs matplotlib. Install the extra "plot": pip install ".[plot]"')

from skhocc.plot._changes import change_points
from skhocc.plot._coupling import coupling_function
from skhocc.plot._estimates import coefficients, lag, truncation
from skhocc.plot._functions import drift, noise
from skhocc.plot._network import matrix, network
from skhocc.plot._portrait import phase_portrait
from skhocc.plot._residuals import residuals
from skhocc.plot._rhythm import rhythm
from skhocc.plot._states import states

__all__ = [
    "change_points",
    "coefficients",
    "coupling_function",
    "drift",
    "lag",
    "matrix",
    "network",
    "noise",
    "phase_portrait",
    "residuals",
    "rhythm",
    "states",
    "truncation",
]

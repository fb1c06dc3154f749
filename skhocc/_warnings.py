"""The warning that a fit gives where the data cannot support its answer."""

import inspect
import warnings


class IdentificationWarning(UserWarning):
    """The data does not determine part of the model; the message says which part and why."""


def warn(message: str) -> None:
    """Warn at the user's own line, however deep the call."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ("skhocc", "sklearn"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, IdentificationWarning, stacklevel=level)

"""The warning that a fit gives where the data cannot support its answer."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_IS_QUIET = ContextVar("is_quiet", default=False)


class IdentificationWarning(UserWarning):
    """The data does not determine part of the model; the message says which part and why."""


def warn(message: str) -> None:
    """Warn at the user's own line, however deep the call."""
    if _IS_QUIET.get():
        return
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ("skhocc", "sklearn"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, IdentificationWarning, stacklevel=level)


@contextmanager
def quiet() -> Iterator[None]:
    """For inner fits, whose models keep their concerns as data. Unlike a filter, it is safe in threads."""
    token = _IS_QUIET.set(True)
    try:
        yield
    finally:
        _IS_QUIET.reset(token)

"""Choosing the lag and the truncation order."""

from skhocc.model_selection._refit import one_standard_error
from skhocc.model_selection._split import RunSplit
from skhocc.model_selection._truncation import TruncationSearch

__all__ = ["RunSplit", "TruncationSearch", "one_standard_error"]

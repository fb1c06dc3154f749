"""Fitted equations as text and tables."""

from skhocc._report.equations import Equations, write_equations
from skhocc._report.summary import Summary
from skhocc._report.tables import (
    coefficient_table,
    covariance_table,
    parameter_table,
    stderr_by_place,
    unidentified,
)

__all__ = [
    "Equations",
    "Summary",
    "coefficient_table",
    "covariance_table",
    "parameter_table",
    "stderr_by_place",
    "unidentified",
    "write_equations",
]

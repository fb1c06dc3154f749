"""Bases: the candidate terms of an equation, as scikit-learn transformers.

Truncation is always ``order``, ``columns=`` restricts a basis, and ``+`` and ``*`` combine two.
No basis has a constant column: the estimator fits the intercept.
"""

from skhocc.basis._base import Basis, BasisProduct, BasisSum
from skhocc.basis._fourier import FourierBasis
from skhocc.basis._function import FunctionBasis
from skhocc.basis._phase import PhaseCouplingBasis
from skhocc.basis._powers import AbsoluteBasis, NetworkBasis, PolynomialBasis

__all__ = [
    "AbsoluteBasis",
    "Basis",
    "BasisProduct",
    "BasisSum",
    "FourierBasis",
    "FunctionBasis",
    "NetworkBasis",
    "PhaseCouplingBasis",
    "PolynomialBasis",
]

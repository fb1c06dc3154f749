"""The coefficients of a set of equations."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skhocc._inference.estimate import Estimate
from skhocc._moments import Whitening


@dataclass(frozen=True)
class Solution:
    """A fit, by place in its design and in the user's coordinates."""

    terms: Whitening
    coef: Estimate  # (n_equations, n_places)
    counts: np.ndarray  # the rows in each block
    used: np.ndarray  # the places that were fitted
    redundant: np.ndarray  # asked for, but combinations of earlier terms, and so left at zero
    entangled: np.ndarray  # redundant, or part of such a combination, or short of rows
    absent: np.ndarray | None = None  # after selection, each dropped term's p-value, were it added; else NaN
    box: np.ndarray | None = None  # under constraints, each coefficient's lowest and highest value

    @cached_property
    def field(self) -> Estimate:
        """The coefficients of orthonormal terms: their length is the rms of the fitted function."""
        return self.coef.map(self.terms.factor.__matmul__)

    @property
    def lacks_rows(self) -> np.ndarray:
        """The equations that have a term for every row."""
        return self.used.sum(axis=1) >= self.counts.sum()

    def at(self, equation: int, values: np.ndarray) -> Estimate:
        """One equation's fitted function, given the values of the design's program."""
        own = self.terms.design.of_equation(equation, values)
        return self.coef.map(lambda coef: coef[..., equation, :] @ own)

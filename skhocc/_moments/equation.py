"""What it takes to be fitted by correlations."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from skhocc._moments.sweep import Reader
from skhocc._moments.weights import Weights
from skhocc._moments.whitening import Whitening
from skhocc._runs import Window


@dataclass(frozen=True)
class Sides:
    """`targets = coef . terms + noise` on a window, and `correlators` that the noise is independent of.

    All are `(rows, pieces, length)`, in working coordinates. The terms and then the targets are stacked in
    `stacked`, so that one matrix product gives most of the moments.
    """

    correlators: np.ndarray
    stacked: np.ndarray
    # (pieces, length), or that for each equation: zero for unusable rows; None if all are one.
    weights: np.ndarray | None

    def joined(self) -> "Sides":
        """As one piece."""

        def flat(array: np.ndarray) -> np.ndarray:
            whole = np.broadcast_to(array, (*array.shape[:-2], *self.stacked.shape[1:]))
            return whole.reshape(*array.shape[:-2], 1, self.stacked[0].size)

        return Sides(
            flat(self.correlators), flat(self.stacked), None if self.weights is None else flat(self.weights)
        )


class Equation(Reader, Protocol):
    """A set of linear equations, one for each target, as Eq. 7 is for the drift."""

    @property
    def terms(self) -> Whitening: ...

    @property
    def correlators(self) -> Whitening | None:
        """The user's own; None where they are the terms at an earlier time (Eq. 15)."""

    @property
    def weights(self) -> Weights | None:
        """Where each equation has its own, and so shares no sums with the others."""

    @property
    def shortest_block(self) -> int: ...

    def sides(self, window: Window) -> Sides: ...


def residuals(equation: Equation, sides: Sides, working_coef: np.ndarray) -> np.ndarray:
    """Weighted `targets - coef . terms`, `(n_equations, pieces, length)`."""
    design = equation.terms.design
    rest = design.combine(-working_coef, sides.stacked)
    rest += sides.stacked[design.program.n_outputs :]
    if sides.weights is not None:
        rest *= sides.weights
    return rest

"""A solution as a function of the state."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skhocc._runs.table import row_slices
from skhocc._solution.solution import Estimate, Solution
from skhocc._terms import Design


@dataclass(frozen=True)
class FittedFunction:
    """From states `(n_rows, n_columns)` to `(n_rows, n_equations)`; NaN in a row gives NaN."""

    solution: Solution
    labels: list[str]  # one for each equation

    @cached_property
    def design(self) -> Design:
        """The terms themselves, without any correction for measurement noise."""
        return self.solution.terms.design.corrected(None)

    def __call__(self, states: np.ndarray) -> np.ndarray:
        result = np.empty((len(self.design.index), len(states)))
        for rows in self._chunks(states):
            result[:, rows] = self.design.combine(
                self.solution.coef.value, self.design.program(states[rows].T)
            )
        return result.T

    def stderr(self, states: np.ndarray) -> np.ndarray:
        result = np.empty((len(states), len(self.design.index)))
        for rows in self._chunks(states):
            result[rows] = np.transpose([estimate.stderr for estimate in self.estimates(states[rows])])
        solution = self.solution
        result[:, solution.used.sum(axis=1) >= solution.counts.sum()] = np.inf
        return result

    def estimates(self, states: np.ndarray) -> Iterator[Estimate]:
        """Each equation's values with their uncertainty."""
        values = self.design.program(states.T)
        return (self.solution.at(equation, values) for equation in range(len(self.design.index)))

    def _chunks(self, states: np.ndarray) -> list[slice]:
        return row_slices(states, states.shape[1] * max(512, (1 << 17) // self.design.program.n_slots))

"""A solution as a function of the state."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from skhocc._inference import Estimate, Solution
from skhocc._runs.table import row_slices
from skhocc._terms import Design


@dataclass(frozen=True)
class Function:
    """From true states `(n_rows, n_columns)` to `(n_rows, n_equations)`; NaN in a row gives NaN."""

    solution: Solution
    _designs: dict[float, Design] = field(default_factory=dict, init=False)

    @property
    def design(self) -> Design:
        """The terms themselves, without any correction for measurement noise."""
        return self._design(0.0)

    @property
    def designs(self) -> list[Design]:
        """Those whose programs `values` runs."""
        return [self.design]

    def values(self, states: np.ndarray, noise: float = 0.0) -> np.ndarray:
        """From `(n_columns, ...)` to `(n_equations, ...)`.

        For states with this share of the measurement `noise`, its mean is the function at the true state.
        """
        design = self._design(noise)
        return design.combine(self.solution.coef.value, design.program(states))

    def values_or(self, default: np.ndarray, states: np.ndarray, noise: float = 0.0) -> np.ndarray:
        """`values` at states that were never recorded; or `default`, if a user's function refuses one."""
        try:
            with np.errstate(all="ignore"):
                return self.values(states, noise)
        except ValueError:
            return default

    def measured_with(self, variance: np.ndarray | None) -> Self:
        """The same function, of columns whose measurement noise has this `variance`."""
        return replace(self, solution=replace(self.solution, terms=self.solution.terms.corrected(variance)))

    def __call__(self, states: np.ndarray) -> np.ndarray:
        result = np.empty((len(self.design.index), len(states)))
        for rows in self._chunks(states):
            result[:, rows] = self.values(states[rows].T)
        return result.T

    def stderr(self, states: np.ndarray) -> np.ndarray:
        result = np.empty((len(states), len(self.design.index)))
        for rows in self._chunks(states):
            result[rows] = np.transpose([estimate.stderr for estimate in self.estimates(states[rows])])
        result[:, self.solution.lacks_rows] = np.inf
        return result

    def estimates(self, states: np.ndarray) -> Iterator[Estimate]:
        """Each equation's values with their uncertainty."""
        values = self.design.program(states.T)
        return (self.solution.at(equation, values) for equation in range(len(self.design.index)))

    def _design(self, noise: float) -> Design:
        fitted = self.solution.terms.design
        if fitted.variance is None or noise == 1:
            return fitted
        if noise not in self._designs:
            self._designs[noise] = fitted.corrected(noise * fitted.variance if noise else None)
        return self._designs[noise]

    def _chunks(self, states: np.ndarray) -> list[slice]:
        slots = max((design.program.n_slots for design in self.designs), default=4 * states.shape[1])
        return row_slices(states, states.shape[1] * max(512 if self.designs else 64, (1 << 17) // slots))


class Exponential(Function):
    """Of a solution for the logarithm."""

    def values(self, states: np.ndarray, noise: float = 0.0) -> np.ndarray:
        return np.exp(super().values(states, noise))

    def estimates(self, states: np.ndarray) -> Iterator[Estimate]:
        for logs in super().estimates(states):
            value = np.exp(logs.value)
            yield replace(logs.map(value.__mul__), value=value)

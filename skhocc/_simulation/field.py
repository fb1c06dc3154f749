"""A vector function of the state, in the form that the integrator runs on."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from skhocc._terms import Program
from skhocc._terms.program import Product


class Field:
    """Each equation is a mapping from term to coefficient; the empty product is the constant."""

    def __init__(self, equations: Sequence[Mapping[Product, float]]) -> None:
        products = list(dict.fromkeys(product for equation in equations for product in equation))
        position = {product: slot for slot, product in enumerate(products)}
        self.products, self.program = products, Program(products)
        self.coef = sparse.csr_array(
            (
                np.array([value for equation in equations for value in equation.values()], dtype=float),
                [position[product] for equation in equations for product in equation],
                np.cumsum([0, *map(len, equations)]),
            ),
            shape=(len(equations), len(products)),
        )

    def __call__(self, states: np.ndarray) -> np.ndarray:
        """From `(n_rows, n_columns)` to `(n_rows, n_equations)`."""
        return (self.coef @ self.program(np.asarray(states, dtype=float).T)).T

    def or_nan(self, states: np.ndarray) -> np.ndarray:
        """The same, with NaN at the states that a foreign term refuses."""
        try:
            return self(states)
        except ValueError:
            if len(states) == 1:
                return np.full((1, self.coef.shape[0]), np.nan)
            return np.vstack([self.or_nan(half) for half in np.array_split(states, 2)])

    def arrays(self) -> tuple[np.ndarray, ...]:
        """The program, the sparse coefficients, and room for the slots. Unsigned indices are the faster."""
        steps = np.zeros((len(self.program.steps), 6), np.uint32)
        for row, step in zip(steps, self.program.steps, strict=True):
            row[: 1 + len(step.slots)] = step.op, *step.slots
        numbers = np.array([step.number for step in self.program.steps], dtype=float)
        bounds, terms = self.coef.indptr.astype(np.uint32), self.coef.indices.astype(np.uint32)
        return steps, numbers, bounds, terms, self.coef.data, np.empty(self.program.n_slots)

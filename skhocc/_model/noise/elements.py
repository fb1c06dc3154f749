"""The elements of Q that are fitted, an equation each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

MOST_FULL_NODES = 500


@dataclass(frozen=True)
class Elements:
    """The diagonal, and then, if `is_full`, the upper triangle row by row."""

    nodes: list[str]
    is_full: bool

    def __post_init__(self) -> None:
        if self.is_full and len(self.nodes) > MOST_FULL_NODES:
            raise ValueError(
                f"structure='full' is limited to {MOST_FULL_NODES} nodes; these {len(self.nodes):,} would "
                f"need {len(self.nodes) * (len(self.nodes) + 1) // 2:,} equations. Use structure='diagonal'."
            )

    @cached_property
    def pairs(self) -> np.ndarray:
        """The row and the column of each element, `(2, n_elements)`."""
        diagonal = np.diag_indices(len(self.nodes))
        return np.hstack([diagonal, np.triu_indices(len(self.nodes) if self.is_full else 0, 1)])

    @cached_property
    def labels(self) -> list[str]:
        return [self.nodes[i] if i == j else f"{self.nodes[i]}, {self.nodes[j]}" for i, j in self.pairs.T]

    def __len__(self) -> int:
        return self.pairs.shape[1]

    def products(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The symmetric part of `left[i] * right[j]`, for each element."""
        start = size = len(self.nodes)
        result = np.empty((len(self), *left.shape[1:]))
        np.multiply(left, right, out=result[:size])
        for row in range(size - 1 if self.is_full else 0):
            out = result[start : (start := start + size - 1 - row)]
            np.multiply(0.5 * left[row], right[row + 1 :], out=out)
            out += 0.5 * right[row] * left[row + 1 :]
        return result

    def matrices(self, values: np.ndarray) -> np.ndarray:
        """From `(n_rows, n_elements)` to `(n_rows, n_nodes, n_nodes)`."""
        (rows, columns), size = self.pairs, len(self.nodes)
        result = np.zeros((len(values), size, size))
        result[:, rows, columns] = values
        if self.is_full:
            result[:, columns, rows] = values
        return result

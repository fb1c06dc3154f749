"""Where each harmonic sits among the places of a phase equation."""

from dataclasses import dataclass

import numpy as np

from skhocc._terms import Design
from skhocc.basis._phase import harmonics, phase_terms


@dataclass(frozen=True)
class Layout:
    """An equation holds its frequency, its own harmonics, then each source's; a sine, then its cosine."""

    order: int
    pairwise: np.ndarray  # [target, source]: the links that are general functions of both phases

    @property
    def n_nodes(self) -> int:
        return len(self.pairwise)

    @property
    def n_places(self) -> int:
        """In the longest equation."""
        return 1 + 2 * self.order * (self.n_nodes + 2 * self.order * int(self.pairwise.sum(axis=1).max()))

    @property
    def matrix_bytes(self) -> int:
        return 8 * self.n_nodes * self.n_places**2

    def design(self, names: list[str], targets: list[int] | None = None) -> Design:
        targets = list(range(self.n_nodes)) if targets is None else targets
        return Design(phase_terms(names, self.order, self.pairwise, targets=targets), targets)

    def harmonics(self, target: int, source: int) -> np.ndarray:
        """The multiples `(m, n)` of a link's angles, `m source - n target`."""
        return np.array(harmonics(self.order, bool(self.pairwise[target, source])))

    def places(self, target: int) -> list[np.ndarray]:
        """Each source's places in the target's equation; for the target itself, its own harmonics'."""
        sizes = 2 * np.where(self.pairwise[target], len(harmonics(self.order, True)), self.order)
        sizes[target] = 0
        stops = 1 + 2 * self.order + np.cumsum(sizes)
        places = [np.arange(stop - size, stop) for stop, size in zip(stops, sizes, strict=True)]
        places[target] = 1 + np.arange(2 * self.order)
        return places

    def strengths(self, coef: np.ndarray) -> np.ndarray:
        """Each function's rms over evenly spread phases, `[target, source]`, from coefficients by place."""
        sizes = [
            [np.linalg.norm(row[places]) for places in self.places(target)] for target, row in enumerate(coef)
        ]
        return np.array(sizes) / np.sqrt(2)

"""What it takes to be fitted by correlations, and the walk over a recording in cache-sized chunks."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Protocol

import numpy as np

from skhocc._moments.blocks import Blocks
from skhocc._moments.whitening import Whitening
from skhocc._progress import tracked
from skhocc._runs import Runs, Window

CHUNK_CELLS = 1 << 17


@dataclass(frozen=True)
class Sides:
    """`targets = coef . terms + noise` on a window, and `correlators` that the noise is independent of.

    All are `(rows, pieces, length)`, in working coordinates. The terms and then the targets are stacked in
    `stacked`, so that one matrix product gives most of the moments.
    """

    correlators: np.ndarray
    stacked: np.ndarray
    weights: np.ndarray | None  # (pieces, length): zero for unusable rows; None if all are one


class Equation(Protocol):
    """A set of linear equations, one for each target, as Eq. 7 is for the drift."""

    @property
    def terms(self) -> Whitening: ...

    @property
    def correlators(self) -> Whitening | None:
        """The user's own; None where they are the terms at an earlier time (Eq. 15)."""

    @property
    def before(self) -> int:
        """How many earlier rows each row needs."""

    @property
    def after(self) -> int:
        """How many later rows each row needs."""

    def sides(self, window: Window) -> Sides: ...


def residuals(equation: Equation, sides: Sides, working_coef: np.ndarray) -> np.ndarray:
    """Weighted `targets - coef . terms`, `(n_equations, pieces, length)`."""
    design = equation.terms.design
    rest = design.combine(-working_coef, sides.stacked)
    rest += sides.stacked[design.program.n_outputs :]
    if sides.weights is not None:
        rest *= sides.weights
    return rest


def sweep(
    runs: Runs, equation: Equation, blocks: Blocks, overlap: int = 0
) -> Iterator[tuple[slice, int, Sides]]:
    """Chunks of several short blocks or of part of a long one: the blocks, the offset in them, the sides.

    With `overlap`, each piece starts that many rows early.
    """
    design = equation.terms.design
    margins = overlap + equation.before + equation.after
    # Wide problems are bound by the matrix product, which needs long chunks more than it needs the cache.
    rows = max(
        CHUNK_CELLS // (design.program.n_slots + len(design.index)), 256, min(4 * design.n_shared, 2048)
    )
    length = -(-blocks.length // -(-blocks.length // max(rows, 2 * margins)))
    together = max(1, rows // (length + margins))
    chunks = product(range(0, len(blocks), together), range(0, blocks.length, length))
    for first, offset in tracked(chunks, -(-len(blocks) // together) * -(-blocks.length // length)):
        chunk, size = slice(first, first + together), min(length, blocks.length - offset) + overlap
        window = runs.window(blocks.starts[chunk] + offset - overlap, size, equation.before, equation.after)
        yield chunk, offset, equation.sides(window)

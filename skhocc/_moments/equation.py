"""What it takes to be fitted by correlations, and the walk over a recording in cache-sized chunks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from skhocc._moments.blocks import Blocks
from skhocc._moments.whitening import Whitening
from skhocc._progress import tracked
from skhocc._runs import Runs, Window
from skhocc._threads import for_each

CHUNK_CELLS = 1 << 19
PARALLEL_CELLS = 1 << 20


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


def sweep(runs: Runs, equation: Equation, blocks: Blocks) -> Iterator[tuple[slice, Sides]]:
    """Chunks of several short blocks or of part of a long one: the blocks, and the sides."""
    groups, length = _chunking(equation, blocks, 0)
    for group in tracked(groups, len(groups)):
        for offset in range(0, blocks.length, length):
            yield group, _sides(runs, equation, blocks, group, offset, length, 0)


def visit(
    runs: Runs, equation: Equation, blocks: Blocks, add: Callable[[slice, Sides], None], overlap: int = 0
) -> None:
    """Like `sweep`, on several threads where that pays, so `add` may write only to its own blocks' sums.

    With `overlap`, each piece starts that many rows early.
    """
    groups, length = _chunking(equation, blocks, overlap)

    def work(group: slice) -> None:
        for offset in range(0, blocks.length, length):
            add(group, _sides(runs, equation, blocks, group, offset, length, overlap))

    # Someone else's transformer need not be safe in threads.
    used = equation.terms, equation.correlators, getattr(equation, "drift_terms", None)
    is_own = not any(each.design.program.foreign for each in used if each)
    is_long = blocks.n_rows * equation.terms.design.program.n_slots > PARALLEL_CELLS
    for_each(work, tracked(groups, len(groups)), is_own and is_long and len(groups) > 1)


def _chunking(equation: Equation, blocks: Blocks, overlap: int) -> tuple[list[slice], int]:
    """The blocks that go into a chunk together, and how many rows of each."""
    design = equation.terms.design
    margins = overlap + equation.before + equation.after
    # Wide problems are bound by the matrix product, which needs long chunks more than it needs the cache.
    rows = max(
        CHUNK_CELLS // (design.program.n_slots + len(design.index)), 256, min(4 * design.n_shared, 2048)
    )
    length = -(-blocks.length // -(-blocks.length // max(rows, 2 * margins)))
    together = max(1, rows // (length + margins))
    return [slice(first, first + together) for first in range(0, len(blocks), together)], length


def _sides(
    runs: Runs, equation: Equation, blocks: Blocks, group: slice, offset: int, length: int, overlap: int
) -> Sides:
    starts, size = blocks.starts[group] + offset - overlap, min(length, blocks.length - offset) + overlap
    return equation.sides(runs.window(starts, size, equation.before, equation.after))

"""The walk over a recording in cache-sized windows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Protocol

import numpy as np

from skhocc._moments.blocks import Blocks
from skhocc._progress import tracked
from skhocc._runs import Runs, Window
from skhocc._terms import Design
from skhocc._threads import for_each

CHUNK_CELLS = 1 << 19
PARALLEL_CELLS = 1 << 20


class Reader(Protocol):
    """Anything that is computed row by row on windows."""

    @property
    def before(self) -> int:
        """How many earlier rows each row needs."""

    @property
    def after(self) -> int:
        """How many later rows each row needs."""

    @property
    def designs(self) -> list[Design]:
        """Those whose programs it runs."""


def sweep(runs: Runs, reader: Reader, blocks: Blocks) -> Iterator[tuple[slice, Window]]:
    """Windows on several short blocks or on part of a long one, each with the positions of its blocks."""
    groups, windows = _chunks(runs, reader, blocks, 0)
    for group in tracked(groups, len(groups)):
        yield from ((group, window) for window in windows(group))


def visit(
    runs: Runs, reader: Reader, blocks: Blocks, add: Callable[[slice, Window], None], overlap: int = 0
) -> None:
    """Like `sweep`, on several threads where that pays, so `add` may write only to its own blocks' sums.

    With `overlap`, each piece starts that many rows early.
    """
    groups, windows = _chunks(runs, reader, blocks, overlap)

    def work(group: slice) -> None:
        for window in windows(group):
            add(group, window)

    # Someone else's transformer need not be safe in threads.
    is_own = not any(design.program.foreign for design in reader.designs)
    is_long = blocks.n_rows * _cells(runs, reader) > PARALLEL_CELLS
    for_each(work, tracked(groups, len(groups)), is_own and is_long and len(groups) > 1)


def _cells(runs: Runs, reader: Reader) -> int:
    """The width of the largest buffer."""
    sizes = [design.program.n_slots + len(design.index) for design in reader.designs]
    return max(sizes, default=2 * runs.values.shape[1])


def _chunks(
    runs: Runs, reader: Reader, blocks: Blocks, overlap: int
) -> tuple[list[slice], Callable[[slice], Iterator[Window]]]:
    """The blocks that go into a chunk together, and the windows on each such group."""
    margins, whole = overlap + reader.before + reader.after, blocks.length + blocks.taper
    # Wide problems are bound by the matrix product, which needs long chunks more than it needs the cache.
    n_shared = max((design.n_shared for design in reader.designs), default=0)
    rows = max(CHUNK_CELLS // _cells(runs, reader), 256, min(4 * n_shared, 2048))
    length = -(-whole // -(-whole // max(rows, 2 * margins)))
    together = max(1, rows // (length + margins))

    def windows(group: slice) -> Iterator[Window]:
        for offset in range(0, whole, length):
            first, size = offset - overlap - blocks.taper // 2, min(length, whole - offset) + overlap
            window = runs.window(blocks.starts[group] + first, size, reader.before, reader.after)
            if blocks.taper:
                weights = blocks.weights(first + np.arange(size))[None]
                window = replace(
                    window, weights=weights if window.weights is None else weights * window.weights
                )
            yield window

    return [slice(first, first + together) for first in range(0, len(blocks), together)], windows

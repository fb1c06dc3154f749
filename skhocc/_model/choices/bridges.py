"""How long a bridge may be before its error biases the fit."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from skhocc._inference import Estimate, select
from skhocc._inference.pilot import LARGE
from skhocc._model.choices.pilots import Pilots
from skhocc._model.equation import DriftEquation

FEWEST = 0.1  # of the rows, to be evidence against the others
GAIN = 0.98  # of the rows: a candidate that keeps more is no different from the one before
STRETCH = 4096  # rows


def choose_bridges(pilots: Pilots, equation: DriftEquation) -> int | None:
    """The longest span to keep, or None for all."""
    if (cells := pilots.runs.cells) is None or (longest := int(cells.longest.max())) == 1:
        return None
    size = len(cells.marks)
    one_in = -(-size // LARGE)

    def are_left_out(span: int, rows: slice) -> np.ndarray:
        """Cutting all of a long recording at its gaps would take memory for each, so most is skipped."""
        return (np.arange(*rows.indices(size)) // STRETCH % one_in > 0) | cells.are_beyond(span, rows)

    runs = pilots.runs.without(partial(are_left_out, longest))
    pilot, tried = replace(pilots, runs=runs).of(LARGE), []

    def path() -> Iterator[Estimate]:
        n_rows = 2 * size
        for span in (None, *(2**doubling for doubling in reversed(range((longest - 1).bit_length())))):
            trial = replace(pilot, runs=runs.without(partial(are_left_out, span))) if span else pilot
            if (count := trial.runs.count(0, 1)) < (1 if span == 1 else GAIN) * n_rows:
                if not (count > FEWEST * runs.count(0, 1) and trial.is_strong(equation)):
                    return
                n_rows = count
                tried.append(span)
                yield trial.fit(equation).solution.field

    best = select(path(), pilot.share / one_in, ahead=longest, is_sorted=False)
    return tried[best] if tried else None

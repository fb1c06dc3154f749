"""How long a bridge may be before its error biases the fit."""

from collections.abc import Iterator
from dataclasses import replace

from skhocc._inference import Estimate, select
from skhocc._inference.pilot import LARGE
from skhocc._model.choices.pilots import Pilots
from skhocc._model.equation import DriftEquation

FEWEST = 0.1  # of the rows, to be evidence against the others
GAIN = 0.98  # of the rows: a candidate that keeps more is no different from the one before


def choose_bridges(pilots: Pilots, equation: DriftEquation) -> int | None:
    """The longest span to keep, or None for all."""
    runs = pilots.runs
    if runs.cells is None or (longest := int(runs.cells.longest.max())) == 1:
        return None
    pilot, tried = pilots.of(LARGE), []

    def path() -> Iterator[Estimate]:
        n_rows = 2 * len(runs.values)
        for span in (None, *(2**doubling for doubling in reversed(range((longest - 1).bit_length())))):
            trial = replace(pilot, runs=runs.with_bridges(span)) if span else pilot
            if trial.runs.count(0, 1) < (1 if span == 1 else GAIN) * n_rows:
                if not (trial.runs.count(0, 1) > FEWEST * runs.count(0, 1) and trial.is_strong(equation)):
                    return
                n_rows = trial.runs.count(0, 1)
                tried.append(span)
                yield trial.fit(equation).solution.field

    best = select(path(), pilot.share, ahead=longest, is_sorted=False)
    return tried[best] if tried else None

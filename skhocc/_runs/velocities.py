"""The velocities of positions, as further columns."""

from dataclasses import replace

import numpy as np

from skhocc._runs.cells import Mark, spare
from skhocc._runs.runs import Runs
from skhocc._runs.table import row_slices


def with_velocities(runs: Runs, positions: tuple[int, ...]) -> Runs:
    """Clean runs with each position's mean velocity over the step before, which knows nothing later.

    Each run loses its first row. A straight bridge has no acceleration, so its rows are left out as well.
    """
    if not positions:
        return runs
    whole, (n_rows, size) = runs.with_bridges(1) if len(runs.starts) else runs, runs.values.shape
    values, cells = spare((n_rows, size + len(positions)), float), whole.cells
    values[:, :size], values[:, size:] = runs.values, np.nan
    if cells is not None:
        columns = [*range(size), *positions]
        marks, ages, spans = (each[:, columns] for each in (cells.marks, cells.ages, cells.spans))
        marks[:, size:] = np.minimum(marks[:, size:], Mark.MISSING)  # each cell is listed once
        cells = replace(cells, marks=marks, ages=ages, spans=spans, longest=cells.longest[columns])
    if len(whole.starts):
        for rows in row_slices(values):
            later = np.arange(*rows.indices(n_rows))
            later = later[whole.reach.has_margins(later, 1, 0)]
            steps = runs.dt if runs.steps is None else runs.steps[later - 1, None]
            changes = values[later[:, None], positions] - values[later[:, None] - 1, positions]
            values[later, size:] = changes / steps
        whole = whole.without(lambda rows: np.isnan(values[rows, size]))
    return replace(whole, values=values, cells=cells, positions=positions)

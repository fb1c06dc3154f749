"""A drift that goes on learning from later chunks."""

from dataclasses import dataclass, replace

import numpy as np

from skhocc._drift.finish import finish_model
from skhocc._drift.model import DriftModel
from skhocc._drift.problem import checked_piece
from skhocc._moments import Blocks, residual_memory
from skhocc._runs import Runs
from skhocc._runs.clock import Pace
from skhocc._runs.outliers import find_spike
from skhocc._solution.pilot import QUICK_ROWS
from skhocc._streaming import Rows, Tally

FIRST_ROWS = 10  # beyond the lag, before there is any fit
FEWEST_ROWS = 256
ROWS_PER_TERM = 4
NEW_MEMORY = (
    "The residuals of a later chunk are correlated beyond the lag, which was fixed on the first: the noise "
    "or the equations have changed, and the fit is biased. Start again with a longer lag, or use fit."
)


@dataclass(frozen=True)
class Progress:
    """What the next chunk needs of the earlier ones.

    While the rows are too few to choose a lag or to lay out the terms, `rows` holds them all, `pace` is None,
    and each chunk starts the fit afresh. After that it holds the rows that later windows reach back to.
    """

    rows: Rows
    pace: Pace | None = None
    tally: Tally | None = None  # None until a second chunk needs it

    @classmethod
    def after_fit(cls, model: DriftModel, rows: Rows, pace: Pace) -> "Progress":
        equation, full = model.fit.plan.equation, model.fit.full
        if full.counts.sum() < max(FEWEST_ROWS, ROWS_PER_TERM * full.used.shape[1]):
            return cls(rows.copy())
        return cls(rows.tail(equation.before + equation.after), pace)

    def extended(self, model: DriftModel, chunk: Rows, sparse: bool) -> tuple[DriftModel, "Progress"]:
        assert self.pace is not None
        fit, recording, rows = model.fit, model.recording, self.rows.then(chunk)
        tally = self.tally or Tally.of_fit(fit.plan.equation, fit.system, fit.full)
        equation, runs = tally.equation, rows.runs(self.pace, recording.dt, recording.unit)
        progress = replace(self, rows=rows.tail(equation.before + equation.after))
        if runs.count(equation.before, equation.after) == 0:
            return model, progress
        later = Tally.of(checked_piece(recording, runs), equation, tally.n_rows)
        earlier, tally = tally.n_rows, tally.then(later)
        recording = recording.including(runs, 1 - earlier / tally.n_rows)
        if spike := find_spike(runs, recording.owners or [], recording.sample):
            recording = recording.noting("spike", spike)
        if _has_new_memory(model, runs):
            recording = recording.noting("memory", NEW_MEMORY)
        plan = replace(fit.plan, equation=tally.equation)
        return finish_model(plan, tally.fit(plan.support, equation.before), recording, sparse), replace(
            progress, tally=tally
        )


def _has_new_memory(model: DriftModel, runs: Runs) -> bool:
    """Whether these rows' residuals are plainly correlated past the lag, as the first chunk's were not."""
    plan = model.fit.plan
    if plan.remembers or runs.count(0, 1) < FEWEST_ROWS:
        return False
    blocks, lag = Blocks.covering(runs).thinned(QUICK_ROWS), plan.equation.lag
    memory = residual_memory(
        runs, replace(plan.equation, lag=0, smoothing=1), blocks, model.fit.full.coef.value, 2 * lag + 1
    )
    band = np.argmax(memory.edges[:-1] >= lag)
    is_clear = np.abs(memory.covariance[band]) > 6 * np.linalg.norm(memory.influence[:, band], axis=0)
    return bool(np.any(is_clear & (np.abs(memory.correlation[band]) > 0.1)))

"""A drift that goes on learning from later chunks."""

from dataclasses import dataclass, replace

from skhocc._drift.model import DriftModel
from skhocc._runs.clock import Pace
from skhocc._solution import finish_drift
from skhocc._streaming import Rows, Tally

FIRST_ROWS = 10  # beyond the lag, before there is any fit
FEWEST_ROWS = 256
ROWS_PER_TERM = 4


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
        if (later := Tally.of(runs, equation, tally.n_rows)) is None:
            return model, progress
        tally = tally.then(later)
        plan = replace(fit.plan, equation=tally.equation)
        fit = finish_drift(plan, tally.fit(plan.support, equation.before), sparse)
        return DriftModel(fit, recording.including(runs, later.n_rows / tally.n_rows)), replace(
            progress, tally=tally
        )

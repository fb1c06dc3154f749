"""A drift that goes on learning from later chunks."""

from dataclasses import dataclass, replace

from skhocc._estimators.drift.problem import checked_piece
from skhocc._inference.fit import fit_running
from skhocc._inference.pilot import SMALL
from skhocc._inference.select import CERTAIN
from skhocc._model import DriftModel
from skhocc._model.random_walk import allowing_for_walks
from skhocc._moments import RunningMoments
from skhocc._runs import Runs
from skhocc._runs.clock import Pace
from skhocc._runs.outliers import find_spike
from skhocc._runs.pieces import Rows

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
    sums: RunningMoments | None = None  # None until a second chunk needs it

    @classmethod
    def after_fit(cls, model: DriftModel, rows: Rows, pace: Pace) -> "Progress":
        equation, full = model.equation, model.full
        if full.counts.sum() < max(FEWEST_ROWS, ROWS_PER_TERM * full.used.shape[1]):
            return cls(rows.copy())
        return cls(rows.tail(equation.before + equation.after), pace)

    def extended(self, model: DriftModel, chunk: Rows, sparse: bool) -> tuple[DriftModel, "Progress"]:
        assert self.pace is not None
        plan, recording, rows = model.plan, model.recording, self.rows.then(chunk)
        sums = self.sums or _sums_of(model)
        equation, runs = sums.equation, rows.runs(self.pace, recording.dt, recording.unit)
        progress = replace(self, rows=rows.tail(equation.before + equation.after))
        if runs.count(equation.before, equation.after) == 0:
            return model, progress
        if model.step.is_map:
            recording.check_equal_steps(runs)
        later = RunningMoments.of(checked_piece(recording, runs), equation, sums.n_rows, plan.is_tapered)
        earlier, sums = sums.n_rows, sums.then(later)
        recording = recording.including(runs, 1 - earlier / sums.n_rows)
        if spike := find_spike(runs, list(recording.owners or ()), recording.sample):
            recording = recording.noting("spike", spike)
        if _has_new_memory(model, runs):
            recording = recording.noting("memory", NEW_MEMORY)
        fit, recording = allowing_for_walks(fit_running(sums, plan.support, plan.is_tapered), recording)
        model = DriftModel.of(recording, replace(plan, equation=sums.equation), fit, sparse)
        return model, replace(progress, sums=sums)


def _sums_of(model: DriftModel) -> RunningMoments:
    """Blocks that add up to a finished fit's sums, and give its errors."""
    system, full = model.system, model.full
    residuals = system.total.matrix @ system.terms.to_working(full.coef.influence)
    return RunningMoments.of_total(model.equation, system.total, system.gram, residuals, full.counts)


def _has_new_memory(model: DriftModel, runs: Runs) -> bool:
    """Whether these rows' residuals are plainly correlated past the lag, as the first chunk's were not."""
    if model.plan.is_correlated or runs.count(0, 1) < FEWEST_ROWS:
        return False
    autocovariance = model.residuals.autocovariance(runs, 2 * model.equation.lag + 1, SMALL)
    return autocovariance.p_value(model.equation.lag) < CERTAIN  # since every chunk is tested

"""A drift that goes on learning from later chunks, and reviews its choices as they add up."""

import math
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from skhocc._inference.fit import fit_running
from skhocc._inference.pilot import SMALL
from skhocc._inference.select import CERTAIN, STRICT, combined
from skhocc._model import DriftModel
from skhocc._model.random_walk import allowing_for_walks
from skhocc._moments import RunningMoments
from skhocc._runs import Runs
from skhocc._runs.clock import Pace
from skhocc._runs.outliers import Outliers
from skhocc._runs.pieces import CONTEXT, Rows, fresh

FIRST_ROWS = 10  # beyond the lag, before there is any fit
FEWEST_ROWS = 256
ROWS_PER_TERM = 4
TURNS = 32  # of a cycle, that its amplitude is taken from
MOST_KEPT_ROWS, MOST_KEPT_CELLS = 1 << 17, 1 << 22
NEW_MEMORY = (
    "The residuals of a later chunk are correlated beyond the lag: the noise or the equations have changed, "
    "and the fit is biased. Start again from the change, or with a longer lag."
)


@dataclass(frozen=True)
class Recent:
    """The latest rows, up to a limit, from which the choices can be made again."""

    pieces: tuple[Rows, ...] = ()
    n_rows: int = 0  # of the recording so far

    @property
    def is_whole(self) -> bool:
        return sum(map(len, self.pieces)) == self.n_rows

    @property
    def rows(self) -> Rows:
        return reduce(Rows.then, self.pieces)

    def has_rows(self, count: int) -> bool:
        """In every column: a sensor may start late."""
        counts = [np.sum(~np.isnan(each.table.values), axis=0) for each in self.pieces]
        return bool(np.sum(counts, axis=0).min() >= count)

    def then(self, chunk: Rows) -> "Recent":
        most = min(MOST_KEPT_ROWS, MOST_KEPT_CELLS // chunk.table.values.shape[1])
        pieces = [*self.pieces, chunk.copy(most)]
        while len(pieces) > 1 and len(pieces[-2]) <= min(len(pieces[-1]), most // 8):
            pieces[-2:] = [pieces[-2].then(pieces[-1])]
        while sum(map(len, pieces)) > most:
            del pieces[0]
        return Recent(tuple(pieces), self.n_rows + len(chunk))


@dataclass(frozen=True)
class Progress:
    """What the next chunk needs of the earlier ones.

    While the rows are too few to choose a lag or to lay out the terms, `pace` is None, and each chunk starts
    the fit afresh. After that, `rows` holds `n_summed` that later windows reach back to, and any that wait.
    """

    recent: Recent
    rows: Rows | None = None
    pace: Pace | None = None
    n_summed: int = 0
    review: int = 0  # the number of rows at which the choices are next made again
    sums: RunningMoments | None = None  # None until a second chunk needs it

    @classmethod
    def after_fit(cls, model: DriftModel, rows: Rows, pace: Pace, recent: Recent | None = None) -> "Progress":
        equation, full = model.equation, model.full
        is_short = full.counts.sum() < max(FEWEST_ROWS, ROWS_PER_TERM * full.used.shape[1])
        if is_short or model.plan.screened is not None:
            return cls(recent or Recent().then(rows))
        tail = rows.tail(equation.before + equation.after + CONTEXT + model.recording.delays.longest)
        recent = recent or Recent((), len(rows))
        return cls(recent, tail, pace, len(tail), 2 * recent.n_rows)

    def __getstate__(self) -> dict:
        """A pickle does without the recent rows, once there are sums to go on from."""
        return vars(self) | ({"recent": Recent((), self.recent.n_rows)} if self.pace else {})

    def extended(self, model: DriftModel, chunk: Rows, sparse: bool) -> tuple[DriftModel, "Progress"]:
        assert self.pace is not None
        assert self.rows is not None
        plan, recording, rows = model.plan, model.recording, self.rows.then(chunk)
        sums, recent = self.sums or _sums_of(model), self.recent.then(chunk)
        equation, whole = sums.equation, rows.runs(self.pace, recording.dt, recording.unit)
        baseline, margin = equation.baseline, equation.before + equation.after
        turns = [TURNS * each / whole.dt for each in baseline.periods if each < math.inf]
        if len(rows) - self.n_summed < max([baseline.window, *turns]):
            return model, replace(self, recent=recent, rows=rows)
        whole, tail = model.prepare(whole), rows.tail(margin + CONTEXT + recording.delays.longest)
        runs = fresh(whole, self.n_summed, margin)
        progress = replace(self, recent=recent, rows=tail, n_summed=len(tail))
        recording = replace(recording, outliers=recording.outliers.then(Outliers.of(whole, self.n_summed)))
        if runs.count(equation.before, equation.after) == 0:
            return replace(model, recording=recording), progress
        earlier = sums.n_rows
        sums = sums.then(RunningMoments.of(runs, equation, sums.n_rows, plan.is_tapered))
        recording = recording.including(runs, 1 - earlier / sums.n_rows)
        if "memory" not in recording.findings and _has_new_memory(model, runs):
            recording, progress = recording.noting("memory", NEW_MEMORY), replace(progress, review=0)
        fit, recording = allowing_for_walks(fit_running(sums, plan.support, plan.is_tapered), recording)
        plan = replace(plan, equation=sums.equation)
        kept = {"for_links": model.for_links, "shared_noise": model.shared_noise}
        model = DriftModel.of(recording, plan, fit, sparse, **kept)
        return model, replace(progress, sums=sums)


def shows_bias(recent: DriftModel, whole: DriftModel) -> bool:
    """Whether the `recent` rows leave no doubt that the `whole` needs a longer lag, or a baseline."""
    path, old, coef = recent.plan.path, whole.equation, recent.full.coef
    if path.lag > 2 * old.lag and not path.alternatives and path.autocovariance.p_value(old.lag) < CERTAIN:
        return True
    if not recent.equation.baseline or old.baseline or coef.value.shape != whole.full.coef.value.shape:
        return False
    change = replace(coef, value=coef.value - whole.full.coef.value)
    return combined(change.p_value()[:, 1:].ravel()) < STRICT**2


def _sums_of(model: DriftModel) -> RunningMoments:
    """Blocks that add up to a finished fit's sums, and give its errors."""
    system, full = model.system, model.full
    residuals = system.total.matrix @ system.terms.to_working(full.coef.influence)
    return RunningMoments.of_total(model.equation, system.total, system.gram, residuals, full.counts)


def _has_new_memory(model: DriftModel, runs: Runs) -> bool:
    """Whether these rows' residuals are plainly correlated past the lag, as the earlier ones were not."""
    if model.plan.is_correlated or runs.count(0, 1) < FEWEST_ROWS:
        return False
    autocovariance = model.residuals.autocovariance(runs, 2 * model.equation.lag + 1, SMALL)
    return autocovariance.p_value(model.equation.lag) < CERTAIN  # since every chunk is tested

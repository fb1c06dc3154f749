"""The noise on a window of rows: velocities less the drift, or the y that the user gave."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skhocc._drift import DriftModel
from skhocc._moments import Whitening
from skhocc._runs import Runs, Window

NUDGE = 0.01  # of a residual step: short enough for a derivative, and long enough to outlast rounding


@dataclass(frozen=True)
class Residuals:
    """Arrays are `(n_nodes, pieces, width)`; entry `k` belongs to the step from row `k` to the next.

    The drift moves each kick of the noise before the step has ended, which adds `dt^2 J Q J' / 12` to the
    covariance of Hermite-Simpson residuals, where `J` is its Jacobian. `carried` measures that part.
    """

    dt: float
    n_nodes: int
    nodes: list[int] | None  # the columns to differentiate; None where the runs hold a y
    drift: DriftModel | None = None  # None leaves the velocities as they are
    rule: str = "trapezoid"
    before_jacobian: np.ndarray | None = None  # each node's factor in `carried`; None if that is negligible
    after_jacobian: np.ndarray | None = None

    @property
    def terms(self) -> Whitening | None:
        return None if self.drift is None else self.drift.fit.solution.terms

    def __call__(self, window: Window) -> tuple[np.ndarray, np.ndarray | None]:
        """The residual velocities, and their part that the drift has carried."""
        if window.targets is not None:
            return window.targets, None
        # The pieces are laid end to end. A step across two of them lands in a margin that nothing reads.
        states = window.values.reshape(len(window.values), -1).T
        steps = self.dt if window.steps is None else window.steps.reshape(-1, 1)[:-1]
        own = states if self.nodes == list(range(states.shape[1])) else states[:, self.nodes]
        rates = np.zeros(own.shape, order="F")
        np.subtract(own[1:], own[:-1], out=rates[:-1])
        rates[:-1] /= steps
        shape = -1, *window.values.shape[1:]
        if self.drift is None:
            return rates.T.reshape(shape), None
        drift = self.drift.function(states)
        rates[:-1] -= self.drift.step_means(states, drift, steps, self.rule)
        if self.before_jacobian is None:
            return rates.T.reshape(shape), None
        nudged = states.copy(order="F")
        nudged[:-1, self.nodes] += NUDGE * self.before_jacobian * steps * rates[:-1]
        carried = (self.drift.function(nudged) - drift) * self.after_jacobian / NUDGE
        return rates.T.reshape(shape), carried.T.reshape(shape)


def residuals_of(drift: Any, runs: Runs) -> Residuals:
    """The y that the runs hold, or else the residuals of a fitted estimator under its own rule."""
    if runs.targets is not None:
        return Residuals(runs.dt, runs.targets.shape[1], None)
    model, owners = drift._fitted, drift._fitted.recording.owners
    return Residuals(runs.dt, len(owners), owners, model, model.fit.plan.equation.rule)

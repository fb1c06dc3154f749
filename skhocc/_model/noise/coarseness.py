"""The correction for what the drift does to the noise within one sampling step."""

from dataclasses import dataclass, replace

import numpy as np

from skhocc._inference import ratio
from skhocc._model.noise.window import LagWindow
from skhocc._model.residuals import PROBE_ROWS, Residuals
from skhocc._runs import Runs, Window

MATERIAL = 0.25  # of the least sampling error that Q can have


@dataclass(frozen=True)
class Carried:
    """The part of the residuals whose covariance the drift has added to Q.

    A flow moves each kick of the noise before the step has ended, which adds `dt^2 J Q J' / 12` to the
    covariance of Hermite-Simpson residuals, where `J` is its Jacobian. Any drift also moves measurement
    noise of covariance `S`, which adds `dt J S J'`.
    """

    before: np.ndarray  # each node's factor before the Jacobian, and after it
    after: np.ndarray

    def __call__(self, residuals: Residuals, window: Window, kicks: np.ndarray) -> np.ndarray:
        return (
            residuals.response(window.values, self.before[:, None, None] * kicks) * self.after[:, None, None]
        )


def allowing_for_coarseness(
    runs: Runs, residuals: Residuals, window: LagWindow
) -> tuple[Residuals, Carried | None, float]:
    """The residuals to use; what the drift carries, if that matters; and the largest `(J dt)^2 / 12`."""
    step, squares = residuals.step, window.autocovariance.mean_square
    # With inertia the window has a lag, and so sums all of a kick, wherever the drift has moved it.
    if residuals.drift is None or step.is_inertial or (step.rule == "euler" and not step.is_map):
        return residuals, None, 0.0
    # S / dt^2 as a share of the squares, which hold it twice: so a flow's twelfth has a sixth of it already.
    measured = ratio(window.measurement_noise / runs.dt**2, squares) * (window.lag > 0)
    carried = Carried(np.sqrt(measured if step.is_map else 1 / 12 + 5 / 6 * measured), np.ones_like(measured))
    finer = residuals if step.is_map else replace(residuals, step=replace(step, rule="simpson"))
    probe = runs.window(runs.spread_rows(PROBE_ROWS, after=1), 1, 0, 1)
    once = carried(finer, probe, runs.dt * finer(probe))
    once, twice = (
        np.mean(each[..., 0] ** 2, axis=1) for each in (once, carried(finer, probe, runs.dt * once))
    )
    share = ratio(once, np.maximum(window.total.value[:, 0], 0.01 * squares))
    # A node without noise of its own has nothing but what is carried to it, however fine the step.
    coarseness = np.minimum(share, ratio(twice, once)) * (not step.is_map)
    if share.max() < MATERIAL * np.sqrt(2 / runs.count(0, 1)):
        return residuals, None, float(coarseness.max())
    # Dividing by 1 + coarseness is right to a higher order than subtracting it, and keeps Q positive.
    return finer, replace(carried, after=1 / np.sqrt(1 + coarseness)), float(coarseness.max())

"""The correction for what the drift does to the noise within one sampling step."""

from dataclasses import replace

import numpy as np

from skhocc._noise.reach import PROBE_ROWS, Reach
from skhocc._noise.residuals import Residuals
from skhocc._runs import Runs
from skhocc._solution.solution import ratio

NEGLIGIBLE = 0.25  # of the least sampling error that Q can have


def allowing_for_coarseness(runs: Runs, residuals: Residuals, reach: Reach) -> tuple[Residuals, float]:
    """Residuals that measure what the drift carries, if that matters; and its largest share of Q."""
    if residuals.drift is None or residuals.rule == "euler":
        return residuals, 0.0
    memory = reach.memory
    # Measurement noise is carried too, and adds `dt J S J'`, of which a twelfth of the squares holds a sixth.
    blurred = ratio(memory.measurement_noise(), memory.squares * runs.dt**2) * (reach.lag > 0)
    probing = replace(
        residuals,
        rule="simpson",
        before_jacobian=np.sqrt(1 / 12 + 5 / 6 * blurred),
        after_jacobian=np.ones_like(blurred),
    )
    carried = probing(runs.window(runs.spread_rows(PROBE_ROWS, after=1), 1, 0, 1))[1]
    assert carried is not None
    share = ratio(np.mean(carried[..., 0] ** 2, axis=1), np.maximum(reach.total, 0.01 * memory.squares))
    if share.max() < NEGLIGIBLE * np.sqrt(2 / runs.count(0, 1)):
        return residuals, float(share.max())
    # Dividing by 1 + share is right to a higher order than subtracting it, and keeps Q positive.
    return replace(probing, after_jacobian=1 / np.sqrt(1 + share)), float(share.max())

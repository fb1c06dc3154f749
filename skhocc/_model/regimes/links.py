"""Which links differ between one regime and the next."""

import numpy as np

from skhocc._inference import Estimate
from skhocc._model.links import link_places
from skhocc._model.regimes.locate import Contrast


def change_p_values(contrast: Contrast, owners: tuple[int, ...]) -> np.ndarray:
    """`[target, source]`: that the source's terms have the same coefficients before and after a change."""
    timeline, start, split, stop = contrast.timeline, contrast.start, contrast.split, contrast.stop
    # The two blocks that meet at the change may each hold rows of both regimes.
    before, after = timeline.fit(start, split - 1).solution, timeline.fit(split + 1, stop).solution
    influence = np.concatenate([before.coef.influence, after.coef.influence])
    dofs = np.array([before.coef.dof, after.coef.dof])
    welch = np.sum(1 / dofs) ** 2 / np.sum(1 / dofs**3)
    difference = Estimate(after.coef.value - before.coef.value, influence, influence[:0], welch)
    p_values = np.full((len(owners), len(timeline.runs.names)), np.nan)
    for target, sources, places in link_places(before.terms.design, before.used | before.redundant, owners):
        is_known = ~before.entangled[target, places].any(axis=1)
        p_values[target, sources] = np.where(is_known, difference.at(target, places).joint_p_value(), np.nan)
    return p_values

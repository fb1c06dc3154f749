"""Which links differ between one regime and the next."""

from dataclasses import replace

import numpy as np

from skhocc._inference import Estimate
from skhocc._inference.links import incidence_of, link_p_values
from skhocc._model.recording import Recording
from skhocc._model.regimes.locate import Contrast


def change_p_values(contrast: Contrast, recording: Recording) -> np.ndarray:
    """`[target, source]`: that the source's terms have the same coefficients before and after a change."""
    timeline, start, split, stop = contrast.timeline, contrast.start, contrast.split, contrast.stop
    # The two blocks that meet at the change may each hold rows of both regimes.
    before, after = timeline.fit(start, split - 1).solution, timeline.fit(split + 1, stop).solution
    influence = np.concatenate([before.coef.influence, after.coef.influence])
    dofs = np.array([before.coef.dof, after.coef.dof])
    welch = np.sum(1 / dofs) ** 2 / np.sum(1 / dofs**3)
    difference = Estimate(after.coef.value - before.coef.value, influence, influence[:0], welch)
    incidence = incidence_of(before.terms.design.terms, recording.origins)
    return link_p_values(replace(before, coef=difference), incidence, np.array(recording.owners))

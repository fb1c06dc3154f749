"""From summed moments to a model, with the doubts that only the finished fit can raise."""

from dataclasses import replace

import numpy as np

from skhocc._drift.model import DriftModel, Recording
from skhocc._runs.table import listing
from skhocc._solution import Fit, Plan, Solution, finish_drift
from skhocc._solution.solution import ratio

# A node's variance, as a share of what its noise alone would build up over the record. A random walk has
# 1/6 on average, and a record of n relaxation times 1/(2n).
RETURNING, WANDERING = 1 / 60, 1 / 15
WALK_ERRORS = 1.6  # Dickey and Fuller's critical value over Student's


def finish_model(plan: Plan, fit: Fit, recording: Recording, sparse: bool) -> DriftModel:
    adrift, message = _adrift(fit.solution, recording), None
    if adrift.any():
        fit = replace(fit, imbalances=fit.imbalances * (1 + (WALK_ERRORS - 1) * adrift[:, None]))
    if np.any(adrift > 0.7):
        message = (
            "The record is too short against the time that "
            f"{listing(np.array(recording.nodes)[adrift > 0.7].tolist())} would take to return: a random "
            "walk would look much the same. The damping is overestimated, and the errors are widened to "
            "allow for that."
        )
    return DriftModel(finish_drift(plan, fit, sparse), recording.noting("adrift", message))


def _adrift(solution: Solution, recording: Recording) -> np.ndarray:
    """From 0 to 1: how far each node wanders like a random walk, if its drift is no clearer than a walk's.

    Any walk seems to return to its own mean, and to follow other walks, with t-values of up to 3 or 4.
    """
    if recording.owners is None:
        return np.zeros(len(recording.nodes))
    n_terms, n_rows = solution.used.sum(axis=1), solution.counts.sum()
    error_of_mean = ratio(np.sum(solution.field.sampling_error**2, axis=1), n_terms)
    share = ratio(
        recording.sample[:, recording.owners].var(axis=0), error_of_mean * (n_rows * recording.dt) ** 2
    )
    is_faint = ratio(np.sum(solution.field.value**2, axis=1), error_of_mean) < 20 + 4 * n_terms
    return np.interp(share, [RETURNING, WANDERING], [0, 1]) * (is_faint & (n_terms < n_rows))

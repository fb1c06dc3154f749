"""Records that are too short to tell a node's return from a random walk."""

from dataclasses import replace

import numpy as np

from skhocc._inference import Fit, Solution, ratio
from skhocc._model.recording import Recording

# A node's variance, as a share of what its noise alone would build up over the record. A random walk has
# 1/6 on average, and a record of n relaxation times 1/(2n).
RETURNING, WANDERING = 1 / 60, 1 / 15
WALK_ERRORS = 1.6  # Dickey and Fuller's critical value over Student's


def allowing_for_walks(fit: Fit, recording: Recording) -> tuple[Fit, Recording]:
    """The fit with wider errors for the nodes that wander, and the recording with a finding on them."""
    widening, recording = walk_widening(fit.solution, recording)
    return replace(fit, residuals=fit.residuals * widening) if np.any(widening > 1) else fit, recording


def walk_widening(solution: Solution, recording: Recording) -> tuple[np.ndarray, Recording]:
    """The factor for each equation's errors, `(n_nodes, 1)`, and the recording with that finding."""
    adrift, message = _adrift(solution, recording), None
    if np.any(adrift > 0.7):
        message = (
            f"The record is too short against the time that {recording.named(adrift > 0.7)} would take to "
            "return: a random walk would look much the same. The damping is overestimated, and the errors "
            "are widened to allow for that. Only a longer record can tell."
        )
    return 1 + (WALK_ERRORS - 1) * adrift[:, None], recording.noting("adrift", message)


def _adrift(solution: Solution, recording: Recording) -> np.ndarray:
    """From 0 to 1: how far each node wanders like a random walk, if its drift is no clearer than a walk's.

    Any walk seems to return to its own mean, and to follow other walks, with t-values of up to 3 or 4.
    """
    if recording.owners is None:
        return np.zeros(len(recording.nodes))
    n_terms, n_rows = solution.used.sum(axis=1), solution.counts.sum()
    error_of_mean = ratio(solution.field.variance, n_terms)
    share = ratio(
        recording.sample[:, list(recording.owners)].var(axis=0), error_of_mean * (n_rows * recording.dt) ** 2
    )
    is_faint = ratio(solution.field.size, error_of_mean) < 20 + 4 * n_terms
    return np.interp(share, [RETURNING, WANDERING], [0, 1]) * (is_faint & (n_terms < n_rows))

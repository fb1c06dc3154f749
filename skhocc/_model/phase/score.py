"""The drift's score, with harmonics as the functions of the earlier state."""

import numpy as np

from skhocc._model.phase.model import PhaseModel
from skhocc._model.score import MOST_CROSS_TERMS, ROWS_PER_FUNCTION, drift_score
from skhocc._runs import Runs
from skhocc._terms import Terms
from skhocc.basis._phase import harmonics, phase_terms

SCORED_CELLS = 1 << 19  # of the test's matrices


def phase_score(model: PhaseModel, runs: Runs) -> float:
    """A large network is scored on evenly spaced targets, each with all its sources."""
    n_nodes = model.layout.n_nodes
    count = int(np.clip(SCORED_CELLS // (10 * n_nodes) ** 2, min(2, n_nodes), n_nodes))
    return drift_score(model, runs, _harmonics, np.arange(count) * n_nodes // count)


def _harmonics(runs: Runs, order: int) -> Terms:
    """Own and difference harmonics up to `order`, and functions of both phases where the rows allow."""
    n_nodes, n_rows = len(runs.names), runs.count(0, 1)
    order = int(np.clip(n_rows // (12 * n_nodes), 1, order))
    affordable = min(n_rows // ROWS_PER_FUNCTION, MOST_CROSS_TERMS)
    general = max(
        each for each in range(order + 1) if 2 * (n_nodes - 1) * len(harmonics(each, True)) <= affordable
    )
    everywhere = np.ones((n_nodes, n_nodes), bool)
    return phase_terms(runs.names, order, ~everywhere) + phase_terms(runs.names, general, everywhere)

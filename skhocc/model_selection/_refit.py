"""The one-standard-error rule."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np


def one_standard_error(cv_results: Mapping[str, Any]) -> int:
    """Pick the simplest candidate whose score is within one standard error of the best.

    Pass it to a search as ``refit=one_standard_error``. The simplest has the lowest order, and then the
    shortest lag. All candidates are scored on the same folds, so the error is that of their difference
    from the best, fold by fold.

    Parameters
    ----------
    cv_results : dict
        A search's ``cv_results_``.

    Returns
    -------
    int
        The candidate's position.
    """
    folds = [key for key in cv_results if key.startswith("split") and key.endswith("_test_score")]
    scores = np.array([cv_results[key] for key in folds], dtype=float)
    if not folds or np.isnan(scores.mean(axis=0)).all():
        raise ValueError(
            "one_standard_error needs a search with a single score, and a candidate that has one."
        )
    shortfall = scores[:, [np.nanargmax(scores.mean(axis=0))]] - scores
    error = shortfall.std(axis=0) / np.sqrt(max(len(folds) - 1, 1))

    def complexity(candidate: int) -> tuple[float, ...]:
        def total(*names: str) -> float:
            values = [
                value
                for key, value in cv_results["params"][candidate].items()
                if key.split("__")[-1] in names
            ]
            return sum(float(value) for value in values if isinstance(value, Real))

        return total("order", "degree", "n_knots"), total("lag", "tau"), shortfall[:, candidate].mean()

    return min(np.flatnonzero(shortfall.mean(axis=0) <= error).tolist(), key=complexity)

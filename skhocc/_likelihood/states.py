"""The true states that a known drift and noisy rows suggest."""

from dataclasses import replace

import numpy as np

from skhocc._likelihood.filtering import run
from skhocc._likelihood.problem import MOST_CELLS, Problem
from skhocc._likelihood.scoring import maximise

MOST_NODES = 30
FEWEST_ROWS = 5
PILOT_PRODUCTS = 1e8  # in one pass that estimates the noise
PASSES = 40


def smoothed_states(problem: Problem, coef: np.ndarray) -> np.ndarray:
    """At the series' own rows. Both noises are estimated from these rows, or from some of them."""
    series, size, fixed = problem.series, len(coef), np.zeros(coef.shape, bool)
    if size > MOST_NODES or problem.cells > MOST_CELLS:
        raise ValueError(
            f"states is limited to {MOST_NODES} nodes and, with this model, to "
            f"{MOST_CELLS * len(series) // problem.cells:,} rows at a time; got {size} and {len(series):,}."
        )
    if series.is_explained.sum(axis=0).min() < FEWEST_ROWS:
        raise ValueError(f"states needs {FEWEST_ROWS} steps of each node, to tell how noisy it is.")
    most = int(np.clip(PILOT_PRODUCTS / size**4, 200, 5000))
    pilot = replace(problem, series=series.thinned(most))
    last = maximise(pilot, pilot.start(coef), fixed, PASSES, 0.1)
    if len(pilot.series) < len(series):
        start, noise = problem.start(coef), last.guess.noise
        last = replace(last, smoothed=start)
        for share in 0.5, 0.75, 1, 1, 1:
            eased = noise.copy()
            eased[problem.process] = start.intensity ** (1 - share) * noise[problem.process] ** share
            last = run(
                replace(last.smoothed if last.smoothed is start else problem.refined(last), noise=eased), None
            )
    if not np.isfinite(last.deviance):
        raise ValueError("The fitted drift cannot follow these rows: it diverges within a step from some.")
    return last.smoothed.path[last.guess.series.is_own]

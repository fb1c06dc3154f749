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


def estimated_states(problem: Problem, coef: np.ndarray, is_causal: bool = False) -> np.ndarray:
    """At the series' own rows, from all of them; or, if `is_causal`, each from those up to it.

    Both noises are estimated from these rows, or from some of them.
    """
    series, size, fixed = problem.series, len(coef), np.zeros(coef.shape, bool)
    if size > MOST_NODES or problem.cells > MOST_CELLS:
        raise ValueError(
            f"states is limited to {MOST_NODES} nodes and, with this model, to "
            f"{MOST_CELLS * len(series) // problem.cells:,} rows at a time; got {size} and {len(series):,}."
        )
    if series.is_explained.sum(axis=0).min() < FEWEST_ROWS:
        raise ValueError(
            f"Estimating the states needs {FEWEST_ROWS} steps of each node, to tell how noisy it is."
            + " For fewer rows, give their velocities, too." * bool(series.velocities)
        )
    most = int(np.clip(PILOT_PRODUCTS / len(series.states) ** 4, 200, 5000))
    pilot = replace(problem, series=series.thinned(most))
    last = maximise(pilot, pilot.start(coef), fixed, PASSES, 0.1)
    if len(pilot.series) < len(series):
        guess, noise, part = problem.start(coef), last.guess.noise, problem.process
        for generous in (1, 2 / 3, 1 / 3, 0, 0, 0):
            eased = noise.copy()
            eased[part] *= (problem.series.motion / problem.series.kick / noise[part]) ** generous
            if not np.isfinite((last := run(replace(guess, noise=eased), None)).deviance):
                break
            guess = problem.refined(last)
    if not np.isfinite(last.deviance):
        raise ValueError("The fitted drift cannot follow these rows: it diverges within a step from some.")
    series = last.guess.series
    if not is_causal:
        return last.smoothed.path[series.is_own]
    path = run(last.smoothed, None).filtered
    path[np.append(True, series.steps[:-1] == 0), size:] = np.nan  # one position tells no velocity
    return path[series.is_own]

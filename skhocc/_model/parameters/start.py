"""Where the search for the constants starts: least squares on a few rows, the coefficients eliminated."""

from dataclasses import replace

import numpy as np
from scipy import linalg, optimize

from skhocc._inference.pilot import sample
from skhocc._model.equation import DriftEquation
from skhocc._model.solving import Task
from skhocc._model.step import Step
from skhocc._moments import Blocks, Whitening, sweep
from skhocc._runs.table import listing

MOST_PARAMETERS = 50
ROWS = 4096
FACTORS = (0.1, 10, 0.01, 100)  # of each starting value, that are also tried
LINEAR = 0.01  # of a starting value: beyond it a constant moves by factors, and within it through zero
IDLE = 1e-6  # of the velocities: the effect of a constant that the coefficients can stand in for


def started(task: Task) -> Task:
    """With its terms at the best constants for those rows."""
    names, starts = zip(*task.terms.parameters.items(), strict=True)
    if len(names) > MOST_PARAMETERS:
        raise ValueError(f"parameters is limited to {MOST_PARAMETERS} constants; got {len(names)}.")
    runs, design = task.runs, task.design(task.terms)
    support, scale = design.support(task.mask, task.constants), scale_of(np.array(starts))
    step = Step("euler" if task.given.dynamics == "map" or not task.recording.is_forward else "trapezoid")
    nodes = task.recording.owners if runs.targets is None else None
    equation = DriftEquation(Whitening.unchanged(design), nodes, runs.dt, step=step)
    windows = [each for _, each in sweep(runs, equation, sample(runs, Blocks.covering(runs, 16), ROWS))]

    def at(position: np.ndarray) -> dict[str, float]:
        return dict(zip(names, (scale * np.sinh(position)).tolist(), strict=True))

    def misfit(position: np.ndarray) -> np.ndarray:
        terms = Whitening.unchanged(design.with_terms(task.terms.at(at(position))))
        sides = (replace(equation, terms=terms).sides(each) for each in windows)
        stacked = np.hstack(
            [
                (each.stacked * (1 if each.weights is None else each.weights**0.5)).reshape(
                    len(each.stacked), -1
                )
                for each in sides
            ]
        )
        rests = []
        for each, (used, target) in enumerate(zip(support, stacked[-len(support) :], strict=True)):
            columns = design.of_equation(each, stacked)[used]
            basis = linalg.orth(columns.T / (np.linalg.norm(columns, axis=1) + 1e-300), rcond=1e-12)
            rests.append((target - basis @ (target @ basis)) / (np.linalg.norm(target) or 1))
        return np.array(rests)

    first = misfit(best := np.arcsinh(starts / scale))
    sizes = np.linalg.norm(first, axis=1, keepdims=True) + IDLE

    def relative(position: np.ndarray) -> np.ndarray:
        try:
            with np.errstate(all="ignore"):
                return (misfit(position) / sizes).ravel()
        except ValueError:  # outside the domain of a term
            return np.full(first.size, 1.0)

    for own in np.eye(len(names)):
        trials = [best, *(best + np.log(factor) * np.sign(best) * own for factor in FACTORS)]
        best = min(trials, key=lambda each: np.linalg.norm(relative(each)))
    found = optimize.least_squares(
        lambda move: relative(best + move), np.zeros(len(names)), diff_step=1e-6, max_nfev=40
    )
    effects, directions = np.linalg.svd(
        found.jac * np.repeat(sizes, first.shape[1])[:, None], full_matrices=False
    )[1:]
    if effects[-1] < IDLE:
        idle = [name for name, part in zip(names, directions[-1], strict=True) if abs(part) > 0.1]
        raise ValueError(
            f"The data cannot determine {listing(idle)}: near {at(best + found.x)}, coefficients or other "
            "constants have the same effect, or no equation holds the term. Each term has a coefficient "
            "already, so leave any factor out of the function; or start nearer."
        )
    return replace(task, terms=task.terms.at(at(best + found.x)))


def scale_of(values: np.ndarray) -> np.ndarray:
    return np.where(values == 0, 1, LINEAR * np.abs(values))

"""Where the search for the constants starts: least squares on a few rows, the coefficients eliminated."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import linalg, optimize

from skhocc._inference import ratio
from skhocc._inference.pilot import sample
from skhocc._model.equation import DriftEquation
from skhocc._model.residuals import PROBE_ROWS, Residuals
from skhocc._model.solving import Task
from skhocc._model.step import Step
from skhocc._moments import Blocks, Whitening, sweep
from skhocc._moments.sums import OnCorrelators
from skhocc._runs.table import listing
from skhocc._terms import Program, Terms

MOST_PARAMETERS = 50
ROWS = 1 << 14
SMOOTH, ROUGH = 0.5, -0.15  # the correlation of successive velocities
FACTORS = (0.1, 10, 0.01, 100)  # of each starting value, that are also tried
LINEAR = 0.01  # of a starting value: beyond it a constant moves by factors, and within it through zero
SPREAD = 3  # of a constant's logarithm about its start's
IDLE = 1e-6  # of the velocities: the effect of a constant that the coefficients can stand in for
CHANCE = 10  # in the sum of squares over the noise's variance


def started(task: Task) -> Task:
    """With its terms at the best constants for those rows.

    Other terms of the same columns can mimic a change of a constant, which makes false minima. So the best
    without them stands, unless they lead to a clearly better fit.
    """
    if len(task.terms.parameters) > MOST_PARAMETERS:
        raise ValueError(
            f"parameters is limited to {MOST_PARAMETERS} constants; got {len(task.terms.parameters)}."
        )
    search = _Search(task)
    alone = search.support & np.append(~_rivals(task.terms), [True, True])[search.design.index]
    found = search.best(alone)
    if not np.array_equal(alone, search.support):
        other, chance = search.best(search.support), CHANCE + 2 * np.count_nonzero(search.support & ~alone)
        found = other if found.cost > other.cost * (1 + chance / search.n_rows / len(alone)) else found
    slopes = found.jac[: -len(found.x)] * np.repeat(search.sizes, search.n_rows)[:, None]
    effects, directions = np.linalg.svd(slopes, full_matrices=False)[1:]
    if effects[-1] < IDLE:
        idle = [
            name for name, part in zip(task.terms.parameters, directions[-1], strict=True) if abs(part) > 0.1
        ]
        raise ValueError(
            f"The data cannot determine {listing(idle)}: coefficients or other constants have the same "
            "effect, or no equation holds the term. Each term has a coefficient already, so leave any factor "
            "out of the function; or start nearer."
        )
    return replace(task, terms=search.terms(found.x))


def scale_of(terms: Terms, sample: np.ndarray) -> np.ndarray:
    """Beyond it, each constant moves by factors."""
    values = np.array(list(terms.parameters.values()))
    return np.where(values == 0, reaches(terms, sample), LINEAR * np.abs(values))


def reaches(terms: Terms, sample: np.ndarray) -> np.ndarray:
    """The change of each constant that would change its terms by their own size; at most its value."""
    found, values = [], terms.parameters
    for name, value in values.items():
        at = np.flatnonzero(terms.holding(name))
        here = Program([terms.terms[each].factors for each in at])(sample.T)
        for width in (abs(value) or 1.0) * 10.0 ** np.arange(-9, -1 if value else 16):
            moved = terms.at(values | {name: value + width}).terms
            there = Program([moved[each].factors for each in at])(sample.T)
            if (change := float(ratio(np.linalg.norm(there - here), np.linalg.norm(there)))) > 1e-6:
                break
        found.append(min(width / change if change else np.inf, abs(value) or (np.inf if change else 1.0)))
    return np.array(found)


def _rivals(terms: Terms) -> np.ndarray:
    """Those without constants that read a column which a term with constants reads."""
    holds, reads = terms.holding(*terms.parameters), terms.reads or [frozenset()] * len(terms)
    columns = frozenset().union(*(reads[each] for each in np.flatnonzero(holds)))
    return ~holds & np.array([bool(each & columns) for each in reads])


class _Search:
    """A move is the change of each constant's logarithm, or near zero of the constant itself."""

    def __init__(self, task: Task) -> None:
        runs, self.design = task.runs, task.design(task.terms)
        self.support = self.design.support(task.mask, task.constants)
        self._starts = np.array(list(task.terms.parameters.values()))
        self._scale = scale_of(task.terms, task.recording.sample)
        nodes = task.recording.owners if runs.targets is None else None
        probe = runs.window(runs.spread_rows(PROBE_ROWS, after=2), 2, 0, 1)
        rates = Residuals(None, Step(), nodes, runs.dt, len(self.support))(probe)[..., :2]
        rates -= rates.mean(axis=1, keepdims=True)
        memory = np.min(
            ratio(np.sum(rates[..., 0] * rates[..., 1], axis=1), np.sum(rates[..., 0] ** 2, axis=1))
        )
        # A mean over the step shares any noise with the velocity, so it serves only on a smooth path.
        self._is_smooth = memory > SMOOTH and task.given.dynamics != "map" and task.recording.is_forward
        lag = (
            0
            if self._is_smooth
            else int(memory < ROUGH and task.given.dynamics != "map") + bool(runs.positions)
        )
        step = Step("trapezoid" if self._is_smooth else "euler")
        self._equation = DriftEquation(Whitening.unchanged(self.design), nodes, runs.dt, lag, step)
        blocks = sample(runs, Blocks.covering(runs, 16), ROWS)
        self._windows = [each for _, each in sweep(runs, self._equation, blocks)]
        first = self._rests(self.support, 0 * self._starts)
        self.sizes, self.n_rows = np.linalg.norm(first, axis=1) + IDLE, first.shape[1]

    def terms(self, move: np.ndarray) -> Terms:
        scale, terms = self._scale, self.design.terms
        values = scale * np.sinh(np.arcsinh(self._starts / scale) + move)
        return terms.at(dict(zip(terms.parameters, values.tolist(), strict=True)))

    def best(self, support: np.ndarray) -> optimize.OptimizeResult:
        """From the start, and from any multiple of it that fits better."""
        misfit, none = partial(self.misfit, support), 0 * self._starts
        best = none
        for own in np.diag(np.sign(self._starts)):
            trials = [best, *(best + np.log(factor) * own for factor in FACTORS)]
            best = min(trials, key=lambda each: np.linalg.norm(misfit(each)))
        fits = (optimize.least_squares(misfit, each, max_nfev=30) for each in [none, best][: 1 + best.any()])
        return min(fits, key=lambda each: each.cost)

    def misfit(self, support: np.ndarray, move: np.ndarray) -> np.ndarray:
        """With a pull towards the start, which decides only where the rows do not."""
        try:
            with np.errstate(all="ignore"):
                rests = self._rests(support, move) / self.sizes[:, None]
        except ValueError:  # outside the domain of a term
            rests = np.full((len(support), self.n_rows), 1 / IDLE)
        return np.append(rests, move / (SPREAD * np.sqrt(self.n_rows)))

    def _rests(self, support: np.ndarray, move: np.ndarray) -> np.ndarray:
        """Each equation's residuals, relative to its velocities."""
        equation = replace(
            self._equation, terms=Whitening.unchanged(self.design.with_terms(self.terms(move)))
        )
        sides = map((equation if self._is_smooth else OnCorrelators(equation)).sides, self._windows)
        parts = (each.stacked * (1 if each.weights is None else each.weights**0.5) for each in sides)
        stacked = np.hstack([each.reshape(len(each), -1) for each in parts])
        rests = []
        for at, (used, target) in enumerate(zip(support, stacked[-len(support) :], strict=True)):
            columns = self.design.of_equation(at, stacked)[used]
            basis = linalg.orth(columns.T / (np.linalg.norm(columns, axis=1) + 1e-300), rcond=1e-12)
            rests.append((target - basis @ (target @ basis)) / (np.linalg.norm(target) or 1))
        return np.array(rests)

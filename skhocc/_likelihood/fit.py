"""From a problem to the coefficients of greatest likelihood, their errors, and the noise."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from skhocc._inference import Estimate, ratio
from skhocc._inference.constraints import Constraints
from skhocc._inference.subsets import INDEPENDENT_ERRORS, Rival
from skhocc._likelihood import checks
from skhocc._likelihood.filtering import INDEPENDENT, Pass, inverse_root, run
from skhocc._likelihood.problem import Problem
from skhocc._likelihood.scoring import EVIDENT, from_afar, maximise
from skhocc._likelihood.selection import Selection
from skhocc._moments import Whitening

MOST_PASSES, TOLERANCE = 40, 0.003
FEW_ROWS = 256  # among which measurement noise that matters can go unseen


@dataclass(frozen=True)
class LikelihoodFit:
    coef: Estimate  # by place
    used: np.ndarray
    full: Estimate  # on all terms; after selection, one step from the selected fit
    absent: np.ndarray  # as in `Solution`
    intensity: Estimate
    measurement_noise: np.ndarray  # its mean variance
    constant_share: float  # of that; the rest is in proportion to the square of the value
    n_rows: int
    n_runs: int
    cost: float  # the deviance, plus the price of any selected terms
    rivals: list[Rival]
    memory: np.ndarray  # the correlation of each node's successive innovations
    has_converged: bool
    has_measurement_noise: bool  # beyond doubt
    is_driven: bool  # by process noise
    is_white: bool
    is_constant: bool  # any noise that drives the system is of one size throughout


def fit_likelihood(
    problem: Problem, support: np.ndarray, terms: Whitening, sparse: bool
) -> LikelihoodFit | None:
    """None if it finds no finite likelihood."""
    selection = Selection(replace(problem, constraints=None), support, terms)
    is_estimated = np.isnan(problem.known[problem.measurement])
    first = selection.best() if sparse else None
    if sparse and first is None:
        return None
    free = support if first is None else first.free
    if first is not None and problem.constraints:
        free = selection.under(problem.constraints, first)
        first = replace(first, smoothed=replace(first.smoothed, coef=first.guess.coef * free))
    last, final = _settled(problem, free, first)
    if not np.isfinite(last.deviance):
        return None
    errors = _noise_errors(final, last) * is_estimated
    if is_estimated.any() or sparse:
        # So that a fit which is given this measurement noise has the same coefficients.
        variance = np.where(
            is_estimated, _evident_noise(final, last, errors), problem.known[problem.measurement]
        )
        again = _settled(problem.knowing(problem.measurement, variance), free, None)
        if again[0].has_converged and again[0].deviance < last.deviance + EVIDENT**2 * len(variance):
            last, final = again
    is_free = np.isnan(final.known)
    variance = np.where(is_free, last.guess.noise, final.known)[problem.measurement]
    is_free[problem.measurement] = is_estimated & ((variance > 0) | (len(problem.series) < FEW_ROWS))
    whole = run(last.smoothed, support) if sparse else last
    whole = whole if np.isfinite(whole.deviance) else last
    is_exact = checks.is_exact(last)
    coef, noise = _estimates(last, is_free, is_exact, problem.constraints)
    return LikelihoodFit(
        coef,
        free,
        replace(_estimates(whole, is_free, is_exact)[0], value=_stepped_once(whole)) if sparse else coef,
        _absent(whole, free, support, is_exact),
        noise.map(lambda each: each[..., problem.process]),
        variance,
        float(last.guess.noise[-1]),
        problem.series.n_steps,
        int(np.sum((problem.series.steps[:-1] > 0) & (problem.series.steps[1:] == 0))),
        last.deviance + (selection.price(last) if sparse else 0),
        selection.rivals(last, whole, problem.constraints) if sparse and whole is not last else [],
        checks.memory(last),
        last.has_converged,
        bool(np.any(variance > EVIDENT * errors)),
        not is_exact and checks.is_driven(last),
        is_exact or checks.are_white(last),
        is_exact or not checks.is_driven(last) or last.is_gaussian,
    )


def _settled(problem: Problem, free: np.ndarray, first: Pass | None) -> tuple[Pass, Problem]:
    """The best fit, without the kinds of noise that it can spare; and the problem that knows them absent."""
    if first is None:
        last = from_afar(problem, free, MOST_PASSES, TOLERANCE)
    else:
        last = maximise(problem, first.smoothed, free, MOST_PASSES, TOLERANCE)
    if not last.has_converged:
        return last, problem
    size, price = len(problem.series.nodes), np.log(len(problem.series))
    for part, value, is_plausible, worth in (
        (problem.constant_share, 1.0, last.guess.noise[-1] > 0.1, EVIDENT**2),
        (problem.process, 0.0, not checks.is_driven(last), price + size),
    ):
        simpler = problem.knowing(part, value)
        if np.array_equal(simpler.with_known(last.guess).noise, last.guess.noise):
            problem = simpler
        elif is_plausible:
            trial = maximise(simpler, last.smoothed, free, MOST_PASSES // 4, TOLERANCE)
            if trial.has_converged and trial.deviance < last.deviance + worth:
                last, problem = trial, simpler
    return last, problem


def _noise_errors(problem: Problem, last: Pass) -> np.ndarray:
    """Of each node's measurement variance."""
    is_free, errors = np.isnan(problem.known), np.zeros(len(problem.known))
    is_free[problem.measurement] = True
    errors[is_free] = np.linalg.norm(_root(last, is_free)[0], axis=0)[np.count_nonzero(last.free) :]
    return errors[problem.measurement]


def _evident_noise(problem: Problem, last: Pass, errors: np.ndarray) -> np.ndarray:
    """Each node's measurement variance; zero if it is rounding, or if enough rows cannot show it."""
    variance = last.guess.measurement_noise
    least = 10 * problem.floors[problem.measurement] + 2 * errors * (len(problem.series) >= FEW_ROWS)
    return np.where((variance > least) & (not checks.is_exact(last)), variance, 0.0)


def _absent(whole: Pass, kept: np.ndarray, support: np.ndarray, is_exact: bool) -> np.ndarray:
    """The score test of each other term of the `support`, from the pass on all of them."""
    result, is_kept = np.where(support & ~kept, 1.0, np.nan), kept[whole.free]
    columns = ratio(whole.factor, np.linalg.norm(whole.factor, axis=0))[:, : len(is_kept)]
    basis = np.linalg.qr(columns[:, is_kept])[0]
    others = columns[:, ~is_kept] - basis @ (basis.T @ columns[:, ~is_kept])
    left = np.vecdot(others.T, others.T)
    scores = ratio((whole.factor[:, -1] @ others) ** 2 * (left > INDEPENDENT**4), left)
    inflation = max(1, is_exact * len(whole.rows) / 2 / INDEPENDENT_ERRORS)
    result[whole.free & ~kept] = special.chdtrc(1, scores / inflation)
    return result


def _root(latest: Pass, is_free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A root of the parameters' covariance (the inverse of Fisher's information), and their columns."""
    columns = np.flatnonzero(np.append(np.ones(np.count_nonzero(latest.free), bool), is_free))
    return inverse_root(latest.factor[:, columns]), columns


def _stepped_once(latest: Pass) -> np.ndarray:
    """The coefficients after one more step."""
    columns, value = latest.factor[:, : np.count_nonzero(latest.free)], latest.guess.coef.copy()
    root = inverse_root(columns)
    value[latest.free] += root.T @ (root @ (columns.T @ latest.factor[:, -1]))
    return value


def _estimates(
    latest: Pass, is_free: np.ndarray, is_exact: bool, constraints: Constraints | None = None
) -> tuple[Estimate, Estimate]:
    """The coefficients and the noise, with errors that allow for each other's."""
    size, n_cells = int(latest.free.sum()), len(latest.rows) // 2
    (root, columns), coef = _root(latest, is_free), latest.guess.coef.copy()
    if constraints:
        own = constraints.on(latest.free)
        coef[latest.free] = own.nearest(coef[latest.free], root[:, :size])
        own.matrix.resize(len(own), len(columns))
        root = own.along(root, root)
    dof = max(n_cells - size, 1)
    if is_exact:  # a solver's errors are far from independent
        root = root * np.sqrt(max(1, n_cells / INDEPENDENT_ERRORS))
    elif not ((is_white := checks.are_white(latest)) and latest.is_gaussian):  # Huber and White's sandwich
        scores = (latest.rows[:, columns] * latest.rows[:, -1:]).reshape(n_cells, 2, -1).sum(axis=1)
        if not is_white:  # on blocks
            length = max(1, int(min(np.sqrt(n_cells) / 2, n_cells / (4 * len(columns)))))
            scores = np.add.reduceat(scores, np.arange(0, n_cells, length))
        root = np.linalg.qr(scores @ root.T, mode="r") @ root
    of_coef, of_noise = np.zeros((len(root), *coef.shape)), np.zeros((len(root), len(is_free)))
    of_coef[:, latest.free], of_noise[:, is_free] = np.split(root * np.sqrt(n_cells / dof), [size], axis=1)
    noise = np.where(is_free, latest.guess.noise, 0)
    return Estimate(coef, of_coef, of_coef[:0], dof), Estimate(noise, of_noise, of_noise[:0], dof)

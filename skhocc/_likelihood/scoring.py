"""The coefficients and the noise with the greatest likelihood, for given terms."""

from dataclasses import replace

import numpy as np
from scipy import linalg, optimize

from skhocc._inference import ratio
from skhocc._inference.constraints import BROKEN
from skhocc._likelihood.filtering import Guess, Pass, run
from skhocc._likelihood.problem import Problem
from skhocc._progress import tick

SHRINKING, GROWTH = 0.15, 10  # the most that a variance changes in one pass
EVIDENT = 3  # standard errors
NEAR = 20  # the top, in deviance
SLACK = 2  # the rise of the deviance that a move of the path can cause
LOOSE = 0.01  # the same for each row, in a fit of the means
RIGID = 1e6  # the weight of a row that stands for a constraint
FIRST_DAMPING = 1e-3


def from_afar(problem: Problem, free: np.ndarray, most: int, tolerance: float) -> Pass:
    """From coefficients of zero."""
    return maximise(problem, problem.start(np.zeros(free.shape)), free, most, tolerance, FIRST_DAMPING)


def maximise(
    problem: Problem, guess: Guess, free: np.ndarray, most: int, tolerance: float, damping: float = 0.0
) -> Pass:
    """Each pass takes a step (Levenberg and Marquardt), and moves to the better path that it has found."""
    latest, share = run(problem.with_known(guess), free), 1.0
    if not np.isfinite(latest.deviance) and np.isfinite(latest.rates).all():  # the steps may be too long
        latest = run(problem.refined(replace(latest, smoothed=latest.guess)), free)
    if problem.constraints and np.isfinite(latest.deviance):  # the start need not obey them
        latest = run(_stepped(problem, latest, latest.guess, damping, 1.0, SHRINKING)[0], free)
    gain = np.inf
    for count in range(most):
        if not np.isfinite(latest.deviance) or share < 0.01:
            break
        tick()
        # A variance may fall faster near the top, or where the innovations are far smaller than it says.
        shrinking = np.clip(np.mean(latest.rows[::2, -1] ** 2) * (gain > NEAR), SHRINKING**2, SHRINKING)
        base = problem.refined(latest, share, count == 0)
        stepped, gain = _stepped(problem, latest, base, damping, share, shrinking)
        trial = run(stepped, free)
        change = trial.deviance - latest.deviance
        if gain < 1 and share * gain < tolerance and abs(change) < 10 * tolerance and damping < 1e-7:
            return replace(trial, has_converged=True)
        # A fit of the means does not seek the least deviance, and outliers keep its path from resting.
        if (is_loose := latest.fits_means and trial.fits_means) and gain < 1 and damping < 1e-3:
            return replace(trial, has_converged=True)
        if not change < SLACK / share + is_loose * LOOSE * len(latest.rows):
            share, damping = share / 2, max(30 * damping, 1e-6)
            continue
        # Near the top, a rise means that the steps overshoot.
        share = max(share / 2, 0.02) if gain < 1 and change > 0 else share if gain < 1 else min(2 * share, 1)
        latest, damping = trial, damping / 30
    return replace(latest, has_converged=gain < 1 + latest.fits_means * free.sum() and damping < 1e-3)


def free_noise(problem: Problem, latest: Pass) -> np.ndarray:
    """Measurement noise is constant until the pass shows that it is not."""
    is_free, factor = np.isnan(problem.known), latest.factor
    is_free[-1] &= latest.guess.noise[-1] < 1 or factor[-2, -1] * np.sign(factor[-2, -2]) < -EVIDENT
    return is_free


def _stepped(
    problem: Problem, latest: Pass, guess: Guess, damping: float, share: float, shrinking: float
) -> tuple[Guess, float]:
    """`guess` with this share of the pass's step, and the fall of deviance that all of it promises."""
    size, is_free = np.count_nonzero(latest.free), free_noise(problem, latest)
    system = latest.factor[:, np.concatenate([np.ones(size, bool), is_free, [True]])]
    norms = np.maximum(np.linalg.norm(system[:, :-1], axis=0), 1e-150)
    system[:, :-1] /= norms
    ridge = np.where(np.arange(len(norms)) < size, np.sqrt(damping) + 1e-11, 1e-6)
    damped = np.vstack([system, ridge[:, None] * np.eye(len(norms), len(norms) + 1)])
    factor = np.asarray(np.linalg.qr(damped, mode="r"))
    noise, tail, rise = guess.noise[is_free] * norms[size:], factor[size:-1, size:], np.empty(0)
    constraints, old = problem.constraints and problem.constraints.on(latest.free), guess.coef[latest.free]
    if constraints:  # the noise must not count on a move that they forbid
        held = constraints[constraints.slack(old) < BROKEN].matrix.toarray() / norms[:size]
        held = np.pad(ratio(held, np.linalg.norm(held, axis=1, keepdims=True)), ((0, 0), (0, len(tail) + 1)))
        tail = np.asarray(np.linalg.qr(np.vstack([RIGID * held, damped]), mode="r"))[size:-1, size:]
    if is_free.any():
        lowest = np.maximum(shrinking * noise, problem.floors[is_free] * norms[size:]) - noise
        highest = np.maximum(GROWTH * noise, EVIDENT)
        highest[-1] = norms[-1] - noise[-1] if is_free[-1] and GROWTH * noise[-1] > norms[-1] else highest[-1]
        above = optimize.nnls(tail[:, :-1], tail[:, -1] - tail[:, :-1] @ lowest, maxiter=100 * len(noise))[0]
        rise = np.minimum(lowest + above, highest)
    target = factor[:size, -1] - factor[:size, size:-1] @ rise
    step = np.append(linalg.solve_triangular(factor[:size, :size], target, check_finite=False), rise)
    if constraints and size:
        root = linalg.solve_triangular(factor[:size, :size], np.diag(1 / norms[:size]), trans="T")
        step[:size] = (constraints.nearest(old + step[:size] / norms[:size], root) - old) * norms[:size]
    gain = system[:, -1] @ system[:, -1] - np.sum((system[:, -1] - system[:, :-1] @ step) ** 2)
    coef, noise, step = guess.coef.copy(), guess.noise.copy(), share * step / norms
    coef[latest.free] += step[:size]
    noise[is_free] += step[size:]
    noise[-1] = 1.0 if noise[-1] > 1 - 1e-9 else noise[-1]
    return replace(guess, coef=coef, noise=np.maximum(noise, problem.floors)), abs(float(gain))

"""One pass over the rows: the likelihood of a guess, a quadratic model around it, and a better path."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from skhocc._inference import ratio
from skhocc._inference.subsets import RIDGE
from skhocc._likelihood.linearise import linearise
from skhocc._likelihood.series import Series
from skhocc._terms import Design

UNKNOWN = 100  # the variance of a node that a run's first row lacks, relative to the node's own
RUNS_PER_NODE = 5
FAR_BETTER = (10, 30)  # in variance
OVERSHOOT = 3  # of a velocity's spread: how far it may exceed all its means over a step
HUGE = 1e100  # beyond it, sums of squares could overflow
INDEPENDENT = (
    1e-4  # the share of each column that the others must leave, for their products to keep enough digits
)


@dataclass(frozen=True)
class Guess:
    """`noise` holds each node's Q, each node's mean measurement variance, and the share of those that is
    constant; the rest is in proportion to the square of the value.
    """

    series: Series
    design: Design
    is_map: bool
    coef: np.ndarray  # (n_nodes, n_places)
    noise: np.ndarray
    path: np.ndarray  # (n, n_states)
    spread: np.ndarray  # its variance

    @property
    def intensity(self) -> np.ndarray:
        return self.noise[: len(self.coef)]

    @property
    def measurement_noise(self) -> np.ndarray:
        return self.noise[len(self.coef) : -1]


@dataclass(frozen=True)
class Pass:
    """The parameters are the coefficients in `free`, and then the noise."""

    guess: Guess
    free: np.ndarray
    deviance: float  # -2 log likelihood, less a constant
    rows: np.ndarray  # two for each innovation: the slopes of its mean, or of its variance, and its misfit
    smoothed: Guess  # with the path that all rows suggest
    rates: np.ndarray  # of the fastest motion in each step
    filtered: np.ndarray  # the path that the rows up to each suggest
    has_converged: bool = False
    # The coefficients follow the innovations' means alone. With inertia, they would otherwise mimic noise
    # that has heavy tails or depends on the state, by damping it more in some states than in others.
    fits_means: bool = False

    @cached_property
    def factor(self) -> np.ndarray:
        """A triangle with the same sums of products as the rows."""
        gram, size = self.rows.T @ self.rows, self.rows.shape[1]
        norms = np.sqrt(np.diag(gram)) + 1e-150
        factor, failure = lapack.dpotrf(gram / norms / norms[:, None])
        if not failure and np.diag(factor).min() > INDEPENDENT:
            return factor * norms
        packed = lapack.dgeqrt(min(16, *self.rows.shape), self.rows)[0][:size]
        return np.triu(np.pad(packed, ((0, size - len(packed)), (0, 0))))

    @cached_property
    def innovations(self) -> np.ndarray:
        """Standardised, at the recording's own rows; NaN where there is none."""
        series = self.guess.series
        table = np.full(series.observed.shape, np.nan)
        table[series.is_explained] = self.rows[::2, -1]
        return (np.where(series.is_predicted, table, np.nan) if series.velocities else table)[series.is_own]

    @property
    def is_gaussian(self) -> bool:
        """By the innovations' kurtosis, which outliers raise, and so does noise that depends on the state."""
        values = self.innovations[~np.isnan(self.innovations)]
        excess = ratio(np.mean(values**4), np.mean(values**2) ** 2) - 3 if len(values) else 0
        return bool(excess < max(0.3, 4 * np.sqrt(24 / max(len(values), 1))))


def inverse_root(columns: np.ndarray) -> np.ndarray:
    """A root of the covariance of least squares on these columns."""
    norms = np.maximum(np.linalg.norm(columns, axis=0), 1e-150)
    return (
        np.linalg.inv(np.linalg.qr(np.vstack([columns / norms, RIDGE * np.eye(len(norms))]), mode="r")).T
        / norms
    )


def _first_rows(guess: Guess) -> tuple[np.ndarray, np.ndarray]:
    """Their mean and inverse covariance, which is zero where the runs are too few to tell.

    A run that starts far out owes part of that to measurement noise. Among many short runs, ignoring that
    would pass for damping.
    """
    series, size = guess.series, len(guess.series.states)
    rows = series.observed[np.append(True, series.steps[:-1] == 0)]
    rows = rows[~np.isnan(rows).any(axis=1)]
    if len(rows) < RUNS_PER_NODE * (size + 1) or guess.noise[-1] < 1 or series.velocities:
        return series.centre, np.zeros((size, size))
    scale = np.sqrt(np.outer(guess.measurement_noise, guess.measurement_noise))
    values, vectors = np.linalg.eigh(np.atleast_2d(np.cov(rows.T)) / scale)
    return rows.mean(axis=0), vectors / np.maximum(values, 1) @ vectors.T / scale


def run(guess: Guess, free: np.ndarray | None) -> Pass:
    """Without `free`, nothing is differentiated."""
    from skhocc._likelihood import kernel

    series, design, (n, size) = guess.series, guess.design, guess.path.shape
    equations, places = np.nonzero(np.zeros((0, 0)) if free is None else free)
    outputs = np.where(places < design.n_shared, places, places + equations * design.n_own)
    n_parameters = 0 if free is None else len(places) + len(guess.noise)
    spread, n_nodes = guess.spread.copy(), len(guess.coef)
    spread[:, -n_nodes:] += 0 if guess.is_map else np.outer(series.steps / 2, guess.intensity)
    rows = np.empty((2 * np.count_nonzero(series.is_explained), n_parameters + 1))
    updates = np.zeros((n, n_nodes, size + 2))
    path, covariances, variances = np.empty((n, size)), np.empty((n, size, size)), np.empty((n, size))
    with np.errstate(all="ignore"):
        linear = linearise(series, design, guess.coef, guess.path, spread, guess.is_map)
        if series.velocities:  # a hidden state strays further from the data than a measured one
            linear = linear.tamed(series, guess.path)
        kernel.run_filter(
            series.observed,
            guess.noise,
            series.mean_squares,
            series.steps,
            guess.path,
            linear.ahead,
            linear.halves,
            np.ascontiguousarray(linear.terms[outputs].T),
            np.ascontiguousarray(linear.gradients[outputs].T),
            equations + size - n_nodes,
            *_first_rows(guess),
            np.where(np.arange(size) < n_nodes, UNKNOWN, 1) * series.scale**2,
            guess.is_map,
            rows,
            updates,
            path,
            covariances,
        )
        filtered = path.copy()
        kernel.run_smoother(series.steps, linear.halves, guess.is_map, updates, path, covariances, variances)
        deviance = np.log(updates[..., -1][series.is_explained]).sum() + rows[::2, -1] @ rows[::2, -1]
        is_sound = (
            np.isfinite(deviance + path.sum() + variances.sum() + linear.rates.sum())
            and np.linalg.norm(rows) < HUGE
        )
    latest = Pass(
        guess,
        np.zeros_like(guess.coef, bool) if free is None else free,
        deviance if is_sound else np.inf,
        rows,
        replace(guess, path=path, spread=variances),
        linear.rates,
        filtered,
    )
    return (
        _with_inertia(latest, np.einsum("kii->ki", covariances)) if series.velocities and is_sound else latest
    )


def _with_inertia(latest: Pass, filtered_spread: np.ndarray) -> Pass:
    """A smoothed velocity has seen the noise to come, which biases a force that is not linear in it.

    So a fit goes on from the filtered path, except where the smoothed one is far the better, as at the start
    of a run or without process noise; or where outliers would throw it off.
    """
    guess, series, size = latest.smoothed, latest.guess.series, len(latest.free)
    path, spread, is_gaussian = guess.path, guess.spread, latest.is_gaussian
    if not is_gaussian:
        latest.rows[1::2, : np.count_nonzero(latest.free)] = 0
    elif latest.free.any():
        worse = ratio(filtered_spread, spread)[:, size:].max(axis=1, keepdims=True)
        share = np.interp(worse, FAR_BETTER, [1, 0])
        path, spread = (
            path + share * (latest.filtered - path),
            spread + share * np.abs(filtered_spread - spread),
        )
    bounds = series.bounds[:, size:] + OVERSHOOT * np.outer([-1, 1], series.scale[size:])
    path[:, size:] = np.clip(path[:, size:], *bounds)
    return replace(latest, smoothed=replace(guess, path=path, spread=spread), fits_means=not is_gaussian)

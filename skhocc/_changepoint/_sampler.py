"""Run several chains until they agree."""

from dataclasses import dataclass
from itertools import pairwise
from threading import Event

import numpy as np
from joblib import Parallel, delayed
from tqdm.auto import tqdm

from skhocc._changepoint import _posterior
from skhocc._changepoint._chain import SWEEPS_PER_DRAW, Chain, make_sums
from skhocc._changepoint._model import REWEIGHT, REWIRE, Model
from skhocc._changepoint._steps import Steps

FIRST_CHECK = 250  # draws; fewer would rank the unlikely edges poorly
BURN_IN = 0.2
N_BATCHES = 16  # in all chains together
N_EQUATIONS = 800  # draws over which the weights are averaged, in all chains together


@dataclass(frozen=True)
class Estimate:
    """The probabilities that decide when to stop, over the positions of `Steps`."""

    bounds: np.ndarray  # of the reported regimes
    change_probability: np.ndarray
    n_regimes_probability: np.ndarray
    edge_probability: np.ndarray
    error: float  # Monte Carlo error of the edge or the change probabilities, whichever is larger


@dataclass(frozen=True)
class Posterior:
    """All that a fit reports, in standardised units."""

    estimate: Estimate
    own_past_probability: np.ndarray
    node_change_probability: np.ndarray
    rewiring_probability: np.ndarray
    weights: np.ndarray
    forecast: np.ndarray
    n_sweeps: int


def sample_posterior(
    model: Model,
    steps: Steps,
    known: np.ndarray | None,
    rngs: list[np.random.Generator],
    *,
    tol: float,
    max_sweeps: int,
    n_jobs: int | None,
    verbose: bool,
) -> Posterior:
    """Run a chain for each of `rngs` until the error is within `tol`; `known` fixes the regimes' bounds."""
    stop, most = Event(), max(-(-max_sweeps // SWEEPS_PER_DRAW), 5)
    shared = None if np.isnan(steps.values).any() else make_sums(steps, model.acyclic)
    starts = [_random_bounds(model, steps.n_positions, rng) if known is None else known for rng in rngs]
    chains = [Chain(model, steps, shared, start, rng, stop) for start, rng in zip(starts, rngs, strict=True)]
    with Parallel(n_jobs, require="sharedmem") as parallel, tqdm(unit="sweep", disable=not verbose) as bar:
        try:
            if model.free:
                parallel(delayed(chain.warm_up)() for chain in chains)
            n_draws = min(FIRST_CHECK, most)
            for trial in (n_draws // 20, n_draws // 10, n_draws // 5):
                _extend(chains, trial, parallel, bar)
            while True:
                _extend(chains, n_draws, parallel, bar)
                kept = range(int(BURN_IN * n_draws), n_draws)
                estimate = _estimate(chains, kept, known, parallel)
                bar.set_postfix_str(f"error {estimate.error:.3f}, tol {tol:.3f}")
                if estimate.error <= tol or n_draws == most:
                    return _summarise(chains, kept, estimate, parallel)
                # The error falls with the root of the number of draws.
                n_draws = min(int(n_draws * np.clip(1.1 * (estimate.error / tol) ** 2, 1.3, 2)), most)
        finally:
            stop.set()  # after Ctrl-C, this ends the chains that other threads are running


def _random_bounds(model: Model, n_positions: int, rng: np.random.Generator) -> np.ndarray:
    """Up to four regimes. Chains that start apart and end up agreeing have forgotten their start."""
    n_regimes = rng.integers(1, min(len(model.log_partition), 5))
    if n_regimes == 1:
        return np.array([0, n_positions])
    slack = np.sort(rng.integers(n_positions - n_regimes * model.min_length + 1, size=n_regimes - 1))
    return np.array([0, *(slack + model.min_length * np.arange(1, n_regimes)), n_positions])


def _extend(chains: list[Chain], n_draws: int, parallel: Parallel, bar: tqdm) -> None:
    bar.total, reached = n_draws * SWEEPS_PER_DRAW, len(chains[0].draws)
    for goal in np.linspace(reached, n_draws, 2 if bar.disable else 11).astype(int)[1:]:
        parallel(delayed(chain.extend)(goal) for chain in chains)
        bar.update(goal * SWEEPS_PER_DRAW - bar.n)
    # Births are proposed mostly where any chain has had a change point. This leaves the posterior as it is.
    births = chains[0].model.births
    seen = [state.bounds[:-1] for chain in chains for state in chain.draws]
    visits = np.bincount(np.concatenate([[0], *seen]), minlength=len(births)) ** 0.5
    visits[0] = 0
    births[:] = visits + max(visits.mean(), 1) / 3
    births /= births.sum()


def _estimate(chains: list[Chain], kept: range, known: np.ndarray | None, parallel: Parallel) -> Estimate:
    """Estimate the probabilities in batches of consecutive draws, whose scatter gives the error."""
    n_positions, n_batches = chains[0].steps.n_positions, min(-(-N_BATCHES // len(chains)), len(kept))
    cuts = np.linspace(kept.start, kept.stop, n_batches + 1).astype(int)
    batches = [range(*ends) for ends in pairwise(cuts)]
    changes = [
        [_posterior.real_changes(chain.draws[k], known is None) for k in batch]
        for chain in chains
        for batch in batches
    ]
    pooled = [each for batch in changes for each in batch]
    bounds = np.array([0, *_posterior.choose_change_points(pooled), n_positions]) if known is None else known

    def edges_of(chain: Chain) -> list[np.ndarray]:
        return [chain.edge_probability(batch, bounds) for batch in batches]

    edges = np.concatenate(parallel(delayed(edges_of)(chain) for chain in chains))
    starts = np.array([_posterior.change_probability(batch, n_positions) for batch in changes])
    error = max(_error(edges), _error(starts))
    counts = np.bincount([len(each) + 1 for each in pooled]) / len(pooled)
    return Estimate(bounds, starts.mean(axis=0), counts, edges.mean(axis=0).clip(0, 1), float(error))


def _error(batches: np.ndarray) -> float:
    """The standard error of the mean of probabilities, as a root mean square per expected event."""
    variance = batches.var(axis=0, ddof=1).sum() / len(batches)
    return float(np.sqrt(variance / max(batches.mean(axis=0).sum(), 1)))


def _summarise(chains: list[Chain], kept: range, estimate: Estimate, parallel: Parallel) -> Posterior:
    model, bounds = chains[0].model, estimate.bounds
    states = [chain.draws[k] for chain in chains for k in kept]
    thinned = kept[:: -(-len(states) // N_EQUATIONS)]
    totals = parallel(
        delayed(_posterior.sum_equations)(chain.equations(thinned), bounds, len(model.cluster), model.acyclic)
        for chain in chains
    )
    weights, forecast = np.mean(totals, axis=0) / len(thinned)
    return Posterior(
        estimate,
        np.mean([state.own for state in states], axis=0),
        _posterior.node_change_probability(states, bounds, REWEIGHT),
        _posterior.node_change_probability(states, bounds, REWIRE),
        weights,
        forecast,
        kept.stop * SWEEPS_PER_DRAW,
    )

"""The constants of the prior, and the arrays that describe a problem and a point of its posterior."""

from typing import NamedTuple

import numpy as np
from scipy.special import comb, factorial, gammaln

# The BGe prior matrix is T0 = scale * I, with the scale among these. The data are standardised.
SCALES = 5 * 10 ** (-np.arange(13) / 3)
DEGREES_OF_FREEDOM = 5  # of the noise's prior; the paper's alpha - p + 1
# The Dirichlet prior on the number of parents d has the counts SIZE_WEIGHT / d!.
SIZE_WEIGHT = 4.0
HUB_PULL = 10.0  # a hub is this many times as likely to be chosen as a parent

# What a node does at a change point: nothing, draw new weights and noise, or new parents as well.
KEEP, REWEIGHT, REWIRE = np.arange(3)


class Sums(NamedTuple):
    """Products of columns, summed over all steps before each position.

    The columns are the N candidate parents, a constant, and the N nodes at the other end of the step.
    """

    products: np.ndarray  # (T + 1, 2N + 1, N + 1)
    squares: np.ndarray  # (T + 1, 2N + 1)
    present: int  # the column of the first node at the end of a step
    past: int  # and at its start


class Model(NamedTuple):
    """What stays fixed while a chain runs. Time is counted in the positions of `Steps`."""

    allowed: np.ndarray  # (N, N) bool, [target, source]
    cluster: np.ndarray  # (N,)
    scales: np.ndarray
    n_candidates: np.ndarray  # (N,)
    set_total: np.ndarray  # [node, hubs among its candidates, size]: the pull of all such parent sets
    log_gamma: np.ndarray  # log Gamma(k / 2)
    log_partition: np.ndarray  # [K]: log prior of any one partition of time into K regimes
    size_counts: np.ndarray  # of the Dirichlet prior on the number of parents
    births: np.ndarray  # (T,): where a birth is proposed; tuned between rounds of sampling
    dof: int
    hub_pull: float
    min_length: int
    acyclic: bool
    own_past: bool
    free: bool  # whether the change points are sampled


class State(NamedTuple):
    """A point of the posterior. The first axis of the regime arrays may hold unused room."""

    n_regimes: np.ndarray  # (1,)
    bounds: np.ndarray  # (K + 1,): regime k covers the positions bounds[k]:bounds[k + 1]
    parents: np.ndarray  # (K, N, max_parents): each node's parents, then -1
    change: np.ndarray  # (K, N): what each node does at the start of regime k; REWIRE for the first
    rate: np.ndarray  # (K, 3): the probability of each kind of change there
    own: np.ndarray  # (N,): 1 if the node depends on its own past
    scale: np.ndarray  # (N,): index into the scales
    hub: np.ndarray  # (N,): 1 if the node is a hub
    n_hubs: np.ndarray  # (N,): the hubs among the node's candidates
    size_prior: np.ndarray  # (n_clusters, max_parents + 1): the prior on the number of parents

    def snapshot(self) -> "State":
        """A copy without the unused room."""
        k = self.n_regimes[0]
        used = (self.n_regimes, self.bounds[: k + 1], self.parents[:k], self.change[:k], self.rate[:k])
        return State(
            *[array.copy() for array in (*used, self.own, self.scale, self.hub, self.n_hubs, self.size_prior)]
        )


def make_model(
    allowed: np.ndarray,
    cluster: np.ndarray,
    *,
    n_positions: int,
    n_rows: int,
    max_parents: int,
    max_regimes: int,
    min_length: int,
    acyclic: bool,
    own_past: bool,
    free: bool,
) -> Model:
    """Tabulate the priors."""
    n_candidates = allowed.sum(axis=1, keepdims=True)
    sizes = np.arange(max(1, min(max_parents, n_candidates.max())) + 1)
    regimes = np.arange(1, max(1, min(max_regimes, n_positions // min_length)) + 1)
    slack = np.maximum(n_positions - regimes * min_length, 0)
    # K is Poisson(1), truncated; given K, all partitions are equally likely.
    log_partition = -gammaln(regimes + 1) - _log_choose(slack + regimes - 1, regimes - 1)
    return Model(
        allowed=np.ascontiguousarray(allowed),
        cluster=cluster.astype(np.int64),
        scales=SCALES,
        n_candidates=n_candidates.ravel().astype(np.int64),
        set_total=_set_totals(n_candidates, sizes),
        log_gamma=gammaln(np.arange(n_rows + DEGREES_OF_FREEDOM + len(sizes) + 2) / 2),
        log_partition=np.concatenate([[-np.inf], log_partition]),
        size_counts=SIZE_WEIGHT / factorial(sizes),
        births=np.full(n_positions, 1 / n_positions),
        dof=DEGREES_OF_FREEDOM,
        hub_pull=HUB_PULL,
        min_length=int(min_length),
        acyclic=bool(acyclic),
        own_past=bool(own_past),
        free=bool(free),
    )


def empty_state(model: Model, bounds: np.ndarray) -> State:
    """The state with these regimes, no edges, and no node that changes."""
    n_nodes, _, n_sizes = model.set_total.shape
    room = len(model.log_partition) - 1 if model.free else len(bounds) - 1
    change = np.full((room, n_nodes), KEEP, np.int8)
    change[0] = REWIRE
    return State(
        n_regimes=np.array([len(bounds) - 1], np.int64),
        bounds=np.pad(bounds.astype(np.int64), (0, room + 1 - len(bounds))),
        parents=np.full((room, n_nodes, n_sizes - 1), -1, np.int16),
        change=change,
        rate=np.full((room, 3), 1 / 3),
        hub=np.zeros(n_nodes, np.int8),
        n_hubs=np.zeros(n_nodes, np.int16),
        own=np.full(n_nodes, model.own_past, np.int8),
        scale=np.full(n_nodes, 2, np.int8),
        size_prior=np.full((model.cluster.max() + 1, n_sizes), 1 / n_sizes),
    )


def _set_totals(n_candidates: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    distinct, which = np.unique(n_candidates.ravel(), return_inverse=True)
    hubs = np.arange(distinct.max() + 1)[:, None]
    others = distinct[:, None, None] - hubs
    return np.sum([HUB_PULL**k * comb(hubs, k) * comb(others, sizes - k) for k in sizes], axis=0)[which]


def _log_choose(n: np.ndarray, k: np.ndarray) -> np.ndarray:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)

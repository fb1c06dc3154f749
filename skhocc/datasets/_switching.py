"""A short series from a sparse linear network that is partly rewired at given rows."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch, check_scalar

from skhocc._parameters import random_state_of


def make_switching_network(
    n_nodes: int = 50,
    *,
    lengths: Sequence[int] = (10, 10, 10),
    noise: float = 0.5,
    keep: float = 0.7,
    lag: int = 1,
    n_replicates: int = 1,
    random_state: Any = None,
) -> Bunch:
    """Simulate a network whose wiring changes, by default at the size that the HM-LVS paper uses.

    One node in five is a source of white noise with unit variance. Each of the others is a weighted
    sum of one or two nodes further upstream, plus noise.

    Parameters
    ----------
    n_nodes : int, default=50
        The number of nodes; at least 3.
    lengths : sequence of int, default=(10, 10, 10)
        The number of time points in each regime.
    noise : float, default=0.5
        The standard deviation of the noise on the driven nodes.
    keep : float, default=0.7
        The probability that a node keeps its parents and weights at a change point.
    lag : {0, 1}, default=1
        1 if parents act on the next time point; 0 if within the same one.
    n_replicates : int, default=1
        The number of independent series from the same networks.
    random_state : int, RandomState or Generator, optional
        Seeds the networks and the noise.

    Returns
    -------
    Bunch
        `X`, a DataFrame indexed by time, or by replicate and time; `change_points`; `weights` and
        boolean `links`, of shape (n_regimes, n_nodes, n_nodes) and indexed ``[regime, target, source]``;
        and `changed`, of shape (n_regimes - 1, n_nodes), the nodes that are rewired at each change point.

    Examples
    --------
    >>> from skhocc.datasets import make_switching_network
    >>> data = make_switching_network(random_state=0)
    >>> data.X.shape, data.links.shape, data.change_points
    ((30, 50), (3, 50, 50), array([10, 20]))
    """
    check_scalar(n_nodes, "n_nodes", Integral, min_val=3)
    check_scalar(noise, "noise", Real, min_val=0)
    check_scalar(keep, "keep", Real, min_val=0, max_val=1)
    check_scalar(lag, "lag", Integral, min_val=0, max_val=1)
    check_scalar(n_replicates, "n_replicates", Integral, min_val=1)
    if (
        np.ndim(lengths) != 1
        or not len(lengths)
        or not all(isinstance(n, Integral) and n > 0 for n in lengths)
    ):
        raise ValueError(f"lengths must list each regime's number of time points; got {lengths!r}.")
    rng = random_state_of(random_state)
    downstream, n_sources = rng.permutation(n_nodes), max(2, n_nodes // 5)
    weights, spread = np.zeros((len(lengths), n_nodes, n_nodes)), np.ones(n_nodes)
    for rank in range(n_sources, n_nodes):
        spread[downstream[rank]] = noise
        for regime in np.flatnonzero(np.append(True, rng.random_sample(len(lengths) - 1) >= keep)):
            weights[regime:, downstream[rank]] = _draw_inputs(downstream[:rank], n_nodes, rng)

    # No path is longer than the number of nodes, so after that many steps the start is forgotten.
    regimes = np.append(np.zeros(n_nodes, int), np.repeat(np.arange(len(lengths)), lengths))
    values = spread * rng.standard_normal((len(regimes), n_replicates, n_nodes))
    for t, regime in enumerate(regimes[1:], 1):
        if lag:
            values[t] += values[t - 1] @ weights[regime].T
        else:
            values[t] = np.linalg.solve(np.eye(n_nodes) - weights[regime], values[t].T).T
    index = pd.MultiIndex.from_product(
        [range(n_replicates), range(sum(lengths))], names=["replicate", "time"]
    )
    X = pd.DataFrame(
        np.concatenate(values[n_nodes:].swapaxes(0, 1)), index, [f"x{i}" for i in range(n_nodes)]
    )
    return Bunch(
        X=X if n_replicates > 1 else X.droplevel(0),
        change_points=np.cumsum(lengths)[:-1],
        weights=weights,
        links=weights != 0,
        changed=np.diff(weights, axis=0).any(axis=2),
    )


def _draw_inputs(upstream: np.ndarray, n_nodes: int, rng: np.random.RandomState) -> np.ndarray:
    """One row of weights, with a norm just under one so that variance neither grows nor fades quickly."""
    row = np.zeros(n_nodes)
    for parent in rng.permutation(upstream)[: rng.randint(1, 3)]:
        row[parent] = rng.choice([-1, 1]) * rng.uniform(1, 1.5)
    return row * rng.uniform(0.75, 0.95) / np.linalg.norm(row)

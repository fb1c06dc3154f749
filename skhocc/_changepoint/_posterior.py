"""What is reported from the draws: change points, the nodes that change, and mean equations."""

from collections.abc import Iterable, Sequence

import numpy as np

from skhocc._changepoint._model import State


def real_changes(state: State, free: bool) -> np.ndarray:
    """The positions of the change points; a sampled one counts only if at least one node changes."""
    return state.bounds[1:-1][state.change[1:].any(axis=1)] if free else state.bounds[1:-1]


def choose_change_points(changes: Sequence[np.ndarray]) -> np.ndarray:
    """The median number of change points, each at its median among the draws with that number."""
    number = np.quantile([len(each) for each in changes], 0.5, method="lower")
    matching = np.array([each for each in changes if len(each) == number])
    return np.sort(matching, axis=0)[(len(matching) - 1) // 2]


def change_probability(changes: Sequence[np.ndarray], n_positions: int) -> np.ndarray:
    """The share of draws in which a regime starts at each position."""
    return np.bincount(np.concatenate(changes), minlength=n_positions) / len(changes)


def node_change_probability(states: Sequence[State], bounds: np.ndarray, kind: np.integer) -> np.ndarray:
    """How often each node changes by `kind` or more between the middles of two successive regimes."""
    middles = (bounds[:-1] + bounds[1:] - 1) // 2
    total = np.zeros((len(bounds) - 2, len(states[0].own)))
    for state in states:
        segment = (state.change >= kind).cumsum(axis=0)[state.bounds[1:].searchsorted(middles, "right")]
        total += segment[1:] != segment[:-1]
    return total / len(states)


def sum_equations(
    equations: Iterable[tuple[State, np.ndarray]], bounds: np.ndarray, n_nodes: int, acyclic: bool
) -> np.ndarray:
    """Sum two `(n_regimes, N, N + 1)` arrays over draws; their last column is the constant.

    The first holds the weights, with the own past on the diagonal. The second maps a row to the
    expected next one: for edges within a time point, each draw's equations are solved for it.
    """
    total, nodes = np.zeros((2, len(bounds) - 1, n_nodes, n_nodes + 1)), np.arange(n_nodes)
    for state, weights in equations:
        dense = np.zeros((len(weights), n_nodes, n_nodes + 1))
        np.put_along_axis(dense, state.parents, weights[..., 2:-1], axis=2)
        links = dense[..., :-1].copy()
        local = np.zeros_like(dense)
        local[:, nodes, nodes], local[..., -1] = weights[..., 1], weights[..., 0]
        dense += local
        forecast = np.linalg.solve(np.eye(n_nodes) - links, local) if acyclic else dense
        overlap = np.minimum(bounds[1:, None], state.bounds[1:]) - np.maximum(
            bounds[:-1, None], state.bounds[:-1]
        )
        share = overlap.clip(0) / np.diff(bounds)[:, None]
        total[0] += np.tensordot(share, dense, 1)
        total[1] += np.tensordot(share, forecast, 1)
    return total

"""One Markov chain, and the means over its draws."""

from collections.abc import Iterator
from threading import Event

import numpy as np

from skhocc._changepoint import _cells, _kernels
from skhocc._changepoint._model import Model, State, Sums, empty_state
from skhocc._changepoint._steps import Steps

SWEEPS_PER_DRAW = 4
WARM_UP_SWEEPS = 80
WARM_UP_ATTEMPTS = 4


def make_sums(steps: Steps, acyclic: bool) -> Sums:
    """The running sums of the data, with missing cells at their node's mean."""
    n_nodes = steps.values.shape[1]
    squares = np.zeros((steps.n_positions + 1, 2 * n_nodes + 1))
    present, past = (0, n_nodes + 1) if acyclic else (n_nodes + 1, 0)
    sums = Sums(np.zeros((*squares.shape, n_nodes + 1)), squares, present, past)
    _cells.fill_sums(sums, np.nan_to_num(steps.values), steps.rows, steps.positions, steps.has_past)
    return sums


class Chain:
    """A chain and its draws. Its loops return to Python after every draw, and end once `stop` is set.

    `sums` may be shared between chains, or None where cells are missing and each chain has its own.
    """

    def __init__(
        self,
        model: Model,
        steps: Steps,
        sums: Sums | None,
        bounds: np.ndarray,
        rng: np.random.Generator,
        stop: Event,
    ) -> None:
        self.model, self.steps, self.rng, self.stop = model, steps, rng, stop
        self.state, self.spare = empty_state(model, bounds), empty_state(model, bounds)
        self.work = _kernels.make_work(model)
        self.values = np.nan_to_num(steps.values)
        self.missing = np.isnan(steps.values)
        self.cells = np.ascontiguousarray(np.argwhere(self.missing))
        self.sums = make_sums(steps, model.acyclic) if sums is None else sums
        self.draws: list[State] = []
        self.imputed: list[np.ndarray] = []

    def warm_up(self) -> None:
        """Find a start. Two change points at the least distance can lock each other in, so lift it first."""
        for _ in range(WARM_UP_ATTEMPTS):
            self._sweep(self.model._replace(min_length=1), WARM_UP_SWEEPS)
            state, bounds = self.state.snapshot(), [0, self.steps.n_positions]
            n_changed = np.count_nonzero(state.change[1:], axis=1)
            for position in state.bounds[1 + np.argsort(-n_changed, kind="stable")]:
                if np.abs(position - bounds).min() >= self.model.min_length:
                    bounds.append(position)
            if len(bounds) < len(state.bounds):
                self.state = empty_state(self.model, np.sort(bounds))
                self._sweep(self.model._replace(free=False), WARM_UP_SWEEPS // 4)
            self._sweep(self.model, WARM_UP_SWEEPS // 4)
            if self.model.min_length not in np.diff(self.state.snapshot().bounds):
                break

    def _sweep(self, model: Model, n_sweeps: int) -> None:
        for _ in range(n_sweeps // SWEEPS_PER_DRAW):
            if not self.stop.is_set():
                _kernels.sweep(model, self.sums, self.state, self.spare, self.work, SWEEPS_PER_DRAW, self.rng)

    def extend(self, n_draws: int) -> None:
        """Run until the chain holds `n_draws` draws."""
        while len(self.draws) < n_draws and not self.stop.is_set():
            self._sweep(self.model, SWEEPS_PER_DRAW)
            if len(self.cells):
                self._impute()
            self.draws.append(self.state.snapshot())

    def edge_probability(self, draws: range, bounds: np.ndarray) -> np.ndarray:
        """The mean probability of each edge over `draws`, and over the positions between `bounds`."""
        edges = np.zeros((len(bounds) - 1, *self.model.allowed.shape))
        for state in self._replay(draws):
            _kernels.add_edges(self.model, self.sums, state, self.work, bounds, edges)
        return edges / len(draws)

    def equations(self, draws: range) -> Iterator[tuple[State, np.ndarray]]:
        """Each of `draws`, with its mean weights as `_kernels.fill_weights` lays them out."""
        for state in self._replay(draws):
            yield state, self._weights(state, 0.0)

    def _weights(self, state: State, jitter: float) -> np.ndarray:
        n_nodes, max_parents = state.parents.shape[1:]
        weights = np.zeros((state.n_regimes[0], n_nodes, max_parents + 3))
        _kernels.fill_weights(self.model, self.sums, state, self.work, jitter, weights, self.rng)
        return weights

    def _impute(self) -> None:
        state, steps, regime = self.state, self.steps, np.full(len(self.values), -1)
        regime[steps.rows] = state.bounds[1 : state.n_regimes[0]].searchsorted(steps.positions, "right")
        weights, normals = self._weights(state, 1.0), self.rng.standard_normal(len(self.cells))
        lag = 0 if self.model.acyclic else 1
        _cells.draw_missing(self.values, self.cells, regime, state.parents, weights, lag, normals)
        self.imputed.append(self.values[self.missing])
        self._load(-1)

    def _load(self, draw: int) -> None:
        """Make the sums those of the missing values in a draw."""
        if len(self.cells):
            steps, self.values[self.missing] = self.steps, self.imputed[draw]
            _cells.fill_sums(self.sums, self.values, steps.rows, steps.positions, steps.has_past)

    def _replay(self, draws: range) -> Iterator[State]:
        for draw in draws:
            if self.stop.is_set():
                break
            self._load(draw)
            yield self.draws[draw]
        self._load(-1)

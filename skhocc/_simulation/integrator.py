"""Paths of a drift and a noise: the one way in to the integrator."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from skhocc._model.step import Step
from skhocc._runs.delays import Delays
from skhocc._runs.table import MOST_OUTPUT_BYTES
from skhocc._simulation.field import Field


class Divergence(ValueError):
    """A path has run away. Callers, who know the names and the times, say so in the user's terms."""

    def __init__(self, path: int, step: int, node: int) -> None:
        super().__init__(path, step, node)
        self.path, self.step, self.node = path, step, node


@dataclass(frozen=True)
class Dynamics:
    """Equation `i` of the drift moves column `nodes[i]` of the state; the other columns are inputs.

    `noise` gives the diagonal of Q and then, if it has more equations, the upper triangle row by row. With
    inertia it drives the second half of the nodes.
    """

    drift: Field
    noise: Field | None
    nodes: Sequence[int]
    limits: np.ndarray  # the size of each node beyond which it has diverged
    step: Step = field(default_factory=Step)
    delays: Delays = field(default_factory=Delays)  # the last columns
    is_log: bool = False  # the noise gives the logarithms

    def run(
        self,
        starts: np.ndarray,
        n_steps: int,
        dt: float,
        substeps: int,
        rng: np.random.Generator,
        *,
        inputs: np.ndarray | None = None,
        slopes: np.ndarray | None = None,
        memory: float = 0.0,
        clipped: np.ndarray | None = None,
    ) -> np.ndarray:
        """The nodes from the start on, `(n_paths, n_steps + 1, n_nodes)`.

        `starts` is `(n_paths, n_nodes)`, and `inputs` is `(n_paths or 1, n_steps + 1, n_inputs)`. A delayed
        node is an input, too, which is read only as far as it lies before the start. Inputs that have
        `slopes`, per row and not NaN, follow a cubic. `clipped` marks the nodes whose Q was negative.
        """
        from skhocc._simulation import kernel

        (n_paths, size), noise = starts.shape, self.noise or Field([])
        inputs = np.empty((1, 1, 0)) if inputs is None else inputs
        check_output_size(n_paths, n_steps + 1, size)
        out, states = np.zeros((n_paths, n_steps + 1, size)), np.zeros((n_paths, size + inputs.shape[2]))
        out[:, 0] = states[:, self.nodes] = starts
        nodes = np.array(self.nodes, np.uintp)
        others = np.setdiff1d(np.arange(states.shape[1]), self.nodes).astype(np.uintp)
        slopes = np.full(inputs.shape, np.nan) if slopes is None else slopes
        is_held = np.isin(others, self.step.held)
        is_curved = ~is_held & ~np.isnan(slopes[0, 0])
        echoes = [
            (place, self.nodes.index(column), rows)
            for place, (column, rows) in enumerate(self.delays, len(others) - len(self.delays))
            if column in self.nodes
        ]
        layout = (
            nodes,
            others,
            is_held,
            is_curved,
            np.array(echoes, np.intp).reshape(-1, 3),
            self.limits,
            size // (1 + self.step.is_inertial),
            noise.coef.shape[0],
            not any(noise.products),
            self.is_log,
            np.zeros(size, bool) if clipped is None else clipped,
        )
        scheme = float(dt), int(substeps), float(memory), self.step.is_map
        inputs = np.concatenate([inputs, slopes], axis=2, dtype=float)
        if self.drift.program.foreign or noise.program.foreign:
            fields = _Watched(self.drift), _Watched(noise)
            inputs = np.repeat(inputs, n_paths // len(inputs), axis=0) if echoes else inputs
            states, inputs, by_step = (np.moveaxis(each, 0, -1) for each in (states, inputs, out))
            with np.errstate(all="ignore"):
                step = kernel.follow(*fields, layout, scheme, states, inputs, by_step, rng)
                path = int(np.argmin(np.all(np.abs(states[nodes].T) < self.limits, axis=1)))
                for each in fields if step >= 0 else ():
                    if (node := each.culprit(path, self.nodes, out[path, step - 1])) is not None:
                        raise Divergence(path, step, node)
        else:
            path, step = kernel.follow_each(
                self.drift.arrays(), noise.arrays(), layout, scheme, states, inputs, out, rng
            )
        if step >= 0:
            excess = np.abs(out[path, step]) / np.minimum(self.limits, np.finfo(float).max)
            raise Divergence(path, step, int(np.argmax(np.nan_to_num(excess))))
        return out


class _Watched:
    """A field with foreign terms, which keeps the first states that they refuse."""

    def __init__(self, field: Field) -> None:
        self.field = field
        self.refused: np.ndarray | None = None

    def __call__(self, states: np.ndarray) -> np.ndarray:
        values = self.field.or_nan(states)
        if self.refused is None and np.isnan(values).any():
            self.refused = states.copy()
        return values

    def culprit(self, path: int, nodes: Sequence[int], earlier: np.ndarray) -> int | None:
        """The node whose `earlier` value would bring the path back into the domain."""
        if self.refused is None or np.isnan(self.refused[path]).any():
            return None
        trials = np.tile(self.refused[path], (len(nodes), 1))
        trials[np.arange(len(nodes)), nodes] = earlier
        mended = np.flatnonzero(~np.isnan(self.field.or_nan(trials)).any(axis=1))
        return int(mended[0]) if len(mended) == 1 else None


def generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.Generator):
        return random_state
    return np.random.default_rng(check_random_state(random_state).randint(2**32, size=4, dtype=np.uint32))


def check_output_size(n_paths: int, n_rows: int, n_columns: int) -> None:
    if (size := 8 * int(n_paths) * int(n_rows) * n_columns) > MOST_OUTPUT_BYTES:
        raise ValueError(
            f"{n_paths:,} paths of {n_rows:,} rows would take {size / 1e9:,.0f} GB of memory, and the "
            f"limit is {MOST_OUTPUT_BYTES / 1e9:g} GB. Ask for fewer paths or steps at a time."
        )

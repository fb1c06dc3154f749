"""The states at which a fitted drift vanishes, and their stability."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from skhocc._inference import Estimate
from skhocc._model.drift import DriftModel
from skhocc._runs import column_positions

STEP = 1e-3  # of a node's spread, for derivatives
MARGIN = 0.5  # of a node's range: how far outside the data a fixed point may lie
NEWTON_STEPS = 50
ENDS = ("", "_lower", "_upper")


def find_fixed_points(model: DriftModel, inputs: Mapping[Any, float] | None, alpha: float) -> pd.DataFrame:
    field = _Field(model, inputs or {})
    recording = model.recording
    nodes = [*recording.nodes, *(recording.columns[each] for each in field.owners[len(recording.nodes) :])]
    rows = [field.describe(root, alpha) for root in field.roots()]
    verdicts, spectrum = ["stable", "certain", "period"], [f"eigenvalues{end}" for end in ENDS]
    taken, names = {*verdicts, *spectrum}, []
    for name in nodes:
        while not taken.isdisjoint(name + end for end in ENDS):
            name += "_"
        taken.update(name + end for end in ENDS)
        names.append(name)
    bounds = [name + end for end in ENDS[1:] for name in names]
    return pd.DataFrame(rows, columns=[*names, *verdicts, *bounds, *spectrum])


def fixed_states(model: DriftModel, inputs: Mapping[Any, float]) -> tuple[np.ndarray, np.ndarray]:
    """Each fixed point's states, and which are stable."""
    table, size = find_fixed_points(model, inputs, 0.05), len(model.recording.state_columns("fixed_points()"))
    return table.iloc[:, :size].to_numpy(float), table["stable"].to_numpy(bool)


def typical_row(model: DriftModel, inputs: Mapping[Any, float]) -> np.ndarray:
    """The columns' means, or these values of `inputs`, as if they had always held."""
    recording = model.recording
    row, held = recording.sample.mean(axis=0), column_positions(list(inputs), recording.present, "inputs")
    if set(held) & set(recording.state_columns("fixed_points()")):
        raise ValueError("inputs may only give values for the columns that the model treats as inputs.")
    row[held] = list(inputs.values())
    return row[recording.origins]


class _Field:
    """The drift as a function of the nodes alone, in units of their spread about their mean."""

    def __init__(self, model: DriftModel, inputs: Mapping[Any, float]) -> None:
        self.owners, self.design = model.recording.state_columns("fixed_points()"), model.function.design
        self.coef, self.map_step = model.solution.coef, model.recording.dt if model.step.is_map else None
        if model.recording.has_delayed_nodes:
            raise ValueError(
                "fixed_points() does not judge the stability of equations in which a node is delayed. Use "
                "simulate from a constant history."
            )
        if model.solution.lacks_rows.any():
            raise ValueError("There are too few rows for this basis, so its fixed points are arbitrary.")
        sample, self.is_weak = model.recording.sample, model.is_weak.any()  # first-order errors then fail
        self.centre, self.scale = typical_row(model, inputs), sample[:, self.owners].std(axis=0)
        self.scale[self.scale == 0] = 1
        self.sample = (sample - self.centre)[:, self.owners] / self.scale
        # The positions' equations: each changes with its velocity.
        self._inertia = np.eye(len(self.owners), k=len(self.coef.value)) * self.scale / self.scale[:, None]

    def terms(self, points: np.ndarray) -> np.ndarray:
        states = np.tile(self.centre, (len(points), 1))
        states[:, self.owners] += points * self.scale
        return self.design.program(states.T)

    def slopes(self, point: np.ndarray) -> np.ndarray:
        """The derivative of each term along each node."""
        steps = STEP * np.eye(len(point))
        return (self.terms(point + steps) - self.terms(point - steps)) / (2 * STEP)

    def combine(self, coef: np.ndarray, values: np.ndarray) -> np.ndarray:
        """`Design.combine` in these units, for coefficients with or without a leading axis."""
        if coef.ndim == 2:
            forces = self.design.combine(coef, values)
            return np.pad(forces, ((len(self.scale) - len(coef), 0), (0, 0))) / self.scale[:, None]
        return np.array([self.combine(each, values) for each in coef]).reshape(
            len(coef), len(self.scale), values.shape[1]
        )

    def drift(self, point: np.ndarray) -> np.ndarray:
        velocities = self._inertia @ (point + self.centre[self.owners] / self.scale)
        return self.combine(self.coef.value, self.terms(point[None]))[:, 0] + velocities

    def jacobian(self, slopes: np.ndarray) -> np.ndarray:
        return self.combine(self.coef.value, slopes) + self._inertia

    def roots(self) -> list[np.ndarray]:
        low, high = self.sample.min(axis=0), self.sample.max(axis=0)
        low, high = low - MARGIN * (high - low), high + MARGIN * (high - low)
        count = int(np.clip(2000 // len(low), 3, 60))
        # Saddles repel the data, so the search also starts from where it seldom goes.
        box = np.random.default_rng(0).uniform(
            self.sample.min(axis=0), self.sample.max(axis=0), (count, len(low))
        )
        found: list[np.ndarray] = []
        for start in [np.zeros(len(low)), *self.sample[:: max(1, len(self.sample) // count)], *box]:
            root = self._newton(start, low, high)
            if root is not None and all(np.abs(root - other).max() > 1e-3 for other in found):
                found.append(root)
        return sorted(found, key=tuple)

    def _newton(self, point: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray | None:
        for _ in range(NEWTON_STEPS):
            try:
                step = np.linalg.solve(self.jacobian(self.slopes(point)), self.drift(point))
            except (
                np.linalg.LinAlgError,
                ValueError,
            ):  # singular, or outside the domain of a user's function
                return None
            point = point - step / max(1.0, np.abs(step).max())
            if np.any(point < low) or np.any(point > high):
                return None
            if np.abs(step).max() < 1e-6:
                return point
        return None

    def describe(self, root: np.ndarray, alpha: float) -> list:
        """A row of the table. Errors are to first order in the coefficients."""
        values, slopes = self.terms(root[None]), self.slopes(root)
        jacobian = self.jacobian(slopes)
        eigenvalues, vectors = np.linalg.eig(jacobian)
        # A map's eigenvalues multiply a deviation at each step, so it grows by their modulus, less one.
        step, eigenvalues = self.map_step or 1.0, eigenvalues.astype(complex)
        growth, along, turning = eigenvalues.real, np.ones(len(root)), eigenvalues.imag
        if self.map_step:
            eigenvalues = 1 + step * eigenvalues
            angle = np.angle(eigenvalues)
            growth, along, turning = np.abs(eigenvalues) - 1, np.exp(-1j * angle), angle / step
        order = np.lexsort((-turning, -growth))
        eigenvalues, growth, along, turning, vectors = (
            each[..., order] for each in (eigenvalues, growth, along, turning, vectors)
        )
        left = np.linalg.pinv(vectors)

        def shifts(changes: np.ndarray) -> np.ndarray:
            """Of the root, and of the eigenvalues' real and imaginary parts and their growth."""
            result = np.empty((len(changes), 4, len(root)))
            moves = -np.linalg.solve(jacobian, self.combine(changes, values)[..., 0].T).T
            for row, change, move in zip(result, changes, moves, strict=True):
                size = max(np.abs(move).max(), 1e-300) / (10 * STEP)
                bend = self.combine(
                    self.coef.value, self.slopes(root + move / size) - self.slopes(root - move / size)
                )
                shift = step * np.sum(
                    left.T * ((self.combine(change, slopes) + bend * size / 2) @ vectors), axis=0
                )
                row[:] = move * self.scale, shift.real, shift.imag, (shift * along).real
            return result

        state = self.centre[self.owners] + root * self.scale
        state[np.abs(state) < 1e-12 * self.scale] = 0
        value = np.array([state, eigenvalues.real, eigenvalues.imag, growth])
        lower, upper = Estimate(
            value, shifts(self.coef.influence), shifts(self.coef.alternatives), self.coef.dof
        ).interval(alpha)
        turning = np.abs(turning[turning != 0])
        return [
            *state,
            bool(np.all(growth < 0)),
            not self.is_weak and bool(np.all(upper[3] < 0) or np.any(lower[3] > 0)),
            2 * np.pi / turning[0] if len(turning) else np.nan,
            *lower[0],
            *upper[0],
            eigenvalues,
            lower[1] + 1j * lower[2],
            upper[1] + 1j * upper[2],
        ]

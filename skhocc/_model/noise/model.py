"""A fitted noise as a function of the state, and how well it accounts for other rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from skhocc._inference import Solution, ratio
from skhocc._model.drift import DriftModel
from skhocc._model.function import Exponential, Function
from skhocc._model.noise.coarseness import allowing_for_coarseness
from skhocc._model.noise.elements import Elements
from skhocc._model.noise.equation import NoiseEquation
from skhocc._model.noise.plan import NoisePlan, summing
from skhocc._model.noise.window import choose_window
from skhocc._model.recording import Recording
from skhocc._model.residuals import Residuals
from skhocc._model.step import Step
from skhocc._moments import Blocks, sweep
from skhocc._runs import Runs, Table
from skhocc._runs.checks import check_margins
from skhocc._runs.table import MOST_OUTPUT_BYTES, row_slices


def residuals_of(drift: DriftModel | None, runs: Runs) -> Residuals:
    """The y that the runs hold, or else the drift's own."""
    if runs.targets is not None:
        return Residuals(None, Step(), None, runs.dt, runs.targets.shape[1])
    assert drift is not None
    return replace(drift.residuals, dt=runs.dt)


@dataclass(frozen=True)
class NoiseModel:
    recording: Recording
    drift: DriftModel | None  # None where the residuals were given
    plan: NoisePlan
    solution: Solution
    strength: np.ndarray
    for_links: "NoiseModel | None" = None  # on the residuals of a drift without its chance links
    raised: np.ndarray | None = None  # the elements that would have been negative at some recorded states
    is_by_likelihood: bool = False

    @property
    def equation(self) -> NoiseEquation:
        return self.plan.equation

    @property
    def elements(self) -> Elements:
        return self.equation.elements

    @property
    def labels(self) -> list[str]:
        """One for each equation."""
        return self.elements.labels

    @cached_property
    def function(self) -> Function:
        """The elements as fitted, which need not make a covariance."""
        return (Exponential if self.plan.is_log else Function)(self.solution)

    def read(
        self, table: Table, targets: Table | None = None, time: Any = None, trajectory: Any = None
    ) -> Runs:
        """New rows, as the fit saw its own."""
        if targets is not None:
            return self.recording.read(table, targets, time, trajectory).complete()
        if self.drift is None:
            raise ValueError("This model was fitted to a given y, so it needs the residuals as y here too.")
        return self.drift.read(table, None, time, trajectory)

    def covariances(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Q at each row with any negative eigenvalue set to zero, and the rows that needed it."""
        size = len(self.elements.nodes)
        if (n_bytes := 8 * len(states) * size**2) > MOST_OUTPUT_BYTES:
            raise ValueError(
                f"Q for {size:,} nodes at {len(states):,} rows would take {n_bytes / 1e9:,.0f} GB of memory. "
                "Predict fewer rows at a time."
            )
        values = self.function(states)
        values[np.isnan(states).any(axis=1)] = np.nan
        if not self.elements.is_full:
            return self.elements.matrices(np.maximum(values, 0)), np.any(values < 0, axis=1)
        matrices, corrected = self.elements.matrices(values), np.zeros(len(states), bool)
        for rows in row_slices(values):
            corrected[rows] = _clip_eigenvalues(matrices[rows], self._scale)
        return matrices, corrected

    @cached_property
    def corrected_share(self) -> float:
        """How often Q is no covariance, on rows from all over the recording."""
        sample = self.recording.sample
        if not self.elements.is_full:
            return float(np.mean(np.any(self.function(sample) < 0, axis=1)))
        pieces = np.array_split(sample, min(len(sample), len(self.elements.nodes)))
        return float(np.mean(np.concatenate([self.covariances(piece)[1] for piece in pieces])))

    def standardised(self, runs: Runs) -> np.ndarray:
        """Each row's residuals over the spread that Q and any measurement noise give them; or else NaN."""
        rest, steps = (
            residuals_of(self.drift, runs).of_rows(runs),
            runs.dt if runs.steps is None else runs.steps[:, None],
        )
        with np.errstate(invalid="ignore", divide="ignore"):
            kicks, blur = (
                self.function(runs.values)[:, : rest.shape[1]] / steps,
                self.plan.measurement_noise / steps**2,
            )
            variances = 2 / 3 * kicks + 6 * blur / steps**2 if runs.positions else kicks + 2 * blur
            return np.where(variances > 0, rest / np.sqrt(variances), np.nan)

    def score(self, runs: Runs) -> float:
        """The squared error that a constant diagonal Q would have, less this model's, in units of that Q.

        The lag comes from the rows, so every candidate faces the same products of residuals. Q is taken
        at the earlier row, where it cannot share their noise.
        """
        size, solution = len(self.elements.nodes), self.solution
        check_margins(runs, 0, 1)
        window = choose_window(runs, residuals := residuals_of(self.drift, runs))
        residuals, carried, _ = allowing_for_coarseness(runs, residuals, window)
        terms = replace(solution.terms, design=self.function.design, inverse=None)
        equation = summing(runs, NoiseEquation(terms, residuals, self.elements, carried=carried), window)
        weight, level, gain = 0.0, np.zeros(size), np.zeros(len(self.elements))
        for _, piece in sweep(runs, equation, Blocks.covering(runs, 1)):
            sides = equation.sides(piece)
            products = sides.stacked[-len(self.elements) :]
            fitted = terms.design.combine(solution.coef.value, sides.correlators)
            fitted = np.exp(fitted) if self.plan.is_log else fitted
            weights = np.ones(products.shape[1:]) if sides.weights is None else sides.weights
            weight += weights.sum()
            level += np.tensordot(products[:size], weights, 2)
            gain += np.tensordot(fitted * (2 * products - fitted), weights, 2)
        rows, columns = self.elements.pairs
        scale = np.abs(level[rows] * level[columns]) / weight
        return float(np.sum(np.where(rows == columns, 1, 2) * ratio(gain, scale)) / size - 1)

    @cached_property
    def _scale(self) -> np.ndarray:
        """The size of each element. Eigenvalues are clipped on that scale, so that units do not matter."""
        rms = np.linalg.norm(self.solution.field.value[: len(self.elements.nodes)], axis=1)
        root = np.sqrt(np.where(rms > 0, rms, 1))
        return np.outer(root, root)


def _clip_eigenvalues(matrices: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Correct `matrices` in place, and mark those that needed it."""
    scaled = matrices / scale
    # Gershgorin's discs clear most rows at a fraction of the cost.
    margins = 2 * np.einsum("kii->ki", scaled) - np.abs(scaled).sum(axis=2)
    doubtful = np.flatnonzero(np.any(margins < 0, axis=1) & np.isfinite(margins).all(axis=1))
    wrong = doubtful[np.linalg.eigvalsh(scaled[doubtful])[:, 0] < 0]
    values, vectors = np.linalg.eigh(scaled[wrong])
    clipped = (vectors * np.maximum(values, 0)[:, None]) @ vectors.mT
    matrices[wrong] = (clipped + clipped.mT) / 2 * scale
    return np.isin(np.arange(len(matrices)), wrong)

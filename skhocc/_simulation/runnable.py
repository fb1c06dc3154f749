"""Fitted estimators, however they are wrapped, as fields of the state."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skhocc._model import DriftModel
from skhocc._model.function import Exponential
from skhocc._model.noise.model import NoiseModel
from skhocc._model.step import Step
from skhocc._runs.clock import units_agree
from skhocc._runs.delays import Delays
from skhocc._runs.inputs import tangents
from skhocc._runs.table import listing
from skhocc._simulation.field import Field
from skhocc._simulation.integrator import Divergence, Dynamics
from skhocc._terms import Factor, Foreign
from skhocc._terms.design import INTERCEPT
from skhocc._terms.program import Product
from skhocc._wrappers import unwrapped
from skhocc.basis import Basis
from skhocc.basis._foreign import Transform

RUNAWAY = 1e10  # times the size of the data
TURN = 0.03  # the most that the fastest mode may decay or turn in a substep
MOST_AUTO_SUBSTEPS = 1000
MOST_SUBSTEPS = 1_000_000


@dataclass(frozen=True)
class Runnable:
    """A fitted drift or noise, with the names and the clock of its data."""

    field: Field
    columns: list[str]
    labels: pd.Index | None  # the columns as a frame had them
    nodes: list[int]  # the columns that have equations; with inertia, the positions and then the velocities
    dt: float
    unit: str
    sample: np.ndarray | None  # rows of the data, which a Pipeline does not keep
    step: Step | None  # of the drift; None for a noise that was fitted to given residuals
    is_noise: bool
    delays: Delays  # of the further columns that the field reads
    is_log: bool  # the field is the logarithm of Q

    @property
    def node_names(self) -> list[str]:
        return [self.columns[node] for node in self.nodes]

    @cached_property
    def inputs(self) -> list[int]:
        return sorted(set(range(len(self.columns))) - set(self.nodes))

    def dynamics(self, noise: "Runnable | None", starts: np.ndarray) -> Dynamics:
        """`starts` holds whole rows, inputs and delayed columns included."""
        sizes = np.abs(self._probe(starts)).max(axis=0, initial=0)
        sizes = np.maximum(sizes, np.abs(starts).max(axis=0, initial=0))[self.nodes]
        limits = np.full(len(sizes), np.inf) if self.sample is None else RUNAWAY * sizes
        kicks = None if noise is None else noise.field
        return Dynamics(
            self.field,
            kicks,
            self.nodes,
            limits,
            self.step or Step(),
            self.delays,
            bool(noise and noise.is_log),
        )

    def driving(
        self, values: np.ndarray, rows: np.ndarray, last: np.ndarray | int, goes_on: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The inputs and the delayed columns at these `rows` of the `values`, as far as `last`.

        Also their slopes per row, which are NaN where no curve joins the samples.
        """
        columns = np.array([*self.inputs, *(each.column for each in self.delays)], np.intp)
        cells = np.minimum(rows[..., None] - self.delays.shifts(len(self.inputs)), last), columns
        slopes = np.full(values.shape, np.nan)
        slopes[:, self.inputs] = tangents(values[:, self.inputs].astype(float), 1.0 * goes_on)
        return values[cells].astype(float), slopes[cells]

    def substeps(self, given: Any, dt: float, starts: np.ndarray) -> int:
        """For "auto", enough to follow the fastest motion, and no longer than the data's step."""
        if self.delays and not np.isclose(dt, self.dt, rtol=1e-6, atol=0):
            raise ValueError(
                f"The model's delays count steps of {self.dt:.6g}, so dt must be that, or left out."
            )
        if self.step is not None and self.step.is_map:
            jumps = round(dt / self.dt)
            if not np.isclose(dt, jumps * self.dt, rtol=1e-6, atol=0) or given not in ("auto", jumps):
                raise ValueError(
                    f"The model is a map, with nothing between its steps of {self.dt:.6g}: dt must be a "
                    "multiple of that, and substeps left out. To read the data as a flow, fit with "
                    "dynamics='flow'."
                )
            given = jumps
        elif isinstance(given, str) and given == "auto":
            per_sample = np.clip(self.dt * self._fastest_rate(starts) / TURN, 1, MOST_AUTO_SUBSTEPS)
            given = int(np.ceil(min(per_sample * dt / self.dt, 1e18) * (1 - 1e-9)))
        if isinstance(given, bool) or not isinstance(given, Integral) or not 1 <= int(given) <= MOST_SUBSTEPS:
            raise ValueError(
                f"substeps must be 'auto' or a whole number from 1 to {MOST_SUBSTEPS:,}; a step of {dt:g} "
                f"got {given!r}."
            )
        return int(given)

    def _probe(self, starts: np.ndarray) -> np.ndarray:
        some = starts[:: len(starts) // 100 + 1]
        return some if self.sample is None else np.vstack([some, self.sample[::4]])

    def _fastest_rate(self, starts: np.ndarray) -> float:
        """The Jacobian's spectral radius at the faster of the probed states, by power iteration."""
        states = self._probe(starts)
        scale = np.abs(states).max(axis=0)[self.nodes]
        scale, drift = 1e-7 * np.where(scale > 0, scale, 1), self.field.or_nan(states)
        direction, growth = np.random.default_rng(0).standard_normal(drift.shape), []
        with np.errstate(all="ignore"):
            for _ in range(8):
                moved = states.copy()
                moved[:, self.nodes] += scale * direction / np.linalg.norm(direction, axis=1, keepdims=True)
                direction = np.nan_to_num((self.field.or_nan(moved) - drift) / scale)
                growth.append(np.linalg.norm(direction, axis=1))
            rates = np.nan_to_num(np.exp(np.mean(np.log(growth[2:]), axis=0)))
        return float(np.quantile(rates, 0.9))


def read_runnable(estimator: Any, name: str) -> Runnable:
    """From a fitted estimator, which may be frozen, a search's best, or the end of a Pipeline."""
    whole = first = last = unwrapped(estimator)
    steps = []
    if isinstance(whole, Pipeline):
        *steps, last = (unwrapped(step) for _, step in whole.steps if step not in (None, "passthrough"))
        first = steps[0] if steps else last
    if hasattr(last, "equations"):
        check_is_fitted(last)
    if not isinstance(model := getattr(last, "model_", None), DriftModel | NoiseModel):
        raise TypeError(f"{name} must be a fitted skhocc estimator; got {type(last).__name__}.")
    function, recording = model.function, model.recording
    products = [term.factors for term in function.design.terms.terms]
    labels = pd.Index(first.feature_names_in_) if hasattr(first, "feature_names_in_") else None
    columns, owners = recording.present, recording.owners
    if steps:
        if not function.design.terms.are_columns:
            raise ValueError(
                f"The last step of the {name} Pipeline models transformed states, such as phases. Pass that "
                "step, pipeline[-1], and give x0 in its coordinates."
            )
        columns = [f"x{each}" for each in range(first.n_features_in_)] if labels is None else list(labels)
        products, owners = _pipeline_terms(whole, steps, labels, recording.columns), None
    if owners is None:
        owners = _owners(recording.nodes, columns, name, is_bare=not steps)
    equations: list[dict[Product, float]] = [
        {
            () if index[place] == INTERCEPT else products[index[place]]: coef[place]
            for place in coef.nonzero()[0]
        }
        for index, coef in zip(function.design.index, function.solution.coef.value, strict=True)
    ]
    sample = None if steps else recording.sample
    is_noise, drift = (True, model.drift) if isinstance(model, NoiseModel) else (False, model)
    step, dt, unit = drift.step if drift else None, recording.dt, recording.unit
    if recording.positions and not is_noise:
        equations[:0] = ({(Factor("power", each),): 1.0} for each in owners)
    owners = (*recording.positions, *owners)
    return Runnable(
        Field(equations),
        columns,
        labels,
        list(owners),
        dt,
        unit,
        sample,
        step,
        is_noise,
        recording.delays,
        isinstance(function, Exponential),
    )


def check_pair(drift: Runnable, noise: Runnable | None) -> None:
    """Raise unless the two are a drift and a noise of the same system."""
    if drift.is_noise or (noise is not None and not noise.is_noise):
        raise TypeError("simulate takes a drift estimator first, and a NoiseStructureEstimator second.")
    if noise is None:
        return
    if (noise.columns, noise.nodes) != (drift.columns, drift.nodes):
        raise ValueError(
            f"The drift has the nodes {listing(drift.node_names)} among {listing(drift.columns)}, but the "
            f"noise has {listing(noise.node_names)} among {listing(noise.columns)}. Fit both to the same "
            "columns."
        )
    if drift.step and noise.step and drift.step.dynamics != noise.step.dynamics:
        raise ValueError(
            f"The drift is a {drift.step.dynamics}, but the noise is that of a {noise.step.dynamics}. "
            "Fit the noise with drift=FrozenEstimator(drift)."
        )
    if not units_agree(drift.unit, drift.dt, noise.unit, noise.dt):
        raise ValueError(
            f"The drift is per {drift.unit} (dt={drift.dt:.6g}), but the noise is per {noise.unit} "
            f"(dt={noise.dt:.6g}). Fit both with the same index or dt."
        )


def _pipeline_terms(
    whole: Pipeline, steps: list[Any], labels: pd.Index | None, names: Sequence[str]
) -> list[Product]:
    if len(steps) == 1 and isinstance(steps[0], Basis):
        return [term.factors for term in steps[0].terms_.terms]
    foreign = Foreign(Transform(whole[:-1], labels), tuple(names))
    return [(Factor("foreign", each, foreign=foreign),) for each in range(len(names))]


def _owners(nodes: list[str], columns: list[str], name: str, is_bare: bool) -> tuple[int, ...]:
    """The column that each column of y is the velocity of, where the fit did not need to know."""
    is_unnamed = nodes == [f"x{each}" for each in range(len(nodes))]
    if is_unnamed and len(nodes) == len(columns):
        return tuple(range(len(nodes)))
    if not is_unnamed and not is_bare and set(nodes) <= set(columns):
        return tuple(map(columns.index, nodes))
    if nodes == columns:
        return tuple(range(len(nodes)))
    raise ValueError(
        f"The {name} was fitted to a y whose columns, {listing(nodes)}, cannot be matched with those of the "
        "state. Pass the whole fitted Pipeline, name the columns of y like those of X, or use skhocc.nest."
    )


def diverged(model: Runnable, error: Divergence, where: str) -> ValueError:
    return ValueError(
        f"Node {model.node_names[error.node]!r} diverges, or leaves the domain of the terms, {where}. "
        "A fitted drift holds only where there was data: start nearer to it, or fit fewer terms "
        "(sparse=True). If the drift is stiff, raise substeps."
    )

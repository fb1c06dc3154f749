"""A fitted phase network: its links, and its functions of one or two phases."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from skhocc._inference.fit import ROUNDING
from skhocc._inference.links import incidence_of
from skhocc._model import DriftModel
from skhocc._model.function import Function
from skhocc._model.links import Links, strengths
from skhocc._model.phase import diagnostics
from skhocc._model.phase.layout import Layout
from skhocc._model.phase.products import DifferenceFunction
from skhocc._model.phase.unwrap import unwrapped_phases
from skhocc._runs import Runs, Table

GRID = np.linspace(0, math.tau, 60, endpoint=False)


@dataclass(frozen=True)
class PhaseModel(DriftModel):
    layout: Layout
    locked: np.ndarray  # symmetric
    p_value: np.ndarray  # [target, source]
    pairs_left_out: np.ndarray  # they need general functions, which the memory would not hold
    check_phases: bool

    @cached_property
    def function(self) -> Function:
        kind = Function if self.layout.pairwise.any() else DifferenceFunction
        return kind(self.solution)

    @cached_property
    def links(self) -> Links:
        names, full = self.recording.nodes, self.full
        nodes = self.recording.origins
        strength = strengths(self.solution, incidence_of(full.terms.design.terms, nodes), nodes)
        is_rounding = strength < ROUNDING * np.abs(full.coef.value[:, :1])  # in a perfect clock
        p_value = np.where(is_rounding & (strength > 0), 1, self.p_value)
        for target, entangled in enumerate(full.entangled):
            if entangled.any():
                p_value[target, [entangled[places].any() for places in self.layout.places(target)]] = np.nan
        return Links(names, names, strength, p_value, {})

    @property
    def concerns(self) -> list[str]:
        return diagnostics.concerns(self) + super().concerns

    def read(
        self, table: Table, targets: Table | None = None, time: Any = None, trajectory: Any = None
    ) -> Runs:
        # A short stretch of good phases need not go round the circle.
        runs = self.recording.read(table, None, time, trajectory)
        return super().prepare(unwrapped_phases(runs, self.check_phases, must_rotate=False))

    def prepare(self, runs: Runs) -> Runs:
        return super().prepare(unwrapped_phases(runs, check=False))

    def coupling_table(
        self, source: int, target: int, of_source: Any, of_target: Any, alpha: float
    ) -> pd.DataFrame:
        if of_source is None:
            of_source = GRID
            if of_target is None and self.layout.pairwise[target, source]:
                of_source, of_target = np.meshgrid(GRID, GRID, indexing="ij")
        phases = np.broadcast_arrays(of_source, 0.0 if of_target is None else of_target)
        of_source, of_target = (np.ravel(each).astype(float) for each in phases)
        angles = self.layout.harmonics(target, source) @ [of_source, -of_target]
        columns = {
            "source_phase": of_source,
            "target_phase": of_target,
            "difference": (of_source - of_target) % math.tau,
        }
        return pd.DataFrame(columns | self._band(source, target, angles, alpha))

    def own_table(self, node: int, phase: Any, alpha: float) -> pd.DataFrame:
        phase = GRID if phase is None else np.ravel(phase).astype(float)
        angles = np.outer(np.arange(1, self.layout.order + 1), phase)
        return pd.DataFrame({"phase": phase} | self._band(node, node, angles, alpha))

    def _band(self, source: int, target: int, angles: np.ndarray, alpha: float) -> dict[str, np.ndarray]:
        solution, places = self.solution, self.layout.places(target)[source]
        terms = np.stack([np.sin(angles), np.cos(angles)], axis=1).reshape(len(places), -1)
        if solution.entangled[target, places].any():
            terms = np.full(terms.shape, np.nan)
        function = solution.coef.map(lambda coef: coef[..., target, places] @ terms)
        lower, upper = function.interval(alpha)
        return {"estimate": function.value, "stderr": function.stderr, "lower": lower, "upper": upper}

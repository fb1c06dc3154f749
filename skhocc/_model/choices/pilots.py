"""The trial fits and residuals that a drift's choices share."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from skhocc._inference import Autocovariance, Pilot
from skhocc._inference.pilot import SMALL, pilot_blocks
from skhocc._model.choices.roughness import is_rough, rounding_memory
from skhocc._model.equation import DriftEquation
from skhocc._model.function import Function
from skhocc._model.residuals import Residuals
from skhocc._moments import Blocks
from skhocc._runs import Runs

LEAST_COVERAGE = 0.05  # below it, thinned rows have missed the few at which some term is not zero


@dataclass
class Pilots:
    """Pilots of any size, each made once. `equation` holds the terms, at lag 0 and by Euler's rule."""

    runs: Runs
    equation: DriftEquation
    support: np.ndarray
    owners: tuple[int, ...] | None  # each equation's column, where X holds the states
    blocks: Blocks | None = None  # to draw the rows from, instead of the usual ones
    least_lag: float = 0  # shorter ones are known to be biased
    _pilots: dict[tuple[int, int], Pilot] = field(default_factory=dict, init=False)
    _autocovariances: dict[tuple, Autocovariance] = field(default_factory=dict, init=False)

    @cached_property
    def is_rough(self) -> bool:
        return is_rough(self.runs, self.equation.nodes)

    @cached_property
    def rounding_memory(self) -> float:
        return rounding_memory(self.runs, self.equation.nodes)

    @cached_property
    def small(self) -> Pilot:
        pilot = self._sized(SMALL, False)
        if pilot.share < 1 and not self.equation.baseline:
            pilot.coverage = min(pilot.strength(self.equation), 1)
        return pilot if pilot.coverage > LEAST_COVERAGE or self.equation.baseline else self._of_all()

    def of(self, n_rows: int, is_tapered: bool = False) -> Pilot:
        pilot = self._sized(n_rows, is_tapered)
        if pilot.share < 1 and not self.equation.baseline:
            pilot.coverage = self.small.coverage
        return pilot

    def that_fits(self, equation: DriftEquation) -> Pilot:
        """The small one, unless too few of its rows have this equation's margins."""
        return self.small if self.small.strength(equation) else self._of_all()

    def residuals(self, pilot: Pilot, equation: DriftEquation) -> Residuals:
        return Residuals.of(Function(pilot.fit(equation).solution), equation, self.owners)

    def autocovariance(self, pilot: Pilot, equation: DriftEquation) -> Autocovariance:
        if (key := (pilot.share, equation)) not in self._autocovariances:
            found = self.residuals(pilot, equation).autocovariance(self.runs, 4 * equation.lag)
            # Most of the fit's error goes out with the levels, and so cannot excuse a correlation.
            share = pilot.coverage if equation.baseline.window else 1
            self._autocovariances[key] = replace(found, slack=share * found.slack)
        return self._autocovariances[key]

    def _sized(self, n_rows: int, is_tapered: bool) -> Pilot:
        return self._kept(Pilot.of(self.runs, self._whole(is_tapered), self.equation, self.support, n_rows))

    def _whole(self, is_tapered: bool = False) -> Blocks:
        if self.blocks and self.blocks.length >= self.equation.shortest_block:
            return self.blocks
        return pilot_blocks(self.runs, self.equation, is_tapered or self.is_rough)

    def _of_all(self) -> Pilot:
        return self._kept(Pilot(self.runs, self._whole(), self.support, 1.0))

    def _kept(self, pilot: Pilot) -> Pilot:
        pilot = self._pilots.setdefault((pilot.blocks.n_rows, pilot.blocks.taper), pilot)
        if self.equation.baseline:  # the correlators track only what it leaves of the terms
            pilot.coverage = min(pilot.strength(self.equation), 1) or 1.0
        return pilot

"""The sums of a phase equation and their solution: directly, or by iteration where that is faster."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skhocc._inference import Fit, fit_equation
from skhocc._model.equation import DriftEquation
from skhocc._model.phase.iteration import NotConvergedError, iterate, residual_sums
from skhocc._model.phase.layout import Layout
from skhocc._model.phase.products import ResidualEquation
from skhocc._moments import Blocks, Whitening, moment_residuals, whiten
from skhocc._runs import Runs
from skhocc._terms.design import MOST_MOMENT_BYTES

FEWEST_PRODUCTS = 2e9  # in a direct sum; below it, that takes under a second
MOST_DIRECT_BYTES = 6e8  # of one copy of the matrices; a direct fit holds several


@dataclass(frozen=True)
class Solved:
    equation: DriftEquation  # in the coordinates that it was summed in
    fit: Fit
    # `moment_residuals`, if the rows are at hand.
    summing: Callable[[DriftEquation, np.ndarray], np.ndarray] | None = None

    def sums(self, coef: np.ndarray) -> np.ndarray:
        """Each block's, of correlator times the residuals of any coefficients."""
        working = self.equation.terms.to_working(coef)
        if self.fit.moments is not None:
            return self.fit.moments.residuals(working)
        assert self.summing is not None
        return self.summing(self.equation, working)

    def change(self, **choices: Any) -> np.ndarray:
        """Of the coefficients under other choices, by one step of Newton's method."""
        assert self.summing is not None
        working = self.equation.terms.to_working(self.fit.solution.coef.value)
        return self.fit.system.solve(self.summing(replace(self.equation, **choices), working).sum(axis=0))[0]


def solve(runs: Runs, layout: Layout, equation: DriftEquation, blocks: Blocks) -> Solved:
    """Raises if the model is too large for either way."""
    design = equation.terms.design
    if not equation.baseline and is_worth_iterating(layout, runs.count(equation.before, equation.after)):
        with suppress(NotConvergedError):
            return _iterated(runs, replace(equation, terms=Whitening.unchanged(design, np.sqrt(0.5))), blocks)
    check_size(layout)
    if equation.terms.is_assumed:
        equation = replace(equation, terms=replace(whiten(design.corrected(None), runs, 0, 1), design=design))
    fit = fit_equation(runs, equation, blocks, design.support())
    return Solved(equation, fit, lambda each, working: moment_residuals(runs, each, blocks, working))


def fits_directly(layout: Layout) -> bool:
    return layout.matrix_bytes <= MOST_DIRECT_BYTES


def check_size(layout: Layout) -> None:
    if not fits_directly(layout):
        raise ValueError(
            f"The model is too large: {layout.n_nodes} oscillators with up to {layout.n_places:,} terms "
            f"each have {layout.matrix_bytes / 1e9:,.1f} GB of moments, and the limit is "
            f"{MOST_DIRECT_BYTES / 1e9:g} GB, or {MOST_MOMENT_BYTES / 1e9:g} GB for difference coupling on "
            "a long record, in memory, of oscillators that are not locked. Lower the order, or fit fewer "
            "columns."
        )


def is_worth_iterating(layout: Layout, n_rows: int) -> bool:
    is_large = n_rows * layout.matrix_bytes / 8 > FEWEST_PRODUCTS
    is_held = layout.matrix_bytes <= MOST_MOMENT_BYTES
    return is_large and is_held and not layout.pairwise.any() and n_rows > 4 * layout.n_places


def _iterated(runs: Runs, equation: DriftEquation, blocks: Blocks) -> Solved:
    found, design = iterate(runs, equation, blocks), equation.terms.design
    scale = np.ones(found.coef.shape)
    if design.variance is not None:
        # Correcting a harmonic for measurement noise only rescales it, by the value of its cosine at zero.
        cosines = design.split(design.program(np.zeros((len(scale), 1))))[1][:, 1::2, 0]
        scale[:, 1:] = np.repeat(cosines, 2, axis=1)
        found.matrices.corner[...] /= scale[..., None].astype(np.float32)
    fit = replace(found, coef=found.coef / scale).as_fit(equation)
    return Solved(
        equation, fit, lambda each, coef: residual_sums(runs, ResidualEquation.of(each, coef * scale), blocks)
    )

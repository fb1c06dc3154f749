"""A fit by correlations under constraints."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from skhocc._inference.constraints import Constraints, needed_under
from skhocc._inference.estimate import Estimate
from skhocc._inference.fit import Fit
from skhocc._inference.solution import Solution
from skhocc._inference.sparse import least_t_value

STRONG = 0.7
UNKNOWN = 1e5  # the error along a combination of redundant terms, relative to the others'


def constrained(fit: Fit, constraints: Constraints) -> Solution:
    """A bound that binds leaves the errors as they were, since the truth may lie inside it."""
    solution, support = fit.solution, fit.system.support
    value, influence, alternatives = (
        each.copy() for each in (solution.coef.value, solution.coef.influence, solution.coef.alternatives)
    )
    entangled, (equations, places) = solution.entangled.copy(), np.nonzero(support)
    for at, part in constraints.on(support).parts(equations):
        cells = equations[at], places[at]
        roots, unknowns = zip(*(covariance_roots(fit, each) for each in np.unique(cells[0])), strict=True)
        unknown = linalg.block_diag(*unknowns)
        root = np.vstack([linalg.block_diag(*roots), unknown])
        value[cells] = part.nearest(value[cells], root)
        if part.are_equalities.any():
            changes = part.along(np.vstack([influence[:, *cells], alternatives[:, *cells], unknown]), root)
            influence[:, *cells], alternatives[:, *cells], left = np.split(
                changes, np.cumsum([len(influence), len(alternatives)])
            )
            is_open = np.linalg.norm(left, axis=0) > 1e-3 * np.linalg.norm(unknown, axis=0)
            entangled[cells] &= is_open | solution.lacks_rows[cells[0]]
    redundant = solution.redundant & entangled & (value == 0)
    return replace(
        solution,
        coef=Estimate(value, influence, alternatives, solution.coef.dof),
        used=support & ~redundant,
        redundant=redundant,
        entangled=entangled,
        box=constraints.box.reshape(2, *value.shape),
    )


def selected_under(constraints: Constraints, selected: Fit, allowed: np.ndarray) -> Fit:
    """The fit on the terms that are needed under the constraints, from that on those needed without."""
    support = needed_under(
        constraints,
        selected.system.support,
        selected.solution.coef.value,
        allowed,
        lambda each: constrained(selected.restricted(each), constraints).coef,
        least_t_value(selected.solution),
    )
    return selected.restricted(support)


def covariance_roots(fit: Fit, equation: int) -> tuple[np.ndarray, np.ndarray]:
    """Of the covariance that white noise would give, and of that along any redundant combinations.

    The blocks' own covariance has too few degrees of freedom to steer by, so it only sets the size.
    """
    system, places = fit.system, np.flatnonzero(fit.system.support[equation])
    columns = system.terms.factor.of_equation(equation)[:, places]
    root = (
        system.correlator_root(equation, fit.strength[equation] > STRONG)
        @ system.subset(equation, places).to_coef.T
    )
    error = np.sqrt(fit.solution.field.variance[equation]) or 1e-100
    root *= error / (np.linalg.norm(root @ columns.T) or 1)
    relations = system.terms.relations(equation, places)
    unknown = (np.eye(len(places)) - relations).T[np.diag(relations) == 0]
    sizes = np.abs(unknown) @ np.linalg.norm(columns, axis=0)
    return root, UNKNOWN * error * unknown / np.where(sizes > 0, sizes, 1)[:, None]

"""Links that act within a sampling step: the partial correlations of the noise."""

from dataclasses import replace

import numpy as np

from skhocc._inference import Estimate
from skhocc._inference.links import incidence_of
from skhocc._model.drift import DriftModel
from skhocc._model.links import Links
from skhocc._model.noise.model import NoiseModel
from skhocc._model.noise.plan import NoisePlan

FINE = 1e-3  # the coarseness, (J dt)^2 / 12, below which the drift's errors add under 5% to Q's
SINGULAR = 1e-10  # the least eigenvalue of the noise's correlations


def drift_for_links(drift: DriftModel | None, plan: NoisePlan) -> DriftModel | None:
    """The drift without its links that are not significant; None where that would change nothing.

    A flow's residual is taken along the step, so each chance link mixes one node's noise into another's.
    """
    if drift is None or not plan.equation.elements.is_full or plan.coarseness < FINE:
        return None
    design, solution = drift.function.design, drift.solution
    if design.terms.is_opaque or solution.lacks_rows.any():
        return None
    is_idle = ~drift.links.significant(0.05)
    is_idle[np.arange(len(is_idle)), drift.recording.node_columns("edges()")] = False
    reads_idle = (incidence_of(design.terms, drift.recording.origins) @ is_idle.T).T
    used = solution.used & ~np.take_along_axis(reads_idle, design.index, axis=1)
    if np.array_equal(used, solution.used):
        return None
    coef = replace(solution.coef, value=drift.system.restricted(used).solve(drift.system.total.vector)[0])
    return replace(drift, solution=replace(solution, coef=coef, used=used))


def partial_correlations(model: NoiseModel) -> Links:
    """Of the mean Q, with errors by the delta method."""
    elements, design, nodes = model.elements, model.function.design, model.recording.nodes
    if not elements.is_full:
        raise ValueError("edges() reads the correlations between the nodes' noises: give structure='full'.")
    terms = design.program(model.recording.sample.T).mean(axis=1)
    mean = model.solution.coef.map(lambda coef: coef @ terms)
    intensity = elements.matrices(mean.value[None])[0]
    variances = np.abs(np.diag(intensity)) + np.finfo(float).tiny
    if np.linalg.eigvalsh(intensity / np.outer(variances**0.5, variances**0.5))[0] < SINGULAR:
        raise ValueError(
            "The fitted Q is not positive definite, so it has no partial correlations: the rows are too few "
            "for these nodes, or some node has no noise of its own. Fit fewer columns, or give lag=0."
        )
    precision = np.linalg.inv(intensity)
    scale = np.sqrt(np.outer(np.diag(precision), np.diag(precision)))
    value = -precision / scale

    def changes(of_elements: np.ndarray) -> np.ndarray:
        change = precision @ elements.matrices(of_elements) @ precision / scale
        own = np.einsum("kii->ki", change)
        return change + value * (own[:, :, None] + own[:, None]) / 2

    # Fisher's transform, on which the error does not shrink as the estimate grows.
    bounded = np.clip(value, -1 + 1e-12, 1 - 1e-12)
    p_value = Estimate(
        np.arctanh(bounded) * (1 - bounded**2), changes(mean.influence), changes(mean.alternatives), mean.dof
    ).p_value()
    p_value, value = (np.triu(each, 1) + np.triu(each, 1).T for each in (p_value, value))
    np.fill_diagonal(p_value, np.nan)
    return Links(nodes, nodes, np.abs(value), p_value, {"sign": np.sign(value).astype(int)})

"""Who acts on whom: how strongly, how surely, with which sign, and how late."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from skhocc._edges import discoveries, edge_table
from skhocc._inference import Solution, ratio
from skhocc._inference.links import by_source, incidence_of, link_p_values, simes
from skhocc._runs import column_positions

if TYPE_CHECKING:
    from skhocc._model.drift import DriftModel
    from skhocc._model.recording import Recording

ONE_SIDED = 0.8  # a link's mean slope over its mean absolute slope, from which it has a sign
PROBE_ROWS = 256
NUDGE = 1e-3  # of a column's spread


@dataclass(frozen=True)
class Links:
    """Matrices `[target, source]`."""

    sources: list[str]
    targets: list[str]
    strength: np.ndarray  # the standard deviation of the source's terms in the target's drift
    p_value: np.ndarray  # NaN for a node on itself, and where the link cannot be identified
    more: dict[str, np.ndarray]  # further columns of the table

    def significant(self, alpha: float) -> np.ndarray:
        return discoveries(self.p_value, alpha) & (self.strength > 0)

    def table(self, alpha: float) -> pd.DataFrame:
        columns = {"strength": self.strength, "p_value": self.p_value, "significant": self.significant(alpha)}
        return edge_table(self.sources, self.targets, **columns, **self.more)


def find_links(model: "DriftModel", groups: Mapping[Any, Any] | None = None) -> Links:
    """Between the measured columns, or `groups` of them. A column's past and velocity count as itself."""
    recording, solution = model.recording, model.solution
    names, group_of = _grouped(recording, groups)
    sources, owners = group_of[recording.origins], group_of[recording.node_columns("edges()")]
    incidence = incidence_of(solution.terms.design.terms, sources)
    strength, sign = strengths(solution, incidence, owners), _signs(model, incidence, sources)
    p_value, delay = (
        link_p_values(solution, incidence, owners, model.plan.screened),
        np.zeros(strength.shape, int),
    )
    if recording.delays:
        rows = recording.delays.shifts(len(group_of))
        by_column = incidence_of(solution.terms.design.terms, np.arange(len(rows)))
        parts = strengths(solution, by_column, np.array(recording.owners))
        for source in range(len(names)):
            delay[:, source] = rows[sources == source][np.argmax(parts[:, sources == source], axis=1)]
    if groups is None:
        return Links(names, recording.nodes, strength, p_value, {"sign": sign, "delay": delay})
    targets = np.unique(owners)
    joined = [_joined(*(each[owners == at] for each in (strength, p_value, sign, delay))) for at in targets]
    strength, p_value, sign, delay = map(np.array, zip(*joined, strict=True))
    return Links(names, [names[each] for each in targets], strength, p_value, {"sign": sign, "delay": delay})


def strengths(solution: Solution, incidence: sparse.csr_array, owners: np.ndarray) -> np.ndarray:
    """`[equation, source]`: the standard deviation of the terms that read a source; 0 for the owner."""
    design, factor = solution.terms.design, solution.terms.factor
    result = np.zeros((len(design.index), incidence.shape[1]))
    for equation, used in enumerate(solution.used):
        kept = np.flatnonzero(used)
        for sources, members, _ in by_source(incidence[design.index[equation, kept]], 0, owners[equation]):
            places, coef = kept[members], solution.coef.value[equation, kept[members]]
            matrix = factor.shared if places.max() < len(factor.shared) else factor.of_equation(equation)
            rows = matrix[int(design.intercept) :]  # the first holds each term's mean
            if places.shape[1] == 1:
                spreads = np.abs(coef[:, 0]) * np.sqrt(np.einsum("rp,rp->p", rows, rows))[places[:, 0]]
            else:
                spreads = np.linalg.norm(np.einsum("rsk,sk->rs", rows[:, places], coef), axis=0)
            result[equation, sources] = spreads
    return result


def _grouped(recording: "Recording", groups: Mapping[Any, Any] | None) -> tuple[list[str], np.ndarray]:
    """The groups' names, and each measured column's number among them. The others stand alone."""
    measured = recording.present[: len(recording.present) - len(recording.positions)]
    if groups is not None and not isinstance(groups, Mapping):
        raise TypeError(f"groups must be a dict from a name to a list of columns; got {groups!r}.")
    names, numbers = list[str](), np.full(len(measured), -1)
    for name, columns in (groups or {}).items():
        positions = column_positions(columns, measured, "groups")
        if not positions or np.any(numbers[positions] >= 0):
            raise ValueError(f"The group {name!r} is empty, or holds a column of another group.")
        numbers[positions] = len(names)
        names.append(name)
    for column in np.flatnonzero(numbers < 0).tolist():
        if groups and measured[column] in groups:
            raise ValueError(f"The group {measured[column]!r} has the name of a column that is in no group.")
        numbers[column] = len(names)
        names.append(measured[column])
    return names, np.append(numbers, numbers[list(recording.positions)])


def _joined(strength: np.ndarray, p_value: np.ndarray, sign: np.ndarray, delay: np.ndarray) -> tuple:
    """The links into several equations as one: it has the sign of all that show, and the clearest's delay."""
    is_tested, p_value = ~np.isnan(p_value), np.nan_to_num(p_value, nan=1)
    weights = np.maximum(ratio(is_tested, is_tested.sum(axis=0)), np.finfo(float).eps)
    joint = np.where(is_tested.any(axis=0), simes(p_value.T, weights.T), np.nan)
    clearest = np.argmin(p_value, axis=0), np.arange(len(joint))
    agree = np.all((sign == sign[clearest]) | (p_value > 0.05 * weights) | (strength == 0), axis=0)
    return np.linalg.norm(strength, axis=0), joint, sign[clearest] * agree, delay[clearest]


def _signs(model: "DriftModel", incidence: sparse.csr_array, sources: np.ndarray) -> np.ndarray:
    """Of each equation's slope along each source, where it has mostly one sign on the recorded states."""
    function, coef = model.function, model.solution.coef.value
    design, signs = function.design, np.zeros((len(coef), incidence.shape[1]), int)
    is_bent = np.append(~design.terms.are_bare, [False, False])
    is_curved = np.bincount(sources) > 1
    for equation, owner in enumerate(sources[model.recording.node_columns("edges()")]):
        places = np.flatnonzero(coef[equation])
        cells = incidence[design.index[equation, places]].tocoo()
        signs[equation, cells.col] = np.sign(coef[equation, places[cells.row]])
        is_curved[cells.col[is_bent[design.index[equation, places[cells.row]]] & (cells.col != owner)]] = True
    sample = model.recording.sample
    states = sample[:: len(sample) // PROBE_ROWS + 1].T
    here = function.values(states) if is_curved.any() else np.empty(0)
    for source in np.flatnonzero(is_curved).tolist():
        # Towards the centre, so that no state leaves the domain of a term.
        towards = np.where(
            states[np.argmax(sources == source)] > sample[:, sources == source][:, 0].mean(), -1, 1
        )
        nudges = np.outer(NUDGE * sample.std(axis=0) * (sources == source), towards)
        slopes = (function.values_or(here, states + nudges) - here) * towards
        balance = ratio(slopes.sum(axis=1), np.abs(slopes).sum(axis=1))
        signs[:, source] = np.sign(balance) * (np.abs(balance) > ONE_SIDED)
    return signs

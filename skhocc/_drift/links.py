"""Who acts on whom: a joint test of all the terms through which a source enters a target's equation."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from skhocc._drift.model import DriftModel
from skhocc._edges import discoveries, edge_table
from skhocc._solution import Solution
from skhocc._terms import Design


@dataclass(frozen=True)
class Links:
    """Matrices `[target, source]`, where the sources are all columns."""

    sources: list[str]
    targets: list[str]
    strength: np.ndarray  # the standard deviation of the source's terms in the target's drift
    p_value: np.ndarray  # NaN for a node on itself, and where the link cannot be identified

    def significant(self, alpha: float) -> np.ndarray:
        return discoveries(self.p_value, alpha) & (self.strength > 0)

    def table(self, alpha: float) -> pd.DataFrame:
        return edge_table(
            self.sources,
            self.targets,
            strength=self.strength,
            p_value=self.p_value,
            significant=self.significant(alpha),
        )


def find_links(model: DriftModel) -> Links:
    owners, full = model.owners("edges()"), model.fit.full
    strength = np.zeros((len(owners), len(model.recording.columns)))
    p_value = np.full(strength.shape, np.nan)
    for target, sources, places in link_places(full.terms.design, full.used | full.redundant, owners):
        coef = full.coef.at(target, places)
        p_value[target, sources] = np.where(
            full.entangled[target, places].any(axis=1), np.nan, coef.joint_p_value()
        )
        strength[target, sources] = _spread(model.fit.solution, target, places)
    return Links(model.recording.columns, model.recording.nodes, strength, p_value)


def link_places(
    design: Design, used: np.ndarray, owners: list[int]
) -> Iterator[tuple[int, list[int], np.ndarray]]:
    """A target, sources that enter it through equally many terms, and those places, a row for each source."""
    reads = design.terms.reads
    if reads is None:
        raise ValueError(
            "edges() needs to know which nodes each term depends on, and a transformer from outside skhocc "
            "does not tell. Use the bases in skhocc.basis; FunctionBasis takes your own functions."
        )
    for target, owner in enumerate(owners):
        by_source: dict[int, list[int]] = {}
        places = np.flatnonzero(used[target] & (design.index[target] >= 0))
        for place, term in zip(places.tolist(), design.index[target, places].tolist(), strict=True):
            for source in reads[term]:
                by_source.setdefault(source, []).append(place)
        by_source.pop(owner, None)
        for size in {len(each) for each in by_source.values()}:
            sources = [source for source, each in by_source.items() if len(each) == size]
            yield target, sources, np.array([by_source[source] for source in sources])


def _spread(solution: Solution, target: int, places: np.ndarray) -> np.ndarray:
    # The factor's first row holds each term's mean, if there is an intercept.
    factor = solution.terms.factor
    matrix = factor.shared if places.max() < len(factor.shared) else factor.of_equation(target)
    parts = np.einsum(
        "rsk,sk->rs",
        matrix[int(solution.terms.design.intercept) :, places],
        solution.coef.value[target, places],
    )
    return np.linalg.norm(parts, axis=0)

"""Who acts on whom: a joint test of all the terms through which a source enters a target's equation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from skhocc._edges import discoveries, edge_table
from skhocc._inference import Solution
from skhocc._model.recording import Recording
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


def find_links(recording: Recording, solution: Solution, full: Solution) -> Links:
    owners = recording.node_columns("edges()")
    strength = np.zeros((len(owners), len(recording.columns)))
    p_value = np.full(strength.shape, np.nan)
    for target, sources, places in link_places(full.terms.design, full.used | full.redundant, owners):
        coef = full.coef.at(target, places)
        p_value[target, sources] = np.where(
            full.entangled[target, places].any(axis=1), np.nan, coef.joint_p_value()
        )
        strength[target, sources] = _spread(solution, target, places)
    return Links(recording.columns, recording.nodes, strength, p_value)


def link_places(
    design: Design, used: np.ndarray, owners: Sequence[int]
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """A target, sources that enter it through equally many terms, and those places, a row for each source."""
    reads = design.terms.reads
    if reads is None:
        raise ValueError(
            "edges() needs to know which nodes each term depends on, and a transformer from outside skhocc "
            "does not tell. Use the bases in skhocc.basis; FunctionBasis takes your own functions."
        )
    # Two last, empty rows serve the intercept and any padding.
    columns, ends = [column for each in reads for column in each], np.cumsum([0, *map(len, reads), 0, 0])
    incidence = sparse.csr_array(
        (np.ones(len(columns), bool), columns, ends), (len(reads) + 2, len(design.terms.columns))
    )
    for target, owner in enumerate(owners):
        places = np.flatnonzero(used[target])
        by_source = incidence[design.index[target, places]].tocsc()
        sizes = np.diff(by_source.indptr)
        sizes[owner] = 0
        for size in np.unique(sizes[sizes > 0]):
            sources = np.flatnonzero(sizes == size)
            yield (
                target,
                sources,
                places[by_source.indices[by_source.indptr[sources, None] + np.arange(size)]],
            )


def _spread(solution: Solution, target: int, places: np.ndarray) -> np.ndarray:
    # The factor's first row holds each term's mean, if there is an intercept.
    factor = solution.terms.factor
    matrix = factor.shared if places.max() < len(factor.shared) else factor.of_equation(target)
    rows, coef = matrix[int(solution.terms.design.intercept) :], solution.coef.value[target, places]
    if places.shape[1] == 1:
        return np.abs(coef[:, 0]) * np.sqrt(np.einsum("rp,rp->p", rows, rows))[places[:, 0]]
    return np.linalg.norm(np.einsum("rsk,sk->rs", rows[:, places], coef), axis=0)

"""The earlier values that a fit's residuals follow: proposed by least squares, on some of the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from skhocc._inference import ratio
from skhocc._inference.pilot import SMALL, sample
from skhocc._inference.select import STRICT, combined
from skhocc._inference.subsets import EXACT
from skhocc._model.residuals import Residuals
from skhocc._moments import Blocks
from skhocc._runs import Runs

FARTHEST, NEAR = 512, 32  # rows, for one column and for all at once
MOST_CELLS = 1 << 22  # of the candidates that are held at once
MOST_PRODUCTS = 4e9  # in one scan of all columns
SPANNED = 1e-9  # of a candidate's square, that the terms leave of it
SLIGHT = 0.02  # of the drift

Candidates = Callable[[np.ndarray], np.ndarray]  # from delays to `(n_members, n_delays, n_rows)`


class Proposal(NamedTuple):
    """Measurement noise cancels against anything slow, so under it a real delay need not be clear."""

    is_clear: bool  # beyond chance, if the residuals were white
    gain: float  # in deviance; 0 if it is slight
    delay: int


@dataclass
class Scan:
    """Residuals on some `rows`, `(n_rows, n_nodes)`, and an orthonormal basis of the terms there."""

    runs: Runs
    rows: np.ndarray
    rest: np.ndarray
    basis: np.ndarray
    least: np.ndarray  # the mean square that a candidate must explain of each node's

    @classmethod
    def of(cls, runs: Runs, rows: np.ndarray, residuals: Residuals, lag: int) -> "Scan":
        assert residuals.drift is not None
        design, size = residuals.drift.design, residuals.drift.solution.field.size
        rest = residuals.weighted(runs.window(rows, 1, 0, 1))[..., 0].T
        # The terms that all equations share stand for the others, unless those are few.
        terms = design.program(runs.values[rows - lag].T.astype(float))
        terms = terms if len(terms) < len(rows) / 4 else terms[: min(design.n_shared, len(rows) // 2)]
        is_exact = np.mean(rest**2, axis=0) < EXACT**2 * size
        scan = cls(runs, rows, rest * ~is_exact, np.empty((len(rows), 0)), SLIGHT**2 * size)
        scan.add(np.vstack([np.ones(len(rows)), terms]).T)
        return scan

    def add(self, values: np.ndarray) -> None:
        """Take these columns out of the residuals."""
        values = ratio(values, np.linalg.norm(values, axis=0))
        values -= self.basis @ (self.basis.T @ values)
        squares, vectors = np.linalg.eigh(values.T @ values)
        new = values @ (vectors[:, squares > SPANNED**1.5] / np.sqrt(squares[squares > SPANNED**1.5]))
        self.basis, self.rest = np.hstack([self.basis, new]), self.rest - new @ (new.T @ self.rest)

    def affordable(self, reach: int, n_members: int, n_scans: int = 1) -> np.ndarray:
        """The delays up to `reach` that can be tried."""
        cost = n_scans * len(self.rows) * n_members * (n_members + self.rest.shape[1] + self.basis.shape[1])
        return 1 + np.arange(min(reach, max(int(MOST_PRODUCTS / cost), 2)))

    def whitened(self) -> "Scan":
        """With uncorrelated residuals, so that noise which the nodes share counts once."""
        norms = np.linalg.norm(self.rest, axis=0)
        if len(self.rows) < 4 * len(norms):
            return self
        squares, vectors = np.linalg.eigh((unit := ratio(self.rest, norms)).T @ unit)
        return replace(
            self, rest=unit @ (vectors / np.sqrt(np.maximum(squares, SPANNED))) @ vectors.T * norms
        )

    def earlier(self, columns: Sequence[int], delays: np.ndarray, is_mean: bool = False) -> np.ndarray:
        """`(n_columns, n_delays, n_rows)`; if `is_mean`, halfway through the step from that row."""
        # The rows lie in a few stretches. Those are copied once, and a delay is a shift within the copy.
        farthest = int(delays.max())
        places = farthest + np.append(0, np.cumsum(np.minimum(np.diff(self.rows), farthest + 2)))
        positions = np.arange(places[-1] + 2)
        later = np.minimum(np.searchsorted(places + 1, positions), len(places) - 1)
        copy = self.runs.values[(self.rows - places)[later] + positions].T[list(columns)].astype(float)
        copy = (copy[:, :-1] + copy[:, 1:]) / 2 if is_mean else copy
        return np.take(copy, places - delays[:, None], axis=1)

    def best(self, candidates: Candidates, delays: np.ndarray, n_scans: int = 1) -> Proposal:
        """The delay at which the candidates explain most; of those beyond chance, if there are any."""
        n_parts = -(-len(delays) * candidates(delays[:1]).size // MOST_CELLS)
        parts, squares = (
            np.array_split(delays, min(n_parts, len(delays))),
            np.vecdot(self.rest.T, self.rest.T),
        )
        shares = np.concatenate([self._explained(candidates(each).swapaxes(0, 1)) for each in parts])
        shares = ratio(shares, squares)  # [delay, member, node]
        totals, size = np.minimum(shares.sum(axis=1), 1 - 1e-12), shares.shape[1]
        dof = max(len(self.rows) - self.basis.shape[1] - size, 1)
        gains = -dof * np.log1p(-totals).sum(axis=1)
        gains *= np.any(totals * squares > self.least * len(self.rows), axis=1)
        for at in np.argsort(-gains)[: min(np.count_nonzero(gains), NEAR)].tolist():
            together = combined(special.fdtrc(size, dof, dof / size * totals[at] / (1 - totals[at])))
            if (
                min(together, special.chdtrc(1, dof * shares[at].max()) * shares[at].size)
                * len(delays)
                * n_scans
                < STRICT
            ):
                return Proposal(True, float(gains[at]), int(delays[at]))
        return Proposal(False, float(gains.max()), int(delays[np.argmax(gains)]))

    def _explained(self, values: np.ndarray) -> np.ndarray:
        """The sum of squares that each member explains, beyond the terms and the members before it."""
        values = values - values.mean(axis=2, keepdims=True)
        overlap, gram = values @ self.basis, values @ values.mT
        ridge = (SPANNED * np.einsum("dmm->dm", gram) + 1e-300)[..., None] * np.eye(values.shape[1])
        factor = np.linalg.cholesky(gram - overlap @ overlap.mT + ridge)
        return np.linalg.solve(factor, values @ self.rest) ** 2


def rows_with_a_past(runs: Runs, farthest: int, n_terms: int) -> tuple[np.ndarray, int]:
    """Stretches from all over the recording, and how far back each of their rows can look."""
    lengths = (runs.reach.stops - runs.reach.starts).astype(float)
    reach = int(min(farthest, lengths @ lengths / lengths.sum() / 4, lengths.sum() / 8))
    blocks = sample(runs, Blocks.covering(runs, 32), max(SMALL, 4 * n_terms))
    rows = (blocks.starts[:, None] + np.arange(blocks.length)).ravel()
    return rows[runs.has_margins(rows, 0, 1) & runs.reach.has_margins(rows, reach + 1, 0)], reach


def shared_delays(scan: Scan, reach: int, order: int) -> list[int]:
    """Those at which the columns, all together, explain a map's residuals."""
    columns, scan, found = range(len(scan.runs.table.names)), scan.whitened(), list[int]()
    centres = scan.earlier(columns, np.array([0])).mean(axis=2, keepdims=True)

    def powers(delays: np.ndarray) -> np.ndarray:
        values = scan.earlier(columns, delays) - centres
        return np.concatenate([values**power for power in range(1, order + 1)])

    delays = scan.affordable(reach, size := order * len(columns))
    while len(delays) and scan.basis.shape[1] + size < 0.8 * len(scan.rows):
        is_clear, _, delay = scan.best(powers, delays)
        if not is_clear:
            break
        found.append(delay)
        scan.add(powers(np.array([delay]))[:, 0].T)
        delays = delays[delays != delay]
    return sorted(found)

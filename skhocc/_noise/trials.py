"""Fits of Q at several lags on the pilot rows."""

from dataclasses import dataclass, field, replace

import numpy as np

from skhocc._moments import Blocks
from skhocc._noise.equation import NoiseEquation
from skhocc._runs import Runs
from skhocc._solution import Solution, fit_equation
from skhocc._solution.ladder import squared_bias
from skhocc._solution.solution import ratio

RESHAPED = 0.1  # the change in Q, other than of its level, that counts

Span = tuple[int, int]  # a lag and a taper


@dataclass
class Trials:
    """Each span is fitted once, on the same `blocks`."""

    runs: Runs
    equation: NoiseEquation
    support: np.ndarray
    blocks: Blocks
    _solutions: dict[Span, Solution] = field(default_factory=dict, init=False)

    def solution(self, span: Span) -> Solution:
        if span not in self._solutions:
            equation = replace(self.equation, lag=span[0], taper=span[1])
            self._solutions[span] = fit_equation(self.runs, equation, self.blocks, self.support).solution
        return self._solutions[span]

    def error(self, span: Span) -> np.ndarray:
        """The relative sampling error that each node's Q will have on all rows."""
        solution = self.solution(span)
        error, size = np.linalg.norm([solution.field.sampling_error, solution.field.value], axis=2)
        share = solution.counts.sum() / self.runs.count(span[0], sum(span))
        return ratio(error, size)[: self.equation.residuals.n_nodes] * np.sqrt(share)

    def keeps_shape(self, short: Span, long: Span) -> bool:
        """Whether each node's Q at the long span is a multiple of that at the short one."""
        n_nodes = self.equation.residuals.n_nodes
        near, far = (
            self.solution(span).field.map(lambda each: each[..., :n_nodes, :]) for span in (short, long)
        )
        level = ratio(np.vecdot(near.value, far.value), np.vecdot(near.value, near.value))[:, None]
        change = far - near.map(lambda each: level * each)
        is_large = squared_bias(change) > RESHAPED**2 * np.vecdot(far.value, far.value)
        return not np.any(is_large & (change.norm_p_value() * n_nodes < 0.01))

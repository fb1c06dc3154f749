"""The autocovariance of residuals, which tells what kind of noise there is, and the one test for it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skhocc._inference.estimate import Estimate, ratio
from skhocc._inference.fit import ROUNDING
from skhocc._inference.pilot import LARGE, sample
from skhocc._inference.select import NEGLIGIBLE, STRICT, combined
from skhocc._moments import Blocks
from skhocc._moments.autocovariance import Series, band_ends, sum_lagged_products
from skhocc._runs import Runs

MOST_CELLS = 1 << 20


@dataclass(frozen=True)
class Autocovariance:
    """Band `j` sums the autocovariances at distances above `ends[j - 1]` and up to `ends[j]`."""

    ends: np.ndarray
    bands: Estimate  # (n_bands, n_series); the first is the mean square
    counts: np.ndarray  # the rows in each band
    slack: np.ndarray  # the covariance, at every distance, that the fit's own error can cause

    @classmethod
    def of(
        cls, runs: Runs, residuals: Series, distance: int, fitted: Estimate | None, n_rows: int | None = None
    ) -> "Autocovariance":
        """Out to `distance` or a little more, for the residuals of a `fitted` function, if that is known.

        Weak memory matters the more, the longer the recording, so the default `n_rows` grows with it.
        """
        whole, ends = Blocks.covering(runs), band_ends(max(distance, 8))
        blocks = sample(
            runs, whole, n_rows or max(min(LARGE // 2, MOST_CELLS // len(residuals)), whole.n_rows // 8)
        )
        products, counts = sum_lagged_products(runs, residuals, blocks, ends)
        slack = np.zeros(len(residuals))
        if fitted is not None:
            products[:, 1:] *= products[:, 0].sum(axis=0) > ROUNDING**2 * fitted.size * counts[:, 0].sum()
            slack = 2 * fitted.variance + NEGLIGIBLE**2 * fitted.size
        return cls(ends, Estimate.of_sums(products, counts[..., None]), counts.sum(axis=0), slack)

    @property
    def mean_square(self) -> np.ndarray:
        return self.bands.value[0]

    @property
    def widths(self) -> np.ndarray:
        return np.diff(self.ends, prepend=-1)

    @property
    def correlation(self) -> np.ndarray:
        """Each band's mean autocorrelation."""
        return ratio(self.bands.value / self.widths[:, None], self.mean_square)

    @cached_property
    def excess(self) -> Estimate:
        """The bands, less what the fit's own error can account for."""
        allowed = np.outer(self.widths * (self.ends > 0), self.slack)
        return replace(self.bands, value=self.bands.value - np.clip(self.bands.value, -allowed, allowed))

    def p_value(self, beyond: int = 0) -> float:
        """That the autocovariances from past the distance `beyond` to the end of any band sum to zero."""
        bands = self.ends - self.widths >= beyond
        sums = self.excess.map(lambda each: np.cumsum(each[..., bands, :], axis=-2))
        return min(map(combined, sums.p_value()), default=1.0)

    def is_correlated(self, beyond: int = 0) -> bool:
        return self.p_value(beyond) < STRICT

"""What is decided about a drift before its rows are summed, and the evidence for it."""

from dataclasses import dataclass, field

import numpy as np

from skhocc._inference import Autocovariance
from skhocc._model.equation import DriftEquation


@dataclass(frozen=True)
class Given:
    """The choices that the user has made; None leaves one to the data."""

    dynamics: str | None = None
    rule: str | None = None
    lag: int | None = None
    held: tuple[int, ...] | None = None
    measurement_noise: np.ndarray | None = None
    smoothing: int | None = None


@dataclass(frozen=True)
class Candidate:
    """The pilot fit at one lag."""

    lag: int
    coef: np.ndarray
    stderr: np.ndarray
    strength: float
    change: float = 0.0  # of the fitted drift from that at the chosen lag, relative to its size
    change_error: float = 0.0


@dataclass(frozen=True)
class LagPath:
    """The lags that were tried, and what the residuals at the chosen one look like."""

    lag: int
    candidates: list[Candidate]
    autocovariance: Autocovariance
    # For each lag that the data cannot rule out, how its coefficients differ.
    alternatives: dict[int, np.ndarray] = field(default_factory=dict)
    remainder: list[np.ndarray] = field(default_factory=list)  # the change that longer lags would still bring
    is_cut_short: bool = False  # every longer lag has weak correlators, or too few rows


@dataclass(frozen=True)
class Plan:
    equation: DriftEquation
    support: np.ndarray
    path: LagPath
    evident_noise: np.ndarray  # each node's measurement variance, as the residuals show it
    measurement_noise: np.ndarray  # and as the fit allows for it
    rule_error: float = np.nan  # of the trapezoid rule, relative to the drift; NaN where it was not measured
    rule_alternatives: list[np.ndarray] = field(default_factory=list)

    @property
    def is_tapered(self) -> bool:
        """Whether measurement noise cancels across the edges of blocks."""
        return self.equation.lag > 0 and bool(self.evident_noise.any() or self.measurement_noise.any())

    @property
    def is_correlated(self) -> bool:
        """Whether the residuals are correlated beyond the lag."""
        return self.path.autocovariance.is_correlated(self.equation.lag)

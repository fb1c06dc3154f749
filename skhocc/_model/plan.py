"""What is decided about a drift before its rows are summed, and the evidence for it."""

from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np

from skhocc._inference import Autocovariance
from skhocc._inference.constraints import Constraints
from skhocc._model.cycles import with_cycles
from skhocc._model.equation import Baseline, DriftEquation
from skhocc._model.residuals import Residuals
from skhocc._runs import Runs
from skhocc._runs.clock import in_unit


@dataclass(frozen=True)
class Given:
    """The choices that the user has made; None leaves one to the data."""

    dynamics: str | None = None
    rule: str | None = None
    lag: int | None = None
    held: tuple[int, ...] | None = None
    measurement_noise: np.ndarray | None = None
    smoothing: int | None = None
    baseline: Baseline | str = "auto"  # or "cycles", to look for those alone
    is_weighted: bool | None = None

    def __post_init__(self) -> None:
        if self.is_weighted and isinstance(self.baseline, Baseline) and self.baseline:
            raise ValueError("weights='noise' does not go with a baseline. Leave one of them at 'auto'.")


def given_baseline(setting: Any, runs: Runs) -> Baseline | str:
    if isinstance(setting, str) and setting in ("auto", "cycles"):
        return setting
    parts = {} if setting is None else setting
    if isinstance(parts, dict) and {*parts} <= {"window", "periods", "stationary"}:
        window, is_stationary = parts.get("window") or 0, bool(parts.get("stationary"))
        periods = [in_unit(each, runs.unit, "A period") for each in np.atleast_1d(parts.get("periods", ()))]
        is_window = isinstance(window, Integral) and (int(window) > 2 or not (window or is_stationary))
        if is_window and all(isinstance(each, Real) and float(each) >= 2 * runs.dt for each in periods):
            return Baseline(int(window), tuple(map(float, periods)), is_stationary)
    raise ValueError(
        "baseline must be 'auto', 'cycles', None, or a dict with a 'window' of three or more rows, or "
        f"'periods' of two or more steps of {runs.dt:.6g} ({runs.unit}); got {setting!r}."
    )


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
    longest_bridge: int | None = None
    coverage: float | np.ndarray = 1.0  # the strength of perfect correlators, under the baseline or weights
    rough: Residuals | None = None  # of a first fit, which show the forces of any cycles
    screened: np.ndarray | None = None  # the p-values of the terms that the design leaves out; else NaN
    constraints: Constraints | None = None

    def prepared(
        self, runs: Runs, residuals: Residuals | None = None, equation: DriftEquation | None = None
    ) -> Runs:
        """Clean runs, as its own or another `equation` reads them. Better `residuals` may be known by now."""
        runs = runs.with_bridges(self.longest_bridge)
        return with_cycles(runs, equation or self.equation, residuals or self.rough)

    @property
    def is_tapered(self) -> bool:
        """Whether measurement noise cancels across the edges of blocks."""
        return self.equation.lag > 0 and bool(self.evident_noise.any() or self.measurement_noise.any())

    @property
    def is_correlated(self) -> bool:
        """Whether the residuals are correlated beyond the lag."""
        return self.path.autocovariance.is_correlated(self.equation.lag)

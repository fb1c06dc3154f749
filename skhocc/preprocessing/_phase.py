"""From oscillating signals to their phases."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skhocc._parameters import one_of
from skhocc._routing import TimedMixin
from skhocc._runs import Runs, Table, check_nodes, column_positions, read_runs, read_table
from skhocc._runs.clock import Span
from skhocc._warnings import warn
from skhocc.preprocessing._analytic import Band, analytic_signal, backward_share, hilbert_phase, uniform_phase
from skhocc.preprocessing._grid import stretches
from skhocc.preprocessing._markers import is_spiky, marker_phase

METHODS = ("auto", "hilbert", "peaks")
MOST_BACKWARD = 0.02
MOST_LOST = 0.25
PROBE_ROWS = 1 << 17


class PhaseExtractor(TimedMixin, OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Turn each column's oscillation into a phase: unwrapped, in radians, and growing evenly on average.

    Gaps of up to a quarter of a cycle are bridged. Nothing crosses a longer one, or passes between
    trajectories. Rows without a reliable phase, as at the ends of a run, are NaN, which the estimators read
    as a gap. A frame in gives a frame out, so that time passes through a Pipeline.

    Parameters
    ----------
    method : {"auto", "hilbert", "peaks"} or dict, default="auto"
        "hilbert" takes the angle of the analytic signal. "peaks" finds one marker event in each cycle (the R
        wave of an ECG, or the ones in a column of zeros) and interpolates between them. "auto" takes "peaks"
        for a signal without a band that is spiky, or whose Hilbert phase often runs backwards. A dict gives
        the method by column name or position.
    band : (low, high) or dict, optional
        A band-pass to apply first, in cycles per unit of time: Hz for clock times. A dict gives bands by
        column. A narrow band shrinks the couplings, so keep it as wide as the signal allows.
    dt : float or timedelta, optional
        The length of one sampling step. A band needs it where the index is not time.
    correct : bool, default=True
        Whether to turn the Hilbert angle, a protophase that depends on the waveform, into a phase.

    Attributes
    ----------
    methods_ : ndarray of shape (n_columns,)
        The method of each column.

    Examples
    --------
    >>> import numpy as np
    >>> from skhocc.preprocessing import PhaseExtractor
    >>> time = np.arange(3000) * 0.01
    >>> signals = np.column_stack([np.exp(np.cos(5 * time)), np.exp(40 * np.cos(8 * time))])
    >>> extractor = PhaseExtractor().fit(signals)
    >>> extractor.methods_.tolist()
    ['hilbert', 'peaks']
    >>> np.nanmean(np.diff(extractor.transform(signals), axis=0) / 0.01, axis=0).round(1).tolist()
    [5.0, 8.0]
    """

    def __init__(
        self, method: Any = "auto", *, band: Any = None, dt: Span | None = None, correct: bool = True
    ) -> None:
        self.method = method
        self.band = band
        self.dt = dt
        self.correct = correct

    def fit(self, X: Any, y: Any = None, *, time: Any = None, trajectory: Any = None) -> Self:
        """Choose each column's method.

        Parameters
        ----------
        X : DataFrame, array of shape (n_rows, n_signals), or a list of them
            Rows in time order. A pandas index is time. NaN and jumps in time end a run.
        y : ignored
        time, trajectory : array-like of shape (n_rows,), optional
            Each row's time and trajectory, for arrays.
        """
        one_of(self.correct, "correct", (False, True))
        runs = self._read(read_table(X), time, trajectory)
        check_nodes(runs, range(len(runs.names)))
        given, bands = _by_column(self.method, "auto", runs.names, "method"), self._bands(runs, runs.names)
        methods = [one_of(method, "method", METHODS) for method in given]
        for column, (method, band) in enumerate(zip(methods, bands, strict=True)):
            if method == "auto":
                methods[column] = "peaks" if band is None and _needs_markers(runs, column) else "hilbert"
        runs.table.register(self)
        self.methods_, self._names, self._labels = (
            np.array(methods, dtype=object),
            runs.names,
            runs.table.labels,
        )
        return self

    def transform(self, X: Any, *, time: Any = None, trajectory: Any = None) -> Any:
        """The phases, in the shape and container of `X`. The arguments are as in :meth:`fit`."""
        check_is_fitted(self)
        runs = self._read(read_table(X, fitted=self), time, trajectory)
        phases = np.full(runs.values.shape, np.nan, order="F")
        for column, band in enumerate(self._bands(runs, self._names)):
            recipe = _Recipe(self.methods_[column], band, self.correct)
            if doubt := recipe.fill(phases[:, column], runs, column):
                warn(f"Column {runs.names[column]!r} {doubt}")
        return runs.like(phases, self._names if self._labels is None else self._labels)

    def fit_transform(self, X: Any, y: Any = None, *, time: Any = None, trajectory: Any = None) -> Any:
        """Fit, and return the phases. The arguments are as in :meth:`fit`."""
        return self.fit(X, time=time, trajectory=trajectory).transform(X, time=time, trajectory=trajectory)

    def _read(self, table: Table, time: Any, trajectory: Any) -> Runs:
        # scikit-learn lets a transformer's rows have labels. An estimator further on still refuses them.
        if time is None and any(
            index is not None and index.inferred_type == "string" for index in table.indexes
        ):
            warn("The index holds text, so the rows are taken as even and without gaps. Parse it as time.")
            time = np.arange(len(table.values))
        return read_runs(table, dt=self.dt, time=time, trajectory=trajectory)

    def _bands(self, runs: Runs, names: list[str]) -> list[Band | None]:
        bands = _by_column(self.band, None, names, "band")
        return [None if band is None else _per_sample(band, runs) for band in bands]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


@dataclass(frozen=True)
class _Recipe:
    """How one column is treated."""

    method: str
    band: Band | None
    correct: bool

    def fill(self, phases: np.ndarray, runs: Runs, column: int) -> str | None:
        """Write the phase of each run, and return any reason to doubt it."""
        backward = inner = 0.0
        for stretch in stretches(runs, column):
            if stretch.signal.min() == stretch.signal.max():
                continue
            phase = self._protophase(stretch.signal)
            if self.method == "hilbert":
                backward += backward_share(phase) * len(stretch.rows)
                phase = uniform_phase(phase) if self.correct else phase
            phases[stretch.rows] = stretch.at_rows(phase)
            known = np.flatnonzero(~np.isnan(phases[stretch.rows]))
            inner += np.ptp(known) if len(known) else 0
        if inner == 0:
            return "has no phase, only NaN: no run holds five clear cycles. If it is noisy, give it a band."
        if np.count_nonzero(~np.isnan(phases)) < (1 - MOST_LOST) * inner:
            return "has peaks too irregular to mark its cycles. Give it a band, or use method='hilbert'."
        if backward > MOST_BACKWARD * len(phases):
            return (
                "is not one clean oscillation: its Hilbert phase often runs backwards, so cycles are lost or "
                "gained. Give it a band around its rhythm, or use method='peaks'."
            )
        return None

    def _protophase(self, signal: np.ndarray) -> np.ndarray:
        if self.method == "hilbert":
            return hilbert_phase(signal, self.band)
        return marker_phase(signal if self.band is None else analytic_signal(signal, self.band).real)


def _needs_markers(runs: Runs, column: int) -> bool:
    """Whether the analytic signal of the longest run fails to circle zero once in each cycle."""
    signal = max((each.signal for each in stretches(runs, column)), key=len)[:PROBE_ROWS]
    return is_spiky(signal) or backward_share(hilbert_phase(signal, None)) > MOST_BACKWARD


def _by_column(setting: Any, default: Any, names: list[str], parameter: str) -> list[Any]:
    if not isinstance(setting, Mapping):
        return [setting] * len(names)
    chosen = {column_positions([key], names, parameter)[0]: value for key, value in setting.items()}
    return [chosen.get(column, default) for column in range(len(names))]


def _per_sample(band: Any, runs: Runs) -> Band:
    edges = np.asarray(band, dtype=object)
    if edges.shape != (2,) or np.array(edges.tolist()).dtype.kind not in "fiu" or not 0 < edges[0] < edges[1]:
        raise ValueError(
            f"band must be two frequencies with 0 < low < high, or a dict of such; got {band!r}."
        )
    if runs.unit == "sample":
        raise ValueError(
            "A band is in cycles per unit of time, but these rows are only numbered. Index the frame by "
            "time, or give the sampling step as dt."
        )
    if edges[1] * runs.dt >= 0.5:
        raise ValueError(
            f"The band {band!r} reaches past half the sampling rate, {0.5 / runs.dt:.6g} cycles per "
            f"{runs.unit}. Lower it, or check the unit of time."
        )
    return edges[0] * runs.dt, edges[1] * runs.dt

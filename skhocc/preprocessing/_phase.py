"""From oscillating signals to their phases."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skhocc._parameters import is_auto, one_of
from skhocc._routing import TimedMixin
from skhocc._runs import Runs, Table, check_nodes, column_positions, read_runs, read_table
from skhocc._runs.clock import Span
from skhocc._warnings import warn
from skhocc.preprocessing._analytic import Band, analytic_signal, backward_share, hilbert_phase, uniform_phase
from skhocc.preprocessing._channels import Channels
from skhocc.preprocessing._crosstalk import has_average_reference
from skhocc.preprocessing._grid import Stretch
from skhocc.preprocessing._markers import is_spiky, marker_phase
from skhocc.preprocessing._rhythm import find_band

METHODS = ("auto", "hilbert", "peaks")
MOST_BACKWARD = 0.02
MOST_LOST = 0.25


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
        for a spiky signal that is given no band. A dict gives the method by column name or position.
    band : "auto", None, (low, high) or dict, default="auto"
        A band-pass to apply first, in cycles per unit of time: Hz for clock times. "auto" takes the widest
        around each column's rhythm in which its Hilbert phase hardly runs backwards, and none for markers.
        A dict gives bands by column, and the others are "auto".
    crosstalk : "auto", None or array of shape (n_columns, n_columns), default="auto"
        The multiple of each column, ``[into, from]``, to subtract from the others. "auto" takes those that
        make the amplitudes steadiest, where a leak is evident. Unless it is None, an average reference is
        undone, too.
    dt : float or timedelta, optional
        The length of one sampling step. A band needs it where the index is not time.
    correct : bool, default=True
        Whether to turn the Hilbert angle, a protophase that depends on the waveform, into a phase.

    Attributes
    ----------
    methods_ : ndarray of shape (n_columns,)
        The method of each column.
    band_ : dict
        Each column's ``(low, high)``, or None.
    frequencies_ : ndarray of shape (n_columns,)
        Each column's rhythm, in cycles per unit of time; NaN if it has no phase.
    crosstalk_ : ndarray of shape (n_columns, n_columns)
    average_reference_ : bool
        Whether the columns summed to a constant.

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
        self,
        method: Any = "auto",
        *,
        band: Any = "auto",
        crosstalk: Any = "auto",
        dt: Span | None = None,
        correct: bool = True,
    ) -> None:
        self.method = method
        self.band = band
        self.crosstalk = crosstalk
        self.dt = dt
        self.correct = correct

    def fit(self, X: Any, y: Any = None, *, time: Any = None, trajectory: Any = None) -> Self:
        """Choose each column's method and band, and find any leaks.

        Parameters
        ----------
        X : DataFrame, array of shape (n_rows, n_signals), or a list of them
            Rows in time order. A pandas index is time.
        y : ignored
        time, trajectory : array-like of shape (n_rows,), optional
            Each row's time and trajectory, for arrays.
        """
        one_of(self.correct, "correct", (False, True))
        runs = self._read(read_table(X), time, trajectory)
        check_nodes(runs, range(len(runs.names)))
        channels, columns = Channels.of(runs), range(len(runs.names))
        given = _by_column(self.band, "auto", runs.names, "band")
        given = [each if each is None or is_auto(each) else _per_sample(each, runs) for each in given]
        methods = [
            one_of(each, "method", METHODS) for each in _by_column(self.method, "auto", runs.names, "method")
        ]
        leaks = None if is_auto(self.crosstalk) else _given_leaks(self.crosstalk, len(columns))
        for column in columns:
            if methods[column] == "auto":
                is_marked = not isinstance(given[column], tuple) and _needs_markers(
                    channels.probe(column), given[column]
                )
                methods[column] = "peaks" if is_marked else "hilbert"

        def recipes(channels: Channels) -> list[_Recipe]:
            return [
                _Recipe.of(channels.probe(each), methods[each], given[each], self.correct) for each in columns
            ]

        found, clean = recipes(channels), channels
        is_averaged = (
            self.crosstalk is not None and "peaks" not in methods and has_average_reference(runs.values)
        )
        if is_averaged:
            found = recipes(clean := channels.without_reference(reference := _spanning(found)))
        if leaks is None:
            leaks = clean.leaks({each: found[each].band for each in columns if methods[each] == "hilbert"})
        if leaks.any():
            found = recipes(clean := clean.unmixed(leaks))
        frequencies = [each.frequency(clean.probe(column)) for column, each in enumerate(found)]

        runs.table.register(self)
        self.methods_, self.frequencies_ = np.array(methods, dtype=object), np.array(frequencies) / runs.dt
        self.band_ = {
            name: each.band and (each.band[0] / runs.dt, each.band[1] / runs.dt)
            for name, each in zip(runs.names, found, strict=True)
        }
        self.crosstalk_, self.average_reference_ = leaks, bool(is_averaged)
        self._recipes, self._reference = found, reference if is_averaged else None
        self._labels, self._clock = runs.table.labels, (runs.dt, runs.unit)
        return self

    def transform(self, X: Any, *, time: Any = None, trajectory: Any = None) -> Any:
        """The phases, in the shape and container of `X`. The arguments are as in :meth:`fit`."""
        check_is_fitted(self)
        runs = self._read(read_table(X, fitted=self), time, trajectory)
        channels, (dt, unit) = Channels.of(runs), self._clock
        scale = runs.dt / dt if runs.unit == unit else 1.0
        if self.average_reference_:
            channels = channels.without_reference(_scaled(self._reference, scale))
        phases, channels = np.full(runs.values.shape, np.nan, order="F"), channels.unmixed(self.crosstalk_)
        for column, recipe in enumerate(self._recipes):
            recipe = replace(recipe, band=_scaled(recipe.band, scale))
            if doubt := recipe.fill(phases[:, column], channels.columns[column]):
                warn(f"Column {runs.names[column]!r} {doubt}")
        return runs.like(phases, list(self.band_) if self._labels is None else self._labels)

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
    has_rhythm: bool = True

    @classmethod
    def of(cls, signal: np.ndarray, method: str, band: Any, correct: bool) -> "_Recipe":
        if not is_auto(band):
            return cls(method, band, correct)
        band, has_rhythm = find_band(signal) if method == "hilbert" else (None, True)
        return cls(method, band, correct, has_rhythm)

    def frequency(self, signal: np.ndarray) -> float:
        steps = np.diff(self._protophase(signal)) if np.ptp(signal) else np.empty(0)
        steps = steps[~np.isnan(steps)]
        return float(steps.mean() / math.tau) if len(steps) else np.nan

    def fill(self, phases: np.ndarray, stretches: list[Stretch]) -> str | None:
        """Write the phase of each run, and return any reason to doubt it."""
        backward = inner = 0.0
        for stretch in stretches:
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
            return "has no phase, only NaN: no run holds five clear cycles. See plot.rhythm, and try a band."
        if not self.has_rhythm:
            return (
                "has no rhythm that stands out of its spectrum, so its phase is that of filtered noise. See "
                "plot.rhythm, and give it a band if you know one."
            )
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


def _needs_markers(signal: np.ndarray, band: str | None) -> bool:
    """Whether its analytic signal fails to circle zero once in each cycle, and no band is to mend that."""
    return is_spiky(signal) or (band is None and backward_share(hilbert_phase(signal, None)) > MOST_BACKWARD)


def _spanning(recipes: list[_Recipe]) -> Band | None:
    bands = [each.band for each in recipes if each.band]
    return (min(bands)[0], max(high for _, high in bands)) if len(bands) == len(recipes) else None


def _scaled(band: Band | None, factor: float) -> Band | None:
    if band and band[0] * factor >= 0.5:
        raise ValueError("X is sampled too coarsely for the rhythms that the fit has found.")
    return band and (band[0] * factor, band[1] * factor)


def _given_leaks(setting: Any, size: int) -> np.ndarray:
    leaks = np.zeros((size, size)) if setting is None else np.array(setting)
    if (
        leaks.shape != (size, size)
        or leaks.dtype.kind not in "fiu"
        or np.diag(leaks).any()
        or not np.isfinite(leaks).all()
    ):
        raise ValueError(
            f"crosstalk must be 'auto', None, or {size} by {size} numbers with zeros on the diagonal; got "
            f"{setting!r}."
        )
    return leaks.astype(float)


def _by_column(setting: Any, default: Any, names: list[str], parameter: str) -> list[Any]:
    if not isinstance(setting, Mapping):
        return [setting] * len(names)
    chosen = {column_positions([key], names, parameter)[0]: value for key, value in setting.items()}
    return [chosen.get(column, default) for column in range(len(names))]


def _per_sample(band: Any, runs: Runs) -> Band:
    edges = np.asarray(band, dtype=object)
    if edges.shape != (2,) or np.array(edges.tolist()).dtype.kind not in "fiu" or not 0 < edges[0] < edges[1]:
        raise ValueError(
            "band must be 'auto', None, two frequencies with 0 < low < high, or a dict of such; got "
            f"{band!r}."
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

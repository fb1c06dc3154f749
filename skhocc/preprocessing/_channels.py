"""The columns of a recording as stretches of signal, less what has leaked into them."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from skhocc._runs import Runs
from skhocc.preprocessing import _crosstalk
from skhocc.preprocessing._analytic import Band, analytic_signal
from skhocc.preprocessing._grid import Stretch, stretches

PROBE_ROWS = 1 << 17
PROBE_CELLS = 1 << 21
MOST_CHANNELS = 300
ALIKE = 1.3  # the factor within which two bands' edges are one, in the search for leaks


@dataclass(frozen=True)
class Channels:
    runs: Runs
    columns: list[list[Stretch]]

    @classmethod
    def of(cls, runs: Runs) -> "Channels":
        return cls(runs, [list(stretches(runs, column)) for column in range(len(runs.names))])

    def probe(self, column: int) -> np.ndarray:
        """Of its longest stretch."""
        return max((each.signal for each in self.columns[column]), key=len, default=np.zeros(2))[:PROBE_ROWS]

    def leaks(self, bands: dict[int, Band | None]) -> np.ndarray:
        """`[into, from]`, among the columns that have an entry in `bands`."""
        result, columns = np.zeros((len(self.columns), len(self.columns))), list(bands)
        if len(columns) > MOST_CHANNELS:
            raise ValueError(
                f"Crosstalk is looked for among up to {MOST_CHANNELS} columns; got {len(columns):,}. Give "
                "crosstalk=None."
            )
        n_rows = min(PROBE_ROWS, PROBE_CELLS // max(len(columns), 1))

        @cache
        def filtered(band: Band | None) -> np.ndarray:
            signals = self._analytic(columns, band, n_rows)
            return signals[~np.isnan(signals).any(axis=1)]

        def within(own: int) -> np.ndarray:
            band = bands[columns[own]]
            edges = band and tuple(ALIKE ** np.round(np.log(band) / np.log(ALIKE) + [-0.5, 0.5]))
            return filtered(edges)

        if len(columns) > 1:
            p_values = np.array([_crosstalk.leak_p_values(within(own), own) for own in range(len(columns))])
            for own, is_suspect in enumerate(_crosstalk.suspects(p_values)):
                if is_suspect.any():
                    result[columns[own], columns] = _crosstalk.leaks_into(within(own), own, is_suspect)
        return result

    def unmixed(self, leaks: np.ndarray) -> "Channels":
        if not leaks.any():
            return self
        values = np.zeros(self.runs.values.shape)
        for column in np.flatnonzero(leaks.any(axis=0)):
            for each in self.columns[column]:
                values[each.rows, column] = each.at_rows(each.signal - each.signal.mean())
        return self._plus(-values @ leaks.T)

    def without_reference(self, band: Band | None) -> "Channels":
        signals = self._analytic(
            list(range(len(self.columns))), band, len(self.runs.values), is_trimmed=False
        )
        return self._plus(np.broadcast_to(_crosstalk.reference(signals)[:, None], signals.shape))

    def _plus(self, values: np.ndarray) -> "Channels":
        columns = [
            [replace(each, signal=each.signal + each.on_grid(added[each.rows])) for each in column]
            for column, added in zip(self.columns, values.T, strict=True)
        ]
        return replace(self, columns=columns)

    def _analytic(
        self, columns: list[int], band: Band | None, n_rows: int, is_trimmed: bool = True
    ) -> np.ndarray:
        """At the first rows; NaN outside the stretches, and if it `is_trimmed` at their distorted ends."""
        signals = np.full((min(n_rows, len(self.runs.values)), len(columns)), np.nan, complex)
        end = round(1 / band[0]) if band and is_trimmed else 0
        for at, column in enumerate(columns):
            for each in self.columns[column]:
                if len(rows := each.rows[each.rows < n_rows]) and len(each.signal) > 2 * end + 2:
                    signal = analytic_signal(each.signal[: 2 * n_rows], band)
                    signal[:end] = signal[len(signal) - end :] = np.nan
                    signals[rows, at] = each.at_rows(signal)[: len(rows)]
        return signals

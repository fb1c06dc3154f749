"""Cross-validation folds for time series with gaps."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_scalar

from skhocc._runs import Runs, read_runs, read_table
from skhocc._runs.table import is_lazy


class RunSplit(BaseCrossValidator):
    """Folds of whole runs, with a gap between training and test rows wherever a run has to be cut.

    A run is a stretch without a break: a trajectory, or the rows between two gaps. Folds are consecutive
    and of about equal size. A run is cut only where no end of a run lies within half a fold of the even
    split, as in a single long recording. A list of trajectories is split between its members.

    An array has no index to show where rows were taken out. So if a fold lies inside one of its
    trajectories, the training rows are those on the longer side of the fold.

    Parameters
    ----------
    n_splits : int, default=5
    gap : int, optional
        The rows left out of training on each side of a cut; it should outlast the noise's memory. By
        default, 2% of a fold.

    Examples
    --------
    >>> import numpy as np
    >>> from skhocc.model_selection import RunSplit
    >>> train, test = next(RunSplit(n_splits=2, gap=2).split(np.zeros((10, 1))))
    >>> train.tolist(), test.tolist()
    ([7, 8, 9], [0, 1, 2, 3, 4])
    """

    __metadata_request__split: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(self, n_splits: int = 5, *, gap: int | None = None) -> None:
        self.n_splits = n_splits
        self.gap = gap

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of folds."""
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the positions of the training and the test rows.

        Parameters
        ----------
        X : DataFrame, array or list of them
        y : ignored
        groups : array-like of shape (n_rows,), optional
            Each row's trajectory, where the index does not tell.
        """
        if is_lazy(X) and hasattr(X, "columns"):
            raise ValueError(
                "Cross-validation picks rows, which a Dask frame cannot give. Search on a part "
                "that fits in memory, such as X.partitions[:4].compute(), or use TruncationSearch."
            )
        table = read_table(X)
        most = len(table.lengths) if table.is_list else len(table.values)
        check_scalar(self.n_splits, "n_splits", Integral, min_val=2, max_val=most)
        if table.is_list:
            members = np.arange(most)
            yield from (
                (np.setdiff1d(members, test), test) for test in np.array_split(members, self.n_splits)
            )
            return
        runs = read_runs(table, trajectory=groups).between_empty_rows()
        rows = np.arange(len(runs.values)) if runs.rows is None else runs.rows
        size = len(rows) / self.n_splits
        gap = (
            int(np.ceil(size / 50))
            if self.gap is None
            else check_scalar(self.gap, "gap", Integral, min_val=0)
        )
        cuts = [(0, 0)]
        for even in size * np.arange(1, self.n_splits):
            nearest = runs.starts[np.argmin(np.abs(runs.starts - even))]
            cuts.append((nearest, 0) if abs(nearest - even) < size / 2 else (round(even), gap))
        for (start, before), (stop, after) in zip(cuts, [*cuts[1:], (len(rows), 0)], strict=True):
            sides = np.arange(max(0, start - before)), np.arange(stop + after, len(rows))
            is_seam = (
                runs.is_counted and all(map(len, sides)) and _would_join(runs, sides[0][-1], sides[1][0])
            )
            train = rows[max(sides, key=len) if is_seam else np.concatenate(sides)]
            if len(train) == 0:
                raise ValueError(f"gap={gap} leaves no training rows among {len(rows)}.")
            yield np.sort(train), np.sort(rows[start:stop])


def _would_join(runs: Runs, last: int, first: int) -> bool:
    """Whether a fit would take these two rows, side by side, for one step."""
    is_one_trajectory = len({*np.searchsorted(runs.seams, [last, first], side="right")}) == 1
    return is_one_trajectory and not np.isnan(runs.values[[last, first]]).all(axis=1).any()

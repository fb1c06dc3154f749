"""What an input does between its samples."""

import numpy as np

SMALL_BEND = 0.3  # of an input's range: the largest second difference of one that is plainly smooth
# The mean square of the fourth differences over that of the second: 70/6 for white noise, 10 for jumps, and
# under 9 for any signal with three samples to its shortest period.
BAND_LIMITED = 9


def tangents(values: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The slope of each column at each row; NaN throughout if it jumps, so that no curve follows it.

    `steps` lead to the next row, and are 0 at the end of a run.
    """
    goes_on = (steps > 0)[:, None]
    with np.errstate(invalid="ignore", divide="ignore"):
        later = np.where(goes_on, (np.roll(values, -1, axis=0) - values) / steps[:, None], np.nan)
        earlier = np.roll(later, 1, axis=0)
        bends = (later - earlier) * steps[:, None]
        second, fourth = (np.nansum(each**2, axis=0) for each in (bends, np.diff(bends, 2, axis=0)))
    spans = np.fmax.reduce(values) - np.fmin.reduce(values)
    is_smooth = np.fmax.reduce(np.abs(bends), initial=0) <= SMALL_BEND * spans
    is_smooth |= (fourth > 0) & (fourth < BAND_LIMITED * second) & (len(values) > 30)
    slopes = np.where(np.isnan(later), earlier, np.where(np.isnan(earlier), later, (later + earlier) / 2))
    return np.where(is_smooth, np.nan_to_num(slopes), np.nan)


def cubic(start, end, first, last, share):  # type: ignore[no-untyped-def]
    """This share of the way along Hermite's curve, whose tangents would change it by `first` and `last`."""
    change = end - start
    return start + share * (change + (1 - share) * ((1 - share) * (first - change) - share * (last - change)))

"""What a sample shows of each column of numbers."""

from dataclasses import dataclass

import numpy as np

_TAIL = 0.005  # the share of values at each end that a range leaves out
_VALLEY_BINS = 40
_VALLEY_WINDOW = 4  # bins
REAL_VALLEY = 3.5  # standard errors


@dataclass(frozen=True)
class Profile:
    """Each field but the first has a number for each column."""

    ordered: np.ndarray  # (columns, rows), each column sorted
    low: np.ndarray
    middle: np.ndarray
    range: np.ndarray
    step: np.ndarray  # the smallest difference between two values: 1 for whole numbers

    @classmethod
    def of(cls, values: np.ndarray) -> "Profile":
        ordered, n = np.sort(values.T, axis=1), len(values)
        tail = round(_TAIL * n + 0.26)  # one value from 50 rows up, so that a lone wild one never counts
        low, middle, high = ordered[:, [tail, n // 2, -1 - tail]].T.astype(np.float64)
        ranges = np.where(high > low, high - low, ordered[:, -1].astype(np.float64) - ordered[:, 0])
        ranges[ranges <= 4 * np.finfo(values.dtype).eps * abs(middle)] = 0  # mere rounding
        with np.errstate(over="ignore"):
            steps = np.diff(ordered)
        step = np.where(steps > 0, steps, np.inf).min(axis=1, initial=np.inf)
        return cls(ordered, low, middle, ranges, np.minimum(step, ranges))

    def relative(self) -> np.ndarray:
        """The sorted values, from 0 to 1 over the range, and clipped there."""
        return ((self.ordered - self.low[:, None]) * inverse(self.range)[:, None]).clip(0, 1)

    def valleys(self) -> np.ndarray:
        """How far each column's density dips between two peaks, as a share of the lower peak, or 0.

        Values are first spread over their step, so that the gaps between whole numbers are no valleys.
        """
        step = (self.step * inverse(self.range))[:, None]
        spread = np.arange(self.ordered.shape[1]) * (5**0.5 - 1) / 2 % 1  # even over any run of ties
        return valley_depths((self.relative() + step * spread) / (1 + step))


def valley_depths(places: np.ndarray) -> np.ndarray:
    """For each row of `places` in [0, 1], the deepest dip in its histogram that chance does not explain."""
    bins = (places * _VALLEY_BINS).astype(np.int64).clip(0, _VALLEY_BINS - 1)
    bins += _VALLEY_BINS * np.arange(len(bins))[:, None]
    fine = np.bincount(bins.ravel(), minlength=_VALLEY_BINS * len(bins)).reshape(len(bins), -1)
    counts = np.lib.stride_tricks.sliding_window_view(fine, _VALLEY_WINDOW, axis=1).sum(axis=2)
    peaks = np.minimum(np.maximum.accumulate(counts, 1), np.maximum.accumulate(counts[:, ::-1], 1)[:, ::-1])
    dips = peaks - counts
    return (dips / np.maximum(peaks, 1) * (dips > REAL_VALLEY * np.sqrt(peaks + counts))).max(axis=1)


def inverse(sizes: np.ndarray) -> np.ndarray:
    return np.divide(1, sizes, out=np.zeros_like(sizes, np.float64), where=sizes > 0)

"""Means with Student's t confidence intervals."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

CONFIDENCE = 0.95


class Interval(NamedTuple):
    """The field names are the suffixes of the columns of points.csv."""

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    n: np.ndarray
    """The sample size."""


def compute_interval(samples: np.ndarray) -> Interval:
    """Return the mean and its interval for each row of `samples`, ignoring NaN. A single value has NaN bounds."""
    count = (~np.isnan(samples)).sum(axis=1)
    with np.errstate(all="ignore"):
        # Subtracting one of the values makes the mean of equal values exact. Dividing by the largest offset prevents
        # overflow and underflow in the squares.
        origin = np.fmax.reduce(samples, axis=1)
        offsets = samples - origin[:, None]
        mean_offset = np.nansum(offsets, axis=1) / count
        scale = np.fmax(np.fmax.reduce(abs(offsets), axis=1), np.finfo(float).tiny)
        square_sum = np.nansum(((offsets - mean_offset[:, None]) / scale[:, None]) ** 2, axis=1)
        margin = _compute_margin(square_sum, count) * scale
        return Interval(origin + mean_offset, origin + mean_offset - margin, origin + mean_offset + margin, count)


class RunningInterval:
    """The elementwise mean and interval of vectors of `length` that arrive one at a time, by Welford's algorithm."""

    def __init__(self, length: int) -> None:
        self._count, self._mean, self._square_sum = 0, np.zeros(length), np.zeros(length)

    def add_sample(self, sample: np.ndarray) -> None:
        """Include the vector `sample`. An element that is NaN makes that element's results NaN."""
        self._count += 1
        offset = sample - self._mean
        self._mean += offset / self._count
        self._square_sum += offset * (sample - self._mean)

    def compute_bounds(self) -> np.ndarray:
        """Return three rows: the mean, and the lower and upper bounds, which are NaN for a single sample."""
        with np.errstate(all="ignore"):
            margin = _compute_margin(self._square_sum, self._count)
        return np.array([self._mean, self._mean - margin, self._mean + margin])


def _compute_margin(square_sum: np.ndarray, count: np.ndarray | int) -> np.ndarray:
    """Return the interval's half-width for `count` values whose squared deviations add up to `square_sum`."""
    return stdtrit(count - 1, (1 + CONFIDENCE) / 2) * np.sqrt(square_sum / (count - 1) / count)

"""A log of readings that is replayed in simulated time."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

_MAX_TIME_NS = 2**63 - 1


@dataclass(frozen=True, eq=False)
class ReadingLog:
    """The rows of a log, sorted by sensor index and then by time. Of rows with equal times, the last one holds."""

    offsets: np.ndarray
    """The rows of sensor `i` are `offsets[i]` to `offsets[i + 1]`."""
    times_ns: np.ndarray
    """The simulated time of each row. It is negative before the start of the replay."""
    samples: np.ndarray
    """Float64 of shape (rows, dimensions), with NaN for a missing value."""

    @classmethod
    def from_rows(cls, sensor_count: int, sensors: np.ndarray, times_ns: np.ndarray, samples: np.ndarray) -> Self:
        """Return the log of rows in any order, where `sensors` has each row's sensor index."""
        order = np.lexsort((times_ns, sensors))
        offsets = np.r_[0, np.bincount(sensors, minlength=sensor_count).cumsum()]
        return cls(offsets, times_ns[order], samples[order])

    def get_value(self, index: int, time_ns: int) -> np.ndarray:
        """Return the latest reading of the sensor at `index` at or before `time_ns`, or NaNs if it has none yet."""
        first, end = self.offsets[index : index + 2]
        row_count = self.times_ns[first:end].searchsorted(min(time_ns, _MAX_TIME_NS), "right")
        return self._readings[first + row_count - 1 if row_count else -1].copy()

    def get_values(self, time_ns: int) -> np.ndarray:
        """Return `get_value` at `time_ns` for every sensor, with shape (sensors, dimensions)."""
        distinct_times, keys = self._time_index
        rank = distinct_times.searchsorted(min(time_ns, _MAX_TIME_NS), "right")
        ends = keys.searchsorted(np.arange(len(self.offsets) - 1) * len(distinct_times) + rank)
        return self._readings[np.where(ends > self.offsets[:-1], ends - 1, -1)]

    def get_replayed_values(self) -> np.ndarray:
        """Return every reading that a sensor has at time 0 or later. Incomplete ones are rows of NaN."""
        return np.vstack([self.get_values(0), self._readings[:-1][self.times_ns > 0]])

    def add_noise(self, deviation: float, rng: np.random.Generator) -> Self:
        """Return the log with Gaussian noise of standard `deviation` from `rng` added to each sample."""
        return replace(self, samples=self.samples + rng.normal(0, deviation, self.samples.shape))

    def select_sensors(self, indices: np.ndarray) -> Self:
        """Return the log of the sensors at `indices`."""
        row_counts = np.diff(self.offsets)[indices]
        offsets = np.r_[0, row_counts.cumsum()]
        rows = np.arange(offsets[-1]) + np.repeat(self.offsets[:-1][indices] - offsets[:-1], row_counts)
        return type(self)(offsets, self.times_ns[rows], self.samples[rows])

    @cached_property
    def _readings(self) -> np.ndarray:
        """Each row's reading, in which a missing value is the sensor's previous one, and a final row of NaN."""
        rows = np.arange(len(self.samples))[:, None]
        source_rows = np.maximum.accumulate(np.where(np.isnan(self.samples), -1, rows))
        readings = np.take_along_axis(self.samples, source_rows, axis=0)
        first_rows = np.repeat(self.offsets[:-1], np.diff(self.offsets))
        readings[source_rows.min(axis=1) < first_rows] = np.nan
        return np.vstack([readings, np.full(self.samples.shape[1], np.nan)])

    @cached_property
    def _time_index(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct times, and an ascending key for each row: sensor index x their count + the rank of its time."""
        distinct_times, ranks = np.unique(self.times_ns, return_inverse=True)
        sensors = np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))
        return distinct_times, sensors * len(distinct_times) + ranks

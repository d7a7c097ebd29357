"""Every sensor's reports, decimated per sensor to stay within a size limit."""

import numpy as np

from wsnsim.engine.api.reports import ReportBatch, pad_columns

_KEY = np.dtype([("step", "i8"), ("sensor_index", "i8"), ("round", "i8"), ("time_s", "f8")])


class ReportLog:
    """Keeps each sensor's first and last report, and those whose step is a multiple of its stride.

    While more than `max_values` would be kept, the strides of the sensors with the highest row counts double. A sensor
    that seldom reports thus loses nothing to one that reports often.
    """

    def __init__(self, sensor_count: int, max_values: int) -> None:
        self._max_values = max_values
        self._report_counts = np.zeros(sensor_count, np.int64)
        self._strides = np.ones(sensor_count, np.int64)
        self._width = 1
        self._chunks: list[tuple[np.ndarray, np.ndarray]] = []
        self._row_count = 0
        self._compacted_row_count = 0

    def __bool__(self) -> bool:
        return bool(self._chunks)

    def add_batch(self, batch: ReportBatch) -> None:
        """Append `batch`, continuing each sensor's step numbers."""
        order = np.argsort(batch.sensor_indices, kind="stable")
        indices = batch.sensor_indices[order]
        keys = np.empty(len(order), _KEY)
        offsets = np.arange(len(order)) - np.searchsorted(indices, indices)
        keys["step"], keys["sensor_index"] = self._report_counts[indices] + offsets, indices
        keys["round"], keys["time_s"] = batch.rounds[order], batch.times_s[order]
        np.add.at(self._report_counts, indices, 1)
        self._width = max(self._width, batch.values.shape[1])
        self._chunks.append((keys, batch.values[order]))
        self._row_count += len(keys)
        if (self._row_count - self._compacted_row_count) * self._width > self._max_values // 2:
            self._decimate_rows()

    def collect_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the kept reports by step and sensor: a record array of keys, and the values."""
        self._decimate_rows()
        keys = np.concatenate([keys for keys, _ in self._chunks])
        values = np.concatenate([pad_columns(values, self._width) for _, values in self._chunks])
        order = np.lexsort((keys["sensor_index"], keys["step"]))
        return keys[order], values[order]

    def _decimate_rows(self) -> None:
        """Raise the strides until the log fits `max_values`, and drop the rows that they skip."""
        last_steps = (self._report_counts - 1).clip(min=0)
        while (row_counts := last_steps // self._strides).sum() * self._width > self._max_values:
            self._strides[row_counts > row_counts.max() // 2] *= 2
        if self._strides.max() > 1:
            chunks, self._chunks = self._chunks, []
            for keys, values in chunks:
                steps, indices = keys["step"], keys["sensor_index"]
                is_kept = (steps % self._strides[indices] == 0) | (steps == last_steps[indices])
                if is_kept.any():
                    self._chunks.append((keys[is_kept], values[is_kept]))
        self._row_count = self._compacted_row_count = sum(len(keys) for keys, _ in self._chunks)

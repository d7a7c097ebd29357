"""Time series that are decimated to stay within a size limit."""

import numpy as np

from wsnsim.errors import InputError

MAX_RECORDED_VALUES = 500_000_000


class DecimatedSeries:
    """Keeps the records whose index is a multiple of `stride`, and the last record.

    Without a fixed `stride`, it starts at 1 and doubles whenever `max_values` would be exceeded.
    """

    def __init__(self, stride: int | None, max_values: int) -> None:
        self.stride = stride or 1
        self._max_values = None if stride else max_values
        self._record_size = 1
        self._reserved_index = 0
        """Records up to this index are known to fit."""
        self._chunks: list[tuple[np.ndarray, np.ndarray]] = []
        self._last: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def _keeps_all(self) -> bool:
        return self.stride == 1

    def select_indices(self, indices: np.ndarray) -> np.ndarray:
        """Return a mask of the `indices` whose records are kept."""
        return indices % self.stride == 0

    def select_range(self, first: int, end: int) -> range:
        """Return a range that includes every kept index from `first` to `end - 1`."""
        return range(first + -first % self.stride, end, self.stride)

    def reserve_capacity(self, last_index: int, record_size: int = 0) -> None:
        """Raise the stride until records of `record_size` values fit up to `last_index`.

        With a fixed stride, raises `InputError` if they would exceed `MAX_RECORDED_VALUES`.
        """
        if last_index <= self._reserved_index and record_size <= self._record_size:
            return
        self._record_size = max(self._record_size, record_size)
        if self._max_values is None:
            if last_index // self.stride * self._record_size > MAX_RECORDED_VALUES:
                raise InputError(
                    f"would record over {MAX_RECORDED_VALUES:,} values; raise it or leave it out", "record.every"
                )
            return
        previous_stride = self.stride
        while last_index // self.stride * self._record_size > self._max_values:
            self.stride *= 2
        self._reserved_index = self._max_values // self._record_size * self.stride
        if self.stride != previous_stride:
            self._decimate_chunks()

    def _decimate_chunks(self) -> None:
        chunks, self._chunks = self._chunks, []
        for chunk in chunks:
            self._append_decimated(*chunk)

    def add_records(self, indices: np.ndarray, records: np.ndarray) -> None:
        """Append `records` at the ascending `indices`, unless the last index is already stored."""
        if len(indices) and not (self._last and self._last[0][0] == indices[-1]):
            self.reserve_capacity(int(indices[-1]), records[0].size)
            self._append_decimated(indices, records)
            self._last = indices[-1:], records[-1:]

    def _append_decimated(self, indices: np.ndarray, records: np.ndarray) -> None:
        if not self._keeps_all and not (is_kept := self.select_indices(indices)).all():
            indices, records = indices[is_kept], records[is_kept]
        if len(indices):
            self._chunks.append((indices, records))

    def collect_records(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the kept indices and records, with the last axis padded with NaN to one width."""
        chunks = self._chunks
        if self._last and not self.select_indices(self._last[0])[0]:
            chunks = [*chunks, self._last]
        indices = np.concatenate([chunk[0] for chunk in chunks])
        width = max(chunk[1].shape[-1] for chunk in chunks)
        records = np.full((len(indices), *chunks[0][1].shape[1:-1], width), np.nan)
        row = 0
        for _, block in chunks:
            records[row : row + len(block), ..., : block.shape[-1]] = block
            row += len(block)
        return indices, records


class LogarithmicSeries(DecimatedSeries):
    """Keeps the first 128 multiples of `stride`, then 64 for each doubling of the index, and the last record.

    A multiple is kept if it has at most 7 significant bits. That count falls, and at 1 the stride doubles, whenever
    `max_values` would be exceeded.
    """

    _keeps_all = False

    def __init__(self, stride: int | None, max_values: int) -> None:
        super().__init__(stride, max_values)
        self._value_limit, self._bit_count = max_values, 7

    def select_indices(self, indices: np.ndarray) -> np.ndarray:
        shifts = np.maximum(np.frexp(indices // self.stride)[1] - self._bit_count, 0)
        return indices % (self.stride << shifts.astype(np.int64)) == 0

    def select_range(self, first: int, end: int) -> range:
        step = self.stride << max((int(first) // self.stride).bit_length() - self._bit_count, 0)
        return range(first + -first % step, end, step)

    def reserve_capacity(self, last_index: int, record_size: int = 0) -> None:
        if last_index <= self._reserved_index and record_size <= self._record_size:
            return
        self._record_size, self._reserved_index = max(self._record_size, record_size), last_index
        while last_index >= self.stride and self._count_records(last_index) * self._record_size > self._value_limit:
            if self._bit_count > 1:
                self._bit_count -= 1
            else:
                self.stride *= 2
            self._decimate_chunks()

    def _count_records(self, last_index: int) -> int:
        """Return the number of kept indices from 1 to `last_index`."""
        multiple = int(last_index) // self.stride
        shift = max(multiple.bit_length() - self._bit_count, 0)
        return (shift << self._bit_count - 1) + (multiple >> shift)

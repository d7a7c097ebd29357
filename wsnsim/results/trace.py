"""Streams the packet trace of a run to `trace.parquet` and `trace.pcap` in a temporary directory."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from wsnsim.engine.link.tracer import FRAME, FRAME_KINDS, FrameBatch, Tracer
from wsnsim.errors import RunError
from wsnsim.radio.outcomes import OUTCOME_NAMES
from wsnsim.results import pcap
from wsnsim.results.files import TRACE_FILES, StoredFile

_ROW_GROUP_SIZE = 2**18


class TraceWriter:
    """The temporary directory is removed when the last reference to this object, or to its sources, is dropped."""

    def __init__(self, ids: np.ndarray, max_row_count: int) -> None:
        import pyarrow as pa
        from pyarrow import parquet

        with _convert_write_errors():
            self._directory = Path(tempfile.mkdtemp(prefix="wsnsim-trace-"))
            weakref.finalize(self, shutil.rmtree, self._directory, ignore_errors=True)
            self._parquet_path, self._pcap_path = (self._directory / name for name in TRACE_FILES)
            self._pcap_path.write_bytes(pcap.FILE_HEADER)
            self._ids, self._addresses = pa.array(ids.tolist()), pcap.assign_addresses(ids)
            self._sent_count = self._buffered_row_count = 0
            self._batches: list[FrameBatch] = []
            empty = FrameBatch(np.zeros(0, FRAME), np.zeros(0, int), np.zeros(0, int))
            self._parquet = parquet.ParquetWriter(self._parquet_path, self._build_table(empty).schema)
        # A weak reference, so that no cycle delays the removal of the directory.
        add_batch: Any = weakref.WeakMethod(self._add_batch)
        self.tracer = Tracer(len(ids), max_row_count, lambda batch: add_batch()(batch))

    def finish_files(self) -> dict[str, Callable[[], Any]]:
        """Complete both files, and return them as the `sources` of a result."""
        self.tracer.flush_frames()
        self._write_batches()
        with _convert_write_errors():
            self._parquet.close()
        return {"trace": StoredFile(self._parquet_path, self)}

    def summarize_truncation(self) -> dict[str, float]:
        """Return the summary's entry for the time from which frames are left out, if any are."""
        return {} if self.tracer.truncated_s is None else {"trace_truncated_s": self.tracer.truncated_s}

    def _add_batch(self, batch: FrameBatch) -> None:
        self._batches.append(batch)
        self._buffered_row_count += max(len(batch.receivers), len(batch.frames), 64)
        if self._buffered_row_count >= _ROW_GROUP_SIZE:
            self._write_batches()

    def _write_batches(self) -> None:
        if not self._batches:
            return
        batch = FrameBatch(*map(np.concatenate, zip(*self._batches, strict=True)))
        sent_frames = batch.frames[batch.frames["is_sent"]]
        with _convert_write_errors(), self._pcap_path.open("ab") as file:
            file.write(pcap.encode_records(sent_frames, self._addresses).data)
            self._parquet.write_table(self._build_table(batch))
        self._batches, self._buffered_row_count, self._sent_count = [], 0, self._sent_count + len(sent_frames)

    def _build_table(self, batch: FrameBatch) -> Any:
        import pyarrow as pa

        frames, receivers, outcomes = batch
        numbers = (self._sent_count + frames["is_sent"].cumsum()) * frames["is_sent"]
        indices = np.arange(len(frames)).repeat(frames["row_count"])
        columns = {
            "time_s": frames["time_s"][indices],
            "source": self._ids.take(frames["sender"][indices]),
            "target": self._ids.take(receivers),
            "bytes": frames["size"][indices],
            "outcome": pa.array(OUTCOME_NAMES).take(outcomes),
            "kind": pa.array(FRAME_KINDS).take(frames["kind"][indices]),
            "frame": numbers[indices],
        }
        return pa.table(columns)


@contextmanager
def _convert_write_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        hint = "lower record.max_trace_rows, or set TMPDIR to another directory"
        raise RunError(f"the trace cannot be written to {tempfile.gettempdir()}: {error}; {hint}") from None

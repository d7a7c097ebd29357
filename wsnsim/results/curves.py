"""curves.parquet: selected rounds of every run of a sweep. It is written and plotted a row group at a time."""

import shutil
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from io import BytesIO
from itertools import batched
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, TYPE_CHECKING, Any, Self

import numpy as np

if TYPE_CHECKING:
    from pandas import DataFrame
    from pyarrow.parquet import ParquetFile

PROGRESS_COLUMNS = ("round", "time_s", "bytes_sent", "energy_j")
"""The columns that never decrease within a run."""
_INTEGER_COLUMNS = ("round", "bytes_sent")
_RUNS_PER_ROW_GROUP = 128
_MAX_IN_MEMORY_BYTES = 2**20

type Curve = dict[str, np.ndarray]
"""One run's columns: `PROGRESS_COLUMNS`, then its per-round metrics."""


class CurveFile:
    """A private temporary copy of the file, which stays valid if the sweep's directory is changed or deleted."""

    def __init__(self, source: IO[bytes] | None = None) -> None:
        self._file = SpooledTemporaryFile(_MAX_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        if source:
            shutil.copyfileobj(source, self._file)

    def __reduce__(self) -> tuple[Any, ...]:
        self._file.seek(0)
        return CurveFile, (BytesIO(self._file.read()),)

    @classmethod
    def from_path(cls, path: Path) -> Self:
        """Return a copy of the file at `path`. Raises `OSError` or `ValueError` if it is missing or not Parquet."""
        with path.open("rb") as source:
            curve_file = cls(source)
        curve_file._open_reader()
        return curve_file

    @classmethod
    def from_curves(cls, key_table: DataFrame, metrics: Sequence[str], curves: Iterable[Curve]) -> Self:
        """Return the file of `curves`, one for each row of `key_table`, whose columns it repeats.

        The curve of a failed run is empty. Those of `metrics` that a curve lacks are NaN.
        """
        import pyarrow as pa
        from pyarrow.parquet import ParquetWriter

        curve_file, keys = cls(), pa.Table.from_pandas(key_table, preserve_index=False).replace_schema_metadata()
        types = {name: np.int64 if name in _INTEGER_COLUMNS else np.float64 for name in (*PROGRESS_COLUMNS, *metrics)}
        schema = pa.schema([*keys.schema, *((name, pa.from_numpy_dtype(dtype)) for name, dtype in types.items())])
        with ParquetWriter(curve_file._file, schema, compression="zstd", use_dictionary=keys.column_names) as writer:
            for batch in batched(enumerate(curves), _RUNS_PER_ROW_GROUP, strict=False):
                rows, group = zip(*batch, strict=True)
                lengths = [len(curve.get("round", ())) for curve in group]
                columns = [_join_column(group, lengths, name).astype(dtype) for name, dtype in types.items()]
                writer.write_table(pa.table([*keys.take(np.repeat(rows, lengths)).columns, *columns], schema=schema))
        return curve_file

    def _open_reader(self) -> ParquetFile:
        from pyarrow.parquet import ParquetFile

        return ParquetFile(self._file, pre_buffer=False)

    def list_metrics(self) -> list[str]:
        """Return the names of the per-round metrics."""
        names = self._open_reader().schema_arrow.names
        return names[names.index(PROGRESS_COLUMNS[-1]) + 1 :]

    def read_table(self) -> DataFrame:
        """Return the entire table."""
        return self._open_reader().read(use_threads=False).to_pandas()

    def iter_runs(self, x: str, y: str) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yield the `row` of each run that has a curve, with its columns `x` and `y` as floats."""
        reader = self._open_reader()
        for index in range(reader.num_row_groups):
            group = reader.read_row_group(index, list(dict.fromkeys(["row", x, y])), use_threads=False)
            rows, starts = np.unique(group["row"].to_numpy(), return_index=True)
            columns = (np.split(group[name].to_numpy().astype(float), starts[1:]) for name in (x, y))
            yield from zip(rows.tolist(), *columns, strict=False)

    def write_copy(self, path: Path) -> None:
        """Write the file to `path`."""
        self._file.seek(0)
        with path.open("wb") as destination:
            shutil.copyfileobj(self._file, destination)


def _join_column(curves: Sequence[Mapping[str, np.ndarray]], lengths: Sequence[int], name: str) -> np.ndarray:
    """Return the column `name` of all `curves`, with `lengths` NaN values for each that lacks it."""
    parts = zip(curves, lengths, strict=True)
    return np.concatenate([curve[name] if name in curve else np.full(length, np.nan) for curve, length in parts])

"""The append-only log of a sweep's rows, from which an interrupted sweep resumes."""

import hashlib
import json
from contextlib import suppress
from io import SEEK_END
from typing import IO, Any

from wsnsim.experiments.jobs import Row


class Journal:
    """JSON lines of `[key, row]`. A truncated line is skipped, and the last line of a key overrides earlier ones.

    Each distinct value of the rows' `versions` is stored once, on a line whose key those rows refer to.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._offsets: dict[str, int] = {}
        self._failed_keys: set[str] = set()
        offset = file.seek(0)
        for line in file:
            with suppress(ValueError, TypeError):
                key, row = json.loads(line)
                self._index_row(key, row, offset)
            offset += len(line)
        if offset and not line.endswith(b"\n"):
            file.write(b"\n")

    def _index_row(self, key: str, row: Row, offset: int) -> None:
        self._offsets[key] = offset
        (self._failed_keys.add if row.get("status") == "failed" else self._failed_keys.discard)(key)

    def add_row(self, key: str, row: Row) -> None:
        """Append `row` under `key`."""
        if versions := row.get("versions"):
            digest = hashlib.sha256(json.dumps(versions).encode()).hexdigest()
            if (versions_key := f"versions/{digest[:16]}") not in self._offsets:
                self._append_line(versions_key, versions)
            row = row | {"versions": versions_key}
        self._append_line(key, row)

    def _append_line(self, key: str, row: dict[str, Any]) -> None:
        offset = self._file.seek(0, SEEK_END)
        self._file.write(json.dumps([key, row], separators=(",", ":")).encode() + b"\n")
        self._file.flush()
        self._index_row(key, row, offset)

    def is_finished(self, key: str) -> bool:
        """Return whether the latest row under `key` is that of a successful run."""
        return key in self._offsets and key not in self._failed_keys

    def __getitem__(self, key: str) -> Row:
        row = self._read_line(key)
        if versions_key := row.get("versions"):
            # If that line is corrupt, the versions are unknown.
            row["versions"] = self._read_line(versions_key) if versions_key in self._offsets else None
        return row

    def _read_line(self, key: str) -> dict[str, Any]:
        self._file.seek(self._offsets[key])
        return json.loads(self._file.readline())[1]

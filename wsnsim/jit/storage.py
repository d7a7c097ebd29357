"""The kernel cache on disk: one immutable file per key, so that processes need no lock.

A file system error never reaches the caller. It only makes an entry a cache miss.
"""

import os
import tempfile
import uuid
import zlib
from contextlib import suppress
from pathlib import Path

import numba

MAX_CACHE_BYTES = 128 * 2**20
_SUFFIX = ".kernel"


def _list_cache_directories() -> list[Path]:
    """Return the candidate directories, in order of preference."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "wsnsim")]
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    candidates = user_cache / "wsnsim" / "kernels", Path(__file__).parent / "__pycache__"
    return [directory for directory in candidates if directory.is_absolute()]


def is_cache_writable() -> bool:
    """Return whether a cache directory accepts data now."""
    for directory in _list_cache_directories():
        with suppress(OSError):
            directory.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=directory) as probe:
                probe.write(bytes(2**16))
            return True
    return False


def read_entry(key: str) -> bytes | None:
    """Return the data stored under `key`, or None if it is absent or fails zlib's checksum."""
    for directory in _list_cache_directories():
        path = directory / f"{key}{_SUFFIX}"
        with suppress(OSError, zlib.error):
            data = zlib.decompress(path.read_bytes())
            with suppress(OSError):
                os.utime(path)
            return data
    return None


def write_entry(key: str, data: bytes) -> None:
    """Store `data` under `key` atomically, in the first directory that accepts it."""
    for directory in _list_cache_directories():
        partial_path = directory / f"partial-{uuid.uuid4().hex}{_SUFFIX}"
        try:
            directory.mkdir(parents=True, exist_ok=True)
            partial_path.write_bytes(zlib.compress(data, level=1))
            partial_path.replace(directory / f"{key}{_SUFFIX}")
            _evict_entries(directory)
            return
        except OSError:
            with suppress(OSError):
                partial_path.unlink()


def _evict_entries(directory: Path) -> None:
    """Delete the least recently used entries of `directory` beyond `MAX_CACHE_BYTES`."""
    statuses = {}
    for path in directory.glob(f"*{_SUFFIX}"):
        with suppress(OSError):  # Another process may have evicted it.
            statuses[path] = path.stat()
    total_bytes = 0
    for path in sorted(statuses, key=lambda path: statuses[path].st_mtime_ns, reverse=True):
        total_bytes += statuses[path].st_size
        if total_bytes > MAX_CACHE_BYTES:
            with suppress(OSError):
                path.unlink()

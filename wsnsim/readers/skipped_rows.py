"""The count of the rows that are skipped in the files of a network, for the summary of a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import SupportsInt

_COUNTS: ContextVar[dict[tuple[Path, str], int]] = ContextVar("skipped_row_counts")


@contextmanager
def collect_skipped_rows() -> Iterator[dict[tuple[Path, str], int]]:
    """Yield a dict that receives the counts by file and cause, so that a file that is read twice counts once."""
    with _COUNTS.set(counts := dict[tuple[Path, str], int]()):
        yield counts


def record_skipped_rows(path: Path, cause: str, row_count: SupportsInt) -> None:
    """Record that `row_count` rows of `path` were skipped for `cause`, if counts are being collected."""
    _COUNTS.get({})[path, cause] = int(row_count)

"""Atomic replacement of a single file, and the error messages for failed writes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wsnsim.errors import InputError
from wsnsim.scenario.temporary import create_temporary_directory

OVERWRITE_HINT = "choose another directory with --out, or use --force"
SEPARATE_DIRECTORY_HINT = "a run and a sweep cannot share a directory, so choose another with --out"


@contextmanager
def replace_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, and rename it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with create_temporary_directory(path.parent) as directory:
        yield (staged_path := directory / path.name)
        staged_path.replace(path)


@contextmanager
def convert_write_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError` in the block to an `InputError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot write there: {describe_os_error(error)}") from None


def describe_os_error(error: OSError) -> str:
    """Return the operating system's message for `error`, without text that a library added."""
    return os.strerror(error.errno) if error.errno else str(error)

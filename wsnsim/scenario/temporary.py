"""Temporary directories beside an output, and the removal of those that killed processes left.

A process holds a file lock in each of its directories. The operating system releases the lock however the process ends,
so a directory whose lock is free is abandoned.
"""

import json
import os
import shutil
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

HIDDEN_PREFIX = ".wsnsim-"
"""The prefix of the names of wsnsim's working files."""

_PREFIX = f"{HIDDEN_PREFIX}tmp-"
_LOCK, _HOST, _JOURNAL, _CONTENTS = "lock", "host", "moves.json", "contents"
_UNVERIFIED_TIMEOUT_S = 24 * 3600
"""The age at which a directory counts as abandoned where a lock cannot prove it."""

type Moves = list[tuple[Path, Path]]


@contextmanager
def create_temporary_directory(parent: Path) -> Iterator[Path]:
    """Yield an empty directory under `parent`, and remove it after the block."""
    remove_abandoned_directories(parent)
    root = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    with ExitStack() as stack:
        stack.callback(_remove_directory, root)
        # The host file appears only once the lock is held, and never without support for locks.
        with suppress(OSError, NotImplementedError):
            stack.enter_context(_lock_directory(root))
            (root / _HOST).write_text(socket.gethostname(), encoding="utf-8")
        (root / _CONTENTS).mkdir()
        yield root / _CONTENTS


def move_files(moves: Moves, temporary_directory: Path) -> None:
    """Rename each source in `moves` to its target: all of them or, after an interruption, none.

    The last target must exist only before the first move and after the last. If the process is killed in between, the
    process that removes `temporary_directory` first rolls back the moves.
    """
    root = temporary_directory.parent.resolve()
    relative = [[os.path.relpath(path.parent.resolve() / path.name, root) for path in move] for move in moves]
    staged_journal = temporary_directory / _JOURNAL
    staged_journal.write_text(json.dumps(relative), encoding="utf-8")
    staged_journal.replace(root / _JOURNAL)
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(target)
    except BaseException:
        _roll_back(moves)
        (root / _JOURNAL).unlink()
        raise
    (root / _JOURNAL).unlink()


def remove_abandoned_directories(parent: Path) -> None:
    """Remove the temporary directories in `parent` that no live process uses."""
    for root in parent.glob(f"{_PREFIX}*/"):
        with suppress(OSError, NotImplementedError):
            status = root.lstat()
            if root.is_symlink() or (hasattr(os, "getuid") and status.st_uid != os.getuid()):
                continue
            is_expired = time.time() - status.st_mtime > _UNVERIFIED_TIMEOUT_S
            # A network file system may not show the locks of another host.
            if is_expired or (root / _HOST).read_bytes() == socket.gethostname().encode():
                with _lock_directory(root):
                    _remove_directory(root)


@contextmanager
def _lock_directory(root: Path) -> Iterator[None]:
    """Hold the lock of `root`. Raises `TimeoutError`, an `OSError`, if it is held already."""
    from filelock import FileLock

    with FileLock(root / _LOCK, timeout=0):
        yield


def _remove_directory(root: Path) -> None:
    """Delete `root`, unless it holds files of an interrupted `move_files` that cannot be rolled back."""
    with suppress(OSError, ValueError):
        if (root / _JOURNAL).exists():
            moves = _read_journal(root)
            if not moves[-1][1].exists():
                _roll_back(moves)
            (root / _JOURNAL).unlink()
        # The contents are deleted first, so that a process killed here leaves a directory with its host.
        shutil.rmtree(root / _CONTENTS, ignore_errors=True)
        shutil.rmtree(root)


def _read_journal(root: Path) -> Moves:
    root = root.resolve()
    moves = [
        (Path(os.path.normpath(root / source)), Path(os.path.normpath(root / target)))
        for source, target in json.loads((root / _JOURNAL).read_bytes())
    ]
    if not moves or not all(path.is_relative_to(root.parent) for move in moves for path in move):
        raise ValueError(f"{root / _JOURNAL}: expected moves within {root.parent}")
    return moves


def _roll_back(moves: Moves) -> None:
    for source, target in reversed(moves):
        if target.exists() and not source.exists():
            target.replace(source)

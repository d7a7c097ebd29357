"""A sweep's output directory: ownership checks, locking, and archiving of earlier tables."""

import filecmp
import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout

from wsnsim.errors import InputError, format_list
from wsnsim.experiments.grid import Grid
from wsnsim.plots import list_output_files
from wsnsim.results.files import list_result_files
from wsnsim.results.sweep import (
    JOURNAL_FILE,
    MANIFEST_FILE,
    MARKER_FILE,
    SWEEP_FILES,
    SweepResult,
    load_sweep,
    write_sweep,
)
from wsnsim.scenario.atomic_write import OVERWRITE_HINT, SEPARATE_DIRECTORY_HINT, convert_write_errors
from wsnsim.scenario.temporary import HIDDEN_PREFIX, create_temporary_directory


def check_directory(directory: Path, grid: Grid, input_files: Iterable[str], force: bool) -> None:
    """Raise `InputError` if writing `grid` to `directory` would overwrite one of `input_files` or unrelated content.

    `force` permits unrelated files and a different sweep, but not a single run's result.
    """
    output_paths = {(directory / name).resolve() for name in (*SWEEP_FILES, JOURNAL_FILE)}
    for path in input_files:
        if Path(path).resolve() in output_paths:
            raise InputError(f"{path}: the sweep would replace this input file")
    with convert_write_errors(directory):
        if list_result_files(directory):
            raise InputError(f"{directory}: holds a single run; {SEPARATE_DIRECTORY_HINT}")
        if force or not directory.exists():
            return
        names = sorted(path.name for path in directory.iterdir() if not path.name.startswith(HIDDEN_PREFIX))
        identity = _read_identity(directory)
    if names and not identity:
        raise InputError(f"{directory}: holds other files ({format_list(names, 4)}); {OVERWRITE_HINT}")
    if names and identity and identity != _get_identity(grid):
        keys = format_list(identity[1:]) or "replicates alone"
        raise InputError(f"{directory}: holds a different sweep, '{identity[0]}' over {keys}; {OVERWRITE_HINT}")


def _get_identity(grid: Grid) -> list[str]:
    """Return what identifies the sweep `grid`: its name, then its sorted varied keys."""
    return [grid.name, *sorted(grid.cells)]


def _read_identity(directory: Path) -> list[str] | None:
    """Return the identity of the sweep in `directory`, or None if there is no readable one."""
    try:
        if (directory / MARKER_FILE).is_file():
            return json.loads((directory / MARKER_FILE).read_bytes())
        manifest = json.loads((directory / MANIFEST_FILE).read_bytes())
        return [manifest["name"], *sorted(manifest["vary"])]
    except FileNotFoundError, ValueError, LookupError, TypeError:
        return None


@contextmanager
def lock_directory(directory: Path, grid: Grid) -> Iterator[IO[bytes]]:
    """Create and lock `directory`, mark it as belonging to `grid`, and yield its open journal file."""
    with ExitStack() as stack:
        with convert_write_errors(directory):
            directory.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(directory / f"{HIDDEN_PREFIX}lock", timeout=0))
            except Timeout:
                raise InputError(f"{directory}: another sweep is running there") from None
            if _read_identity(directory) != _get_identity(grid):
                (directory / MARKER_FILE).write_text(json.dumps(_get_identity(grid)))
            journal_file = stack.enter_context((directory / JOURNAL_FILE).open("a+b"))
        yield journal_file


def store_tables(sweep: SweepResult, directory: Path) -> Path | None:
    """Write the tables of `sweep` to `directory`, and return the directory where earlier ones were archived, if any."""
    with create_temporary_directory(directory) as staging_directory:
        write_sweep(sweep, staging_directory)
        is_unchanged = filecmp.cmpfiles(staging_directory, directory, SWEEP_FILES, shallow=False)[0] == [*SWEEP_FILES]
        archive = None if is_unchanged else _remove_previous_files(directory, sweep)
        for name in SWEEP_FILES:
            (staging_directory / name).replace(directory / name)
    return archive


def _remove_previous_files(directory: Path, sweep: SweepResult) -> Path | None:
    """Delete the tables and plots in `directory` if `sweep` includes all their runs, or else return their archive."""
    try:
        previous = load_sweep(directory)
        plot_files, is_superseded = list_output_files(previous), _includes_runs(sweep, previous)
    except InputError:
        plot_files, is_superseded = [], False
    # The manifest marks a complete sweep, so it is removed first and written last.
    names = [name for name in (*SWEEP_FILES[::-1], *plot_files) if (directory / name).is_file()]
    candidates = (directory / "earlier" / str(number) for number in count(1))
    archive = None if is_superseded or not names else next(path for path in candidates if not path.exists())
    for name in names:
        if archive:
            (archive / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).replace(archive / name)
        else:
            (directory / name).unlink()
    return archive


def _includes_runs(sweep: SweepResult, previous: SweepResult) -> bool:
    has_all_points = set(previous.manifest["fingerprints"]) <= set(sweep.manifest["fingerprints"])
    return has_all_points and set(previous.runs["replicate"]) <= set(sweep.runs["replicate"])

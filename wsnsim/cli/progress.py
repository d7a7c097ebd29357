"""The progress bar of a single run, on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from wsnsim.cli.console import escape_unprintable
from wsnsim.jit import is_cache_writable, notify_on_compile

_REFRESH_INTERVAL_S = 0.1


@contextmanager
def show_run_progress() -> Iterator[Callable[[int, str, int, int], None] | None]:
    """Yield the progress callback for a run, or None if standard error is not a terminal."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    task_id = bar.add_task("setting up", total=None)
    refreshed_s = 0.0

    def update_bar(round_index: int, phase: str, completed_count: int, planned_count: int) -> None:
        nonlocal refreshed_s
        if time.monotonic() > refreshed_s + _REFRESH_INTERVAL_S or not completed_count:
            refreshed_s = time.monotonic()
            bar.tasks[task_id].total = planned_count or None
            description = f"round {round_index:,}: {escape_unprintable(phase)}"
            bar.update(task_id, description=description, completed=completed_count)

    def print_compilation_notice() -> None:
        cache_status = (
            "They are cached for later runs."
            if is_cache_writable()
            else "No cache directory is writable; set NUMBA_CACHE_DIR to keep them."
        )
        console.print(f"Compiling kernels. {cache_status}", markup=False)

    with notify_on_compile(print_compilation_notice), bar if console.is_terminal else nullcontext():
        yield update_bar if console.is_terminal else None

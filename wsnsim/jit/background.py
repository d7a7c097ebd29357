"""Compilation in a child process, which passes its machine code to this one through the kernel cache.

A process locks one byte of a shared file for each kernel that it is compiling. A lock ends with its process.
"""

import multiprocessing
import signal
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any

from numba.extending import is_jitted

from wsnsim.jit import numba_internals, storage
from wsnsim.jit.parallel import get_thread_count

type Job = tuple[Any, tuple[Any, ...]]
"""A kernel, and the argument types to compile it for."""


@contextmanager
def compile_in_background(jobs: Iterator[Job]) -> Iterator[None]:
    """Compile `jobs` in order in a child process, while the body runs.

    The body waits for a kernel that the child is compiling, and compiles any other itself. No child starts if the first
    job is cached, if there is no second core or writable cache, or where a fork is unsafe.
    """
    can_fork = sys.platform == "linux" and len(sys._current_frames()) == 1 and get_thread_count() > 1
    with ExitStack() as stack:
        if can_fork and _needs_compilation(*(first_job := next(jobs))) and storage.is_cache_writable():
            with suppress(OSError):
                stack.enter_context(_run_child([first_job, *jobs]))
        yield


def _needs_compilation(kernel: Any, signature: tuple[Any, ...]) -> bool:
    return is_jitted(kernel) and not kernel.signatures and not numba_internals.has_cache_entry(kernel, signature)


@contextmanager
def _run_child(jobs: list[Job]) -> Iterator[None]:
    """Run `_compile_jobs` in a child process during the body, and make the kernels of `jobs` take their locks."""
    with tempfile.TemporaryFile() as lock_file, ExitStack() as stack:
        child = multiprocessing.get_context("fork").Process(target=_compile_jobs, args=(jobs, lock_file))
        # Python drops an interrupt that arrives in a fork's callbacks. The child keeps the signal blocked.
        previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            child.start()
            stack.callback(child.join)
            stack.callback(child.kill)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
        for index, (kernel, _) in enumerate(jobs):
            stack.callback(setattr, kernel, "compile", kernel.compile)
            kernel.compile = _lock_job(lock_file, index)(kernel.compile)
        yield
        with _lock_job(lock_file, 0):
            pass  # Without the first job, every short run that does not call its kernel would start a child.


def _compile_jobs(jobs: list[Job], lock_file: IO[bytes]) -> None:
    """Compile those of `jobs` that the parent is not compiling. The parent reports any error or warning itself."""
    with suppress(BaseException), warnings.catch_warnings(action="ignore"):
        for index, (kernel, signature) in enumerate(jobs):
            with suppress(BlockingIOError), _lock_job(lock_file, index, is_blocking=False):
                kernel.compile(signature)


@contextmanager
def _lock_job(lock_file: IO[bytes], index: int, is_blocking: bool = True) -> Iterator[None]:
    """Hold the lock of job `index`. Unless `is_blocking`, raise `BlockingIOError` if the other process holds it."""
    import fcntl  # Windows lacks it.

    fcntl.lockf(lock_file, fcntl.LOCK_EX | (0 if is_blocking else fcntl.LOCK_NB), 1, index)
    try:
        yield
    finally:
        fcntl.lockf(lock_file, fcntl.LOCK_UN, 1, index)

"""Parallel execution of kernels on a thread pool."""

import os
from collections.abc import Callable
from concurrent import futures
from functools import cache

import numba

_MAX_THREADS = 64


def get_thread_count() -> int:
    """Return the number of threads that a kernel may use: `OMP_NUM_THREADS`, or else the number of cores."""
    setting = os.environ.get("OMP_NUM_THREADS", "")
    return min(max(int(setting) if setting.isdecimal() else numba.config.NUMBA_DEFAULT_NUM_THREADS, 1), _MAX_THREADS)


def run_in_parallel[T](
    function: Callable[[int], T], thread_count: int, cancel: Callable[[], object] = tuple
) -> list[T]:
    """Return `function(index)` for each index below `thread_count`, each called on its own thread.

    If a call raises or is interrupted, `cancel` is called. It must unblock the calls that wait for the failed one.
    """

    def call_or_cancel(index: int) -> T:
        try:
            return function(index)
        except BaseException:
            cancel()
            raise

    pending: list[futures.Future[T]] = []
    try:
        pending.extend(_get_pool(os.getpid()).submit(call_or_cancel, index) for index in range(1, thread_count))
        return [function(0), *(future.result() for future in pending)]
    except BaseException:
        cancel()
        futures.wait(pending)
        raise


@cache
def _get_pool(process_id: int) -> futures.ThreadPoolExecutor:
    """Return the pool of `process_id`. Threads do not survive a fork, and not all of Numba's pools are fork-safe."""
    return futures.ThreadPoolExecutor(_MAX_THREADS, "wsnsim")

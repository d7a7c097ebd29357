"""Execution of jobs on this machine, in joblib's worker processes.

Each process has its own executor. In a shared pool, a crash would fail all pending jobs, without identifying the job
that caused it.
"""

import os
import signal
import threading
import time
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing, suppress

import psutil
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from wsnsim.experiments.bundle import WorkerBundle
from wsnsim.experiments.jobs import Job, Row, create_failed_row, install_bundle, run_job

type JobResults = Generator[tuple[Job, Row]]
WORKER_DIED_MESSAGE = "its worker died: the run crashed the process, ran out of memory, or was killed"
_IDLE_TIMEOUT_S = 60
_SINGLE_THREAD_ENVIRONMENT = {
    f"{library}_THREADS": "1" for library in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "NUMBA_NUM", "VECLIB_MAXIMUM")
}
"""Applied for any number of workers, so that the order of floating-point sums does not depend on it."""


class Worker:
    """One child process, which is started on demand and replaced if it dies."""

    def __init__(self, bundle: WorkerBundle) -> None:
        self._bundle = bundle
        self._executor: ProcessPoolExecutor | None = None
        self._future: Future[Row] | None = None

    def submit_job(self, job: Job) -> Future[Row]:
        """Start `job`, and return the future of its row."""
        if self._executor:
            with suppress(BrokenProcessPool):
                self._future = self._executor.submit(run_job, job)
                return self._future
        self.close()
        self._executor = ProcessPoolExecutor(
            max_workers=1,
            timeout=_IDLE_TIMEOUT_S,
            initializer=_initialize_process,
            initargs=(self._bundle, os.getpid()),
            env=_SINGLE_THREAD_ENVIRONMENT,
        )
        self._future = self._executor.submit(run_job, job)
        return self._future

    def wait_for_row(self, future: Future[Row]) -> Row:
        """Return the result of `future`, or a failed row if the process died."""
        try:
            return future.result()
        except BrokenProcessPool:
            self.close()
            return create_failed_row(WORKER_DIED_MESSAGE)

    def close(self) -> None:
        """Kill the process, if there is one."""
        executor, self._executor = self._executor, None
        if executor:
            # loky's manager thread prints a traceback if it is shut down before it has dequeued a submitted job.
            while self._future and not (self._future.running() or self._future.done()):
                time.sleep(0.001)
            executor.shutdown(kill_workers=True)


def run_jobs(jobs: Iterator[Job], bundle: WorkerBundle, worker_count: int) -> JobResults:
    """Yield each of `jobs` with its row, in completion order, from `worker_count` processes that have `bundle`.

    A worker receives its next job only after the caller has consumed its previous row.
    """
    with ExitStack() as stack:
        idle_workers = [stack.enter_context(closing(Worker(bundle))) for _ in range(worker_count)]
        pending: dict[Future[Row], tuple[Worker, Job]] = {}
        while True:
            while idle_workers and (job := next(jobs, None)):
                worker = idle_workers.pop()
                pending[worker.submit_job(job)] = worker, job
            if not pending:
                return
            for future in wait(pending, return_when=FIRST_COMPLETED).done:
                worker, job = pending.pop(future)
                yield job, worker.wait_for_row(future)
                idle_workers.append(worker)


def _initialize_process(bundle: WorkerBundle, parent_pid: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=[parent_pid], daemon=True).start()
    install_bundle(bundle)


def _exit_with_parent(parent_pid: int) -> None:
    """Exit when the process `parent_pid` does: after SIGKILL it cannot stop its workers."""
    with suppress(psutil.NoSuchProcess):
        psutil.Process(parent_pid).wait()
    os._exit(1)

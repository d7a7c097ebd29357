"""Execution of jobs on a Dask cluster.

Each thread of a Dask worker delegates its jobs to a child process, as a local sweep does. Threads therefore do not
contend for the GIL, sweeps do not share plugins, and Dask does not retry a crashing run on every worker.
"""

import multiprocessing
import shutil
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker, WorkerPlugin, as_completed, get_worker

from wsnsim.errors import InputError, RunError
from wsnsim.experiments.bundle import WorkerBundle
from wsnsim.experiments.jobs import Job, Row, create_failed_row
from wsnsim.experiments.local_backend import WORKER_DIED_MESSAGE, JobResults, Worker

_CONNECT_TIMEOUT_S = 10
_THREAD_POLL_INTERVAL_S = 2
_PENDING_JOBS_PER_THREAD = 3
_MIN_PENDING_JOBS = 64


class _BundlePlugin(WorkerPlugin):
    """A sweep's files and child processes on one Dask worker. Dask also installs it on workers that join later."""

    def __init__(self, bundle: WorkerBundle) -> None:
        self.name = f"wsnsim-{uuid.uuid4().hex}"
        self._bundle = bundle
        self._contents = {path: Path(path).read_bytes() for path in (*bundle.input_digests, *bundle.source_digests)}
        self._workers_by_thread: dict[int, Worker] = {}

    def setup(self, worker: Any) -> None:
        # multiprocessing forbids a daemon to have children, which could be orphaned. Ours exit with their parent.
        multiprocessing.current_process().daemon = False
        self._directory = Path(tempfile.mkdtemp(prefix="wsnsim-", dir=worker.local_directory))
        paths = {path: str(self._relocate_path(path)) for path in (*self._contents, *self._bundle.import_directories)}
        for path in list(self._contents):
            Path(paths[path]).parent.mkdir(parents=True, exist_ok=True)
            Path(paths[path]).write_bytes(self._contents.pop(path))
        self._bundle = replace(self._bundle, relocated_paths=paths)

    def _relocate_path(self, path: str) -> Path:
        parts = Path(path).parts[Path(path).is_absolute() :]
        return self._directory.joinpath(*("_up" if part == ".." else part for part in parts))

    def run_job(self, job: Job) -> Row:
        """Run `job` in the calling thread's child process, and return its row."""
        worker = self._workers_by_thread.setdefault(threading.get_ident(), Worker(self._bundle))
        return worker.wait_for_row(worker.submit_job(job))

    def teardown(self, worker: Any) -> None:
        for child in list(self._workers_by_thread.values()):
            child.close()
        shutil.rmtree(self._directory, ignore_errors=True)


def _run_task(plugin_name: str, job_fields: tuple[str, str, int]) -> Row:
    plugin: Any = get_worker().plugins[plugin_name]
    return plugin.run_job(Job(*job_fields))


def run_jobs(
    jobs: Iterator[Job], bundle: WorkerBundle, scheduler: str | Client, on_message: Callable[[str], None]
) -> JobResults:
    """Yield each of `jobs` with its row, in completion order.

    `bundle` is sent to every worker. `scheduler` is an address, or a client that is left open. `on_message` receives
    status messages.
    """
    with ExitStack() as stack:
        client = stack.enter_context(_connect_client(scheduler)) if isinstance(scheduler, str) else scheduler
        plugin = _BundlePlugin(bundle)
        try:
            stack.callback(_unregister_plugin, client, plugin.name)
            client.register_plugin(plugin)
            if not client.nthreads():
                on_message("The scheduler has no workers yet; waiting for one.")
            yield from _stream_jobs(client, plugin.name, jobs)
        except (OSError, CancelledError) as error:
            raise RunError(
                f"lost the connection to the Dask cluster ({type(error).__name__}); the same command resumes the sweep"
            ) from None
        except ImportError as error:
            raise RunError(f"the Dask scheduler and its workers need wsnsim: {error}") from None


def _connect_client(address: str) -> Client:
    try:
        return Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot connect to a Dask scheduler at {address}: {error}") from None


def _unregister_plugin(client: Client, plugin_name: str) -> None:
    if client.status == "running":
        with suppress(OSError, ValueError):
            client.unregister_worker_plugin(plugin_name)


def _stream_jobs(client: Client, plugin_name: str, jobs: Iterator[Job]) -> JobResults:
    """Yield each of `jobs` with its row. Only a few jobs per thread are pending at a time, which bounds memory."""
    pending: dict[Any, Job] = {}
    completions = as_completed(loop=client.loop, with_results=True, raise_errors=False)
    max_pending, polled_s = 0, -float("inf")
    try:
        while True:
            if time.monotonic() > polled_s + _THREAD_POLL_INTERVAL_S:
                max_pending = max(_MIN_PENDING_JOBS, _PENDING_JOBS_PER_THREAD * sum(client.nthreads().values()))
                polled_s = time.monotonic()
            for job in islice(jobs, max(max_pending - len(pending), 0)):
                future = client.submit(_run_task, plugin_name, tuple(job), pure=False)
                pending[future] = job
                completions.add(future)
            if not pending:
                return
            future, outcome = next(completions)
            yield pending.pop(future), _to_row(outcome)
            future.release()
    finally:
        for future in pending:
            future.release()


def _to_row(outcome: Any) -> Row:
    """Return the row for a task's `outcome`: its return value, its exception, or an `exc_info` tuple."""
    if isinstance(outcome, dict):
        return outcome
    error = outcome[1] if isinstance(outcome, tuple) else outcome
    if isinstance(error, CancelledError):
        raise error
    message = WORKER_DIED_MESSAGE if isinstance(error, KilledWorker) else f"{type(error).__name__}: {error}"
    return create_failed_row(message)

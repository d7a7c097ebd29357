"""`wsnsim.sweep`, and the steps of it that the command line shares."""

import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import joblib
import psutil

from wsnsim import api
from wsnsim.errors import InputError, NotConvergedWarning, RunError
from wsnsim.experiments import local_backend, sweep_directory
from wsnsim.experiments.bundle import WorkerBundle
from wsnsim.experiments.data_counts import DataMismatchWarning, describe_data_mismatch
from wsnsim.experiments.grid import Grid, Point, build_grid
from wsnsim.experiments.jobs import Job, Row
from wsnsim.experiments.journal import Journal
from wsnsim.experiments.progress import ProgressListener
from wsnsim.experiments.tables import build_curve_file, build_tables
from wsnsim.results.result import FORMAT_VERSION
from wsnsim.results.sweep import SweepResult, describe_mixed_versions
from wsnsim.scenario.atomic_write import describe_os_error
from wsnsim.simulation.scenario import ScenarioLike


class FailedRunsWarning(UserWarning):
    """Some runs of a sweep failed. The `message` column of their rows has the errors."""


class MixedVersionsWarning(UserWarning):
    """The rows of a sweep come from different versions of Python or of a library."""


@dataclass(frozen=True)
class SweepOptions:
    """The arguments of `sweep` that do not define its grid."""

    plugins: tuple[Path, ...] = ()
    jobs: int | None = None
    scheduler: Any = None
    plots: bool = True
    force: bool = False

    def __post_init__(self) -> None:
        if self.jobs is not None and (not isinstance(self.jobs, int) or self.jobs < 1):
            raise InputError(f"jobs should be 1 or more, not {self.jobs}; the default is all cores")
        if self.jobs and self.scheduler:
            raise InputError("give jobs or a scheduler, not both: a cluster has its own workers")


def sweep(
    scenario: ScenarioLike,
    out: api.AnyPath | None = None,
    *,
    vary: Mapping[str, Any] | None = None,
    zip: Sequence[Sequence[str]] | None = None,
    replicates: int | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
    settings: Mapping[str, Any] | None = None,
    plugins: api.PluginPaths = (),
    plots: bool = True,
    force: bool = False,
) -> SweepResult:
    """Run `scenario` at every combination of the varied values, and return the tables of runs and points.

    `vary`, `zip` and `replicates` extend the scenario's `sweep` section. `jobs` is the number of local workers, and
    `scheduler` is the address of a Dask scheduler, or a Dask client. With `out`, each row is stored when its run
    finishes, and repeating the call executes only the missing runs. The other parameters are as for `wsnsim.run`.

    A failed run becomes a row, and causes a `FailedRunsWarning`. Points that use different data cause a
    `DataMismatchWarning` before the first run.
    """
    options = SweepOptions(api.list_plugin_paths(plugins), jobs, scheduler, plots, force)
    document = api.read_document(scenario, settings)
    api.load_plugins(options.plugins)
    grid = build_grid(document, vary or {}, replicates, zip)
    result = execute_sweep(grid, None if out is None else Path(out), options, ProgressListener())
    if result.failed:
        warnings.warn(describe_failures(result), FailedRunsWarning, stacklevel=2)
    if result.unconverged:
        warnings.warn(describe_unconverged_runs(result), NotConvergedWarning, stacklevel=2)
    return result


def describe_failures(result: SweepResult) -> str:
    """Return the number of failed runs in `result`, with the first error message."""
    return f"{result.failed:,} of {len(result.runs):,} runs failed; the first: {result.failures['message'].iloc[0]}"


def describe_unconverged_runs(result: SweepResult) -> str:
    """Return the warning message for the unconverged runs of `result`."""
    return f"{result.unconverged:,} of {len(result.runs):,} runs did not converge"


def execute_sweep(grid: Grid, directory: Path | None, options: SweepOptions, listener: ProgressListener) -> SweepResult:
    """Execute the runs of `grid` that the journal in `directory` lacks, write the outputs, and return the result.

    Nothing is stored if `directory` is None. `options` selects the backend, and `listener` receives the progress.
    """
    bundle = WorkerBundle.from_points(grid.points, options.plugins)
    fingerprints = [bundle.compute_fingerprint(point) for point in grid.points]
    # Points that differ only in a key that their kind ignores share their runs.
    distinct_points = dict(zip(fingerprints, grid.points, strict=True))
    if directory:
        sweep_directory.check_directory(directory, grid, bundle.input_digests, options.force)
    run_memory_bytes = _check_points(grid, distinct_points.values(), listener)
    with _open_journal(grid, directory) as journal:
        missing_count = sum(1 for _ in _iter_missing_jobs(distinct_points, grid.replicates, journal))
        if finished_count := len(distinct_points) * len(grid.replicates) - missing_count:
            subject = "1 run is" if finished_count == 1 else f"{finished_count:,} runs are"
            listener.on_message(f"Resuming: {subject} done, {missing_count:,} to do.")
        if missing_count:
            jobs = _iter_missing_jobs(distinct_points, grid.replicates, journal)
            worker_count = min(options.jobs or _choose_worker_count(run_memory_bytes), missing_count)
            listener.on_progress(0, missing_count)
            with closing(_dispatch_jobs(jobs, bundle, worker_count, options.scheduler, listener)) as job_results:
                for completed_count, (job, row) in enumerate(job_results, 1):
                    journal.add_row(job.journal_key, row)
                    listener.on_progress(completed_count, missing_count)
        result = _build_result(grid, bundle, fingerprints, journal)
        if directory and (archive := sweep_directory.store_tables(result, directory)):
            listener.on_message(f"The previous tables contain other runs, and were moved to {archive}.")
        if directory and options.plots and (plot_error := api.try_write_plots(result, directory)):
            raise api.create_plot_error(directory, plot_error) from plot_error
    if result.mixed_versions:
        listener.on_warning(MixedVersionsWarning(describe_mixed_versions(result.mixed_versions)))
    return result


def _check_points(grid: Grid, points: Iterable[Point], listener: ProgressListener) -> float:
    """Set up the first replicate of the `points` of `grid`, and return the largest memory estimate in bytes.

    Raises `InputError` for an invalid input file, and warns `listener` if the data counts differ.
    """
    memory_bytes, counts_by_point = 1.0, {}
    for point in points:
        if setup := grid.set_up_point(point):
            memory_bytes = max(memory_bytes, setup.memory_bytes)
            counts_by_point[grid.describe_point(point.indices)] = setup.readings.summary_counts
    if message := describe_data_mismatch(counts_by_point):
        listener.on_warning(DataMismatchWarning(message))
    return memory_bytes


def _choose_worker_count(run_memory_bytes: float) -> int:
    """Return the core count, reduced until that many runs of `run_memory_bytes` fit in the available memory."""
    return max(1, min(joblib.cpu_count(), int(psutil.virtual_memory().available / run_memory_bytes)))


@contextmanager
def _open_journal(grid: Grid, directory: Path | None) -> Iterator[Journal]:
    try:
        with sweep_directory.lock_directory(directory, grid) if directory else tempfile.TemporaryFile() as file:
            yield Journal(file)
    except OSError as error:
        raise RunError(f"{directory or 'the sweep'}: stopped: {describe_os_error(error)}") from None


def _format_journal_key(fingerprint: str, replicate: int) -> str:
    return f"{fingerprint}/{replicate}"


def _iter_missing_jobs(points: Mapping[str, Point], replicates: range, journal: Journal) -> Iterator[Job]:
    """Yield a job for each of `replicates` and `points`, keyed by fingerprint, that `journal` has not finished."""
    for replicate in replicates:
        for fingerprint, point in points.items():
            if not journal.is_finished(key := _format_journal_key(fingerprint, replicate)):
                yield Job(key, point.scenario_json, replicate)


def _dispatch_jobs(
    jobs: Iterator[Job], bundle: WorkerBundle, worker_count: int, scheduler: Any, listener: ProgressListener
) -> local_backend.JobResults:
    if not scheduler:
        return local_backend.run_jobs(jobs, bundle, worker_count)
    try:
        from wsnsim.experiments import dask_backend
    except ImportError:
        raise InputError('a scheduler needs Dask: in the clone, pip install ".[cluster]"') from None
    return dask_backend.run_jobs(jobs, bundle, scheduler, listener.on_message)


def _build_result(grid: Grid, bundle: WorkerBundle, fingerprints: list[str], journal: Journal) -> SweepResult:
    def iter_rows() -> Iterator[Row]:
        for fingerprint, replicate in product(fingerprints, grid.replicates):
            yield journal[_format_journal_key(fingerprint, replicate)]

    runs, points, manifest_entries = build_tables(grid, iter_rows())
    manifest = {
        "format_version": FORMAT_VERSION,
        "name": grid.name,
        "vary": grid.cells,
        "zip": [keys for keys in grid.dimensions if len(keys) > 1],
        "replicates": len(grid.replicates),
        **manifest_entries,
        "plugins": list(bundle.plugin_paths),
        "code": bundle.code_digest,
        "files": {**bundle.input_digests, **bundle.source_digests},
        "fingerprints": fingerprints,
    }
    settings = [point.scenario_json for point in grid.points]
    return SweepResult(manifest, runs, points, settings, build_curve_file(grid, runs, iter_rows))

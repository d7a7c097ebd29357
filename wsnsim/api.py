"""`wsnsim.run` and `wsnsim.load`, and the steps that the command line and sweeps share."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from wsnsim.errors import InputError, NotConvergedWarning, RunError
from wsnsim.plots import list_output_files, write_plots_and_report
from wsnsim.protocols.plugins import load_plugin
from wsnsim.results import files, sweep
from wsnsim.results.output_directory import OutputDirectory
from wsnsim.results.result import Result
from wsnsim.scenario import Document
from wsnsim.simulation.provenance import collect_provenance
from wsnsim.simulation.scenario import Scenario, ScenarioLike, load_document, to_plain_values
from wsnsim.simulation.setup import Setup

type AnyPath = str | PathLike[str]
type PluginPaths = AnyPath | Iterable[AnyPath]


def run(
    scenario: ScenarioLike,
    out: AnyPath | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    plugins: PluginPaths = (),
    plots: bool = True,
    force: bool = False,
) -> Result:
    """Run `scenario`, the path of a YAML file or the equivalent dict, and return its result.

    `settings` overrides dotted keys, as in `{"radio.loss": 0.3}`. `plugins` is one path or several. Nothing is written
    unless `out` names a directory; `plots` adds the plots and the report, and `force` allows overwriting other content.
    A `sweep` section is ignored.

    Raises `InputError` for invalid input and `RunError` if the run fails, and warns with `NotConvergedWarning` if
    `converged` is false.
    """
    document = read_document(scenario, settings)
    output_directory = None if out is None else Path(out)
    result = execute_scenario(document, validate_document(document, plugins), output_directory, plots, force)
    if result.summary["converged"] is False:
        warnings.warn(describe_nonconvergence(result), NotConvergedWarning, stacklevel=2)
    return result


def load(folder: AnyPath) -> Result | sweep.SweepResult:
    """Return the run or the sweep that is stored in the directory `folder`."""
    directory = Path(folder)
    return sweep.load_sweep(directory) if sweep.has_finished_sweep(directory) else files.load_result(directory)


def read_document(scenario: ScenarioLike, settings: Mapping[str, Any] | None) -> Document:
    """Return the unvalidated document of `scenario`, with the dotted keys of `settings` overridden."""
    document = load_document(scenario)
    for key, value in (settings or {}).items():
        document = document.with_value(key, to_plain_values(value), "settings")
    return document


def remove_sweep_section(document: Document) -> Document:
    """Return a copy of `document` without its `sweep` section."""
    return replace(document, values={key: value for key, value in document.values.items() if key != "sweep"})


def list_plugin_paths(plugins: PluginPaths) -> tuple[Path, ...]:
    """Return `plugins`, which is one path or an iterable of paths, as a tuple of paths."""
    try:
        return tuple(map(Path, [plugins] if isinstance(plugins, str | PathLike) else plugins))
    except TypeError:
        raise InputError(f"plugins should be a path or a list of paths, not {plugins!r}") from None


def load_plugins(plugins: PluginPaths) -> None:
    """Import the files `plugins`, which register protocols and update rules."""
    for path in list_plugin_paths(plugins):
        load_plugin(path)


def validate_document(document: Document, plugins: PluginPaths = ()) -> Scenario:
    """Load `plugins`, and return `document` as a validated scenario. A `sweep` section is ignored."""
    load_plugins(plugins)
    return remove_sweep_section(document).validate(Scenario)


def execute_scenario(
    document: Document,
    scenario: Scenario,
    output_directory: Path | None = None,
    plots: bool = False,
    force: bool = False,
    on_progress: Callable[[int, str, int, int], None] | None = None,
    on_setup: Callable[[Setup], None] | None = None,
) -> Result:
    """Run `scenario`, the validated form of `document`, and return its result.

    `output_directory`, `plots` and `force` are as for `run`. `on_progress` receives the round, the phase's name, and
    the phase's completed and planned round counts. `on_setup` receives the setup before the run.
    """
    provenance = collect_provenance(scenario)
    destination = output_directory and OutputDirectory(output_directory, force, list_output_files())
    if destination:
        destination.check_writable(scenario.dump_resolved(), provenance["inputs"], document.path)
    with document.locate_errors():
        setup = Setup.from_scenario(scenario)
        if on_setup:
            on_setup(setup)
        from wsnsim.simulation.run import run_simulation  # Deferred: it loads Numba.

        result = run_simulation(setup, provenance, on_progress)
    if destination:
        if on_progress:
            on_progress(result.summary["rounds"], "writing the result", 0, 0)
        with destination.stage_files() as staging_directory:
            files.write_result(result, staging_directory)
            plot_error = try_write_plots(result, staging_directory) if plots else None
        if plot_error:
            raise create_plot_error(destination.path, plot_error) from plot_error
    return result


def try_write_plots(result: Result | sweep.SweepResult, directory: Path) -> Exception | None:
    """Write the plots and the report of `result` to `directory`, and return the exception of a failed plot, if any.

    Only `OSError` propagates, so that the caller can still commit the tables after a plotting error.
    """
    try:
        write_plots_and_report(result, directory)
    except OSError:
        raise
    except Exception as error:
        return error
    return None


def create_plot_error(directory: Path, error: Exception) -> RunError:
    """Return the error to raise when the tables are in `directory`, but a plot raised `error`."""
    return RunError(f"{directory}: written, but a plot failed: {type(error).__name__}: {error}")


def describe_nonconvergence(result: Result) -> str:
    """Return the warning message for a `result` whose `converged` is false."""
    return f"not converged: {'; '.join(result.summary['shortfalls'])}"

"""The commands `sweep` and `compare`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from wsnsim.cli import console
from wsnsim.cli.commands import (
    FileArgument,
    ForceOption,
    JobsOption,
    NoPlotsOption,
    PluginsOption,
    SettingsOption,
    get_default_directory,
    handle_interrupt,
    read_with_overrides,
)
from wsnsim.errors import InputError, RunError

_VARY_HELP = "Vary a setting over a list, or a range such as 0:0.5:0.1 or 1e-9:1e-3:log7."


def run_sweep(
    file: FileArgument,
    vary: Annotated[list[str] | None, typer.Option(metavar="KEY=A,B,C", help=_VARY_HELP)] = None,
    zipped_keys: Annotated[
        list[str] | None,
        typer.Option("--zip", metavar="KEY,KEY", help="Advance these varied keys together. Repeatable."),
    ] = None,
    replicates: Annotated[int | None, typer.Option(metavar="N", help="The number of runs of each point.")] = None,
    jobs: JobsOption = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The output directory. Default: results/NAME-sweep.")
    ] = None,
    settings: SettingsOption = None,
    plugins: PluginsOption = None,
    no_plots: NoPlotsOption = False,
    force: ForceOption = False,
) -> None:
    """Run a scenario many times with varied settings. The same command resumes."""
    with handle_interrupt("finished runs are kept, and the same command resumes the sweep"):
        from wsnsim import api
        from wsnsim.cli import sweep_console
        from wsnsim.experiments import axes, runner
        from wsnsim.experiments.grid import Grid, add_axis

        # Dask would log a traceback for a lost scheduler, which the sweep reports in one line.
        logging.getLogger("distributed.client").disabled = True
        options = runner.SweepOptions(tuple(plugins or ()), jobs, scheduler, not no_plots, force)
        document = read_with_overrides(file, settings)
        api.load_plugins(options.plugins)
        for option in vary or ():
            document = add_axis(document, *axes.parse_vary_option(option), f"--vary {option}")
        if zipped_keys:
            groups = [[key.strip() for key in option.split(",")] for option in zipped_keys]
            document = document.with_value("sweep.zip", groups, "--zip")
        if replicates is not None:
            document = document.with_value("sweep.replicates", replicates, "--replicates")
        if "sweep" not in document.values:
            raise InputError(f"{file}: has no sweep section; add one, or --vary or --replicates")
        grid = Grid(document)
        name = grid.name[:54]
        directory = out or get_default_directory(name if "sweep" in name else f"{name}-sweep")
        with sweep_console.show_sweep_progress() as listener:
            result = runner.execute_sweep(grid, directory, options, listener)
    sweep_console.print_sweep(result, directory, options.plugins)
    if result.unconverged:
        console.print_warning(f"{runner.describe_unconverged_runs(result)}; the means include them")
    if result.failed:
        raise RunError(sweep_console.format_failures(result))


def compare_sweep(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A sweep's output directory.")],
    by: Annotated[str | None, typer.Option(metavar="KEY", help="The varied key whose values to compare.")] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="VALUE", help="The value to subtract. Default: the first.")
    ] = None,
    metrics: Annotated[
        list[str] | None, typer.Option("--figure", metavar="NAME", help="A column of runs.csv to compare.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Also write the table.")] = None,
    force: ForceOption = False,
) -> None:
    """Print paired differences within a sweep, with 95 % confidence intervals."""
    from wsnsim.cli import sweep_console
    from wsnsim.experiments import comparison
    from wsnsim.results.files import write_csv
    from wsnsim.results.sweep import load_sweep
    from wsnsim.scenario import atomic_write

    if out and out.exists() and not force:
        raise InputError(f"{out}: exists; choose another name, or use --force")
    sweep = load_sweep(directory)
    by = comparison.resolve_compared_key(sweep, by)
    table = comparison.compare(sweep, by, baseline=baseline, figures=metrics)
    sweep_console.print_comparison(sweep, by, table)
    if out:
        with atomic_write.convert_write_errors(out), atomic_write.replace_file(out) as staging_path:
            write_csv(table, staging_path)

"""The Typer application, the options that its commands share, and the commands for single runs."""

import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from wsnsim.cli import console
from wsnsim.errors import RunError

if TYPE_CHECKING:
    from wsnsim.scenario import Document

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

FileArgument = Annotated[Path, typer.Argument(metavar="FILE", help="A scenario in YAML.")]
SettingsOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a setting, such as radio.loss=0.3.")
]
PluginsOption = Annotated[
    list[Path] | None, typer.Option("--plugin", metavar="FILE.py", help="Load user-defined protocols from a file.")
]
JobsOption = Annotated[
    int | None, typer.Option(metavar="N", help="The number of local workers. Default: one per core.")
]
NoPlotsOption = Annotated[bool, typer.Option("--no-plots", help="Write the tables only.")]
ForceOption = Annotated[bool, typer.Option("--force", help="Overwrite existing files.")]
FormatOption = Annotated[Literal["png", "pdf", "svg"], typer.Option(case_sensitive=False)]


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"wsnsim {version('wsnsim')}")
        raise typer.Exit


@app.callback()
def declare_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Simulate consensus and clustering in wireless sensor networks."""


@app.command("init")
def copy_scenarios(directory: Annotated[Path, typer.Argument(metavar="DIR")], force: ForceOption = False) -> None:
    """Copy the bundled scenarios to a directory."""
    from wsnsim.scenario import bundled

    copies = bundled.copy_scenarios(directory, force)
    console.print_line(f"Copied {len(copies)} files to {directory.resolve()}. Try:")
    console.print_line(f"  wsnsim run {shlex.quote(str(directory / 'hk-demo.yaml'))}")


@app.command("check")
def check_scenario(file: FileArgument, settings: SettingsOption = None, plugins: PluginsOption = None) -> None:
    """Validate a scenario, and estimate its rounds, traffic, run time and memory."""
    from wsnsim import api
    from wsnsim.simulation.setup import Setup

    document = read_with_overrides(file, settings)
    api.load_plugins(plugins or ())
    if "sweep" in document.values:
        from wsnsim.cli import sweep_console
        from wsnsim.experiments.grid import Grid

        rows = sweep_console.format_sweep_estimate(Grid(document))
    else:
        with document.locate_errors():
            rows = console.format_estimate(Setup.from_scenario(api.validate_document(document)))
    console.print_rows(f"{file} is valid", rows)


@app.command("run")
def run_scenario(
    file: FileArgument,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The output directory. Default: results/NAME.")
    ] = None,
    settings: SettingsOption = None,
    plugins: PluginsOption = None,
    no_plots: NoPlotsOption = False,
    force: ForceOption = False,
    row: Annotated[
        int | None, typer.Option(metavar="N", help="Run row N of the sweep whose directory is given as FILE.")
    ] = None,
) -> None:
    """Run a scenario, and write its result directory."""
    from wsnsim import api
    from wsnsim.cli.precompile import precompile_round_kernel
    from wsnsim.cli.progress import show_run_progress
    from wsnsim.simulation.setup import Setup

    document = read_with_overrides(file, settings, row)
    if "sweep" in document.values:
        console.print_line("note: one run, without the sweep section; `wsnsim sweep` runs that", sys.stderr)
    scenario = api.validate_document(document, plugins or ())
    directory = out or get_default_directory(scenario.name)
    setups: list[Setup] = []
    with (
        handle_interrupt("earlier results are unchanged"),
        precompile_round_kernel(scenario),
        show_run_progress() as on_progress,
    ):
        result = api.execute_scenario(document, scenario, directory, not no_plots, force, on_progress, setups.append)
    rows = [*console.format_summary(result), *console.format_cheaper_method(setups[0], result)]
    console.print_rows(console.format_headline(result), [*rows, ("result", str(directory))])
    if result.summary["converged"] is False:
        console.print_warning(api.describe_nonconvergence(result))


@app.command("plot")
def plot_result(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A result directory.")],
    format: FormatOption = "png",
    x: Annotated[
        str | None, typer.Option("--x", metavar="NAME", help="For curves: round, bytes_sent, time_s or energy_j.")
    ] = None,
    y: Annotated[str | None, typer.Option("--y", metavar="NAME", help="For curves: a per-round metric.")] = None,
    by: Annotated[list[str] | None, typer.Option(metavar="KEY", help="For curves: color by this varied key.")] = None,
    animate: Annotated[bool, typer.Option("--animate", help="Also write a GIF of a run's states over time.")] = False,
) -> None:
    """Write the plots of a stored run or sweep, and with png its report. --x, --y and --by redraw a sweep's curves."""
    from wsnsim import api, plots
    from wsnsim.scenario.atomic_write import describe_os_error

    result = api.load(directory)
    try:
        animations = [plots.write_animation(result, directory)] if animate else []
        if x or y or by:
            from wsnsim.cli.curves_plot import write_curves_plot

            paths = [write_curves_plot(result, directory, format, x=x, y=y, by=by)]
        else:
            paths = plots.write_plots_and_report(result, directory, format)
    except OSError as error:
        raise RunError(f"{directory}: cannot write the figures: {describe_os_error(error)}") from None
    for path in [*paths, *animations]:
        console.print_line(str(path))


@app.command("schema")
def print_schema(
    plugins: PluginsOption = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the reference page instead.")] = False,
) -> None:
    """Print the JSON Schema of a scenario file, for an editor."""
    from pydantic_core import to_json

    from wsnsim import api
    from wsnsim.cli import json_schema, reference

    with redirect_stdout(sys.stderr):  # A plugin's output must not corrupt the schema on stdout.
        api.load_plugins(plugins or ())
    schema = json_schema.build_scenario_schema()
    typer.echo(
        reference.render_reference(schema).encode() if markdown else to_json(schema, indent=2, inf_nan_mode="null")
    )


def read_with_overrides(path: Path, settings: list[str] | None, row: int | None = None) -> Document:
    """Return the scenario file at `path`, or `row` of the sweep there, with the `--set` options `settings` applied."""
    from wsnsim.scenario import Document

    document = Document.read_file(path) if row is None else Document(_read_sweep_row(path, row))
    return reduce(Document.with_option, settings or (), document)


def _read_sweep_row(directory: Path, row: int) -> dict[str, object]:
    from wsnsim.experiments.rerun import iter_changed_dependencies
    from wsnsim.results.sweep import load_sweep

    sweep = load_sweep(directory)
    for dependency in iter_changed_dependencies(sweep, row):
        console.print_warning(f"{dependency} has changed since the sweep; the row may differ")
    return sweep.scenario(row)


def get_default_directory(name: str) -> Path:
    """Return the output directory for the scenario `name`, sanitized so that it cannot escape `results`."""
    return Path("results", re.sub(r"[^\w.-]+", "-", name).strip(".-")[:60] or "scenario")


@contextmanager
def handle_interrupt(message: str) -> Iterator[None]:
    """On `KeyboardInterrupt`, print `message` and exit with status 130."""
    try:
        yield
    except KeyboardInterrupt:
        console.print_line(f"interrupted; {message}", sys.stderr)
        raise typer.Exit(130) from None

"""Figures and reports, built from stored results only. Matplotlib is imported on first use."""

import importlib
import pkgutil
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wsnsim.errors import InputError, format_suggestion
from wsnsim.plots import figures, sweeps
from wsnsim.results.result import Result
from wsnsim.results.sweep import SweepResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FORMATS = ("png", "pdf", "svg")
REPORT_FILE_NAME = "report.html"
ANIMATION_PATH = "plots/animation.gif"
_FIGURE_PATH = "plots/{name}.{format}"


def list_figure_names() -> list[str]:
    """Return the names of a run's figures: the modules of `wsnsim.plots.figures`."""
    return sorted(module.name for module in pkgutil.iter_modules(figures.__path__))


def list_output_files(sweep: SweepResult | None = None) -> list[str]:
    """Return every relative path that this package can write for `sweep`, or a run."""
    names = sweeps.get_plot_builders(sweep) if sweep else list_figure_names()
    paths = [_FIGURE_PATH.format(name=name, format=format) for name in names for format in FORMATS]
    return [*paths, REPORT_FILE_NAME, *([] if sweep else [ANIMATION_PATH])]


def draw(result: Result | SweepResult, directory: str | PathLike[str], format: str = "png") -> list[Path]:
    """Write the figures of `result` to `directory/plots` in `format`, and return their paths."""
    if format not in FORMATS:
        raise InputError(f"unknown format '{format}'; {format_suggestion(format, FORMATS)}")
    from wsnsim.plots import output, style

    paths = []
    with style.applied():
        for name, build_figure in _get_figure_builders(result).items():
            if (figure := build_figure()) is not None:
                paths.append(Path(directory, _FIGURE_PATH.format(name=name, format=format)))
                output.save(figure, paths[-1])
    return paths


def write_plots_and_report(result: Result | SweepResult, directory: Path, format: str = "png") -> list[Path]:
    """Call `draw`, add the HTML report if `format` is PNG, and return all paths written."""
    paths = draw(result, directory, format)
    if format != "png":
        return paths
    from wsnsim.plots import output, report

    output.write_atomically(report.render_report(result, paths), directory / REPORT_FILE_NAME)
    return [*paths, directory / REPORT_FILE_NAME]


def write_animation(result: Result | SweepResult, directory: str | PathLike[str]) -> Path:
    """Write a GIF of the states of the run `result` to `directory/plots`, and return its path."""
    if isinstance(result, SweepResult):
        raise InputError(f"{directory}: a sweep stores no states to animate; `wsnsim run DIR --row N` repeats one run")
    from wsnsim.plots import animation

    animation.write_animation(result, path := Path(directory, ANIMATION_PATH))
    return path


def build_plot(result: Result | SweepResult, name: str, ax: Axes | None, options: dict[str, Any]) -> Figure:
    """Return the figure `name` of `result` under `options`, drawn into `ax` if given. This implements `result.plot`."""
    from wsnsim.plots import options as plot_options

    builders = sweeps.get_plot_builders(result) if isinstance(result, SweepResult) else _get_figure_builders(result)
    return plot_options.build_plot(builders, name, ax, options)


def render_summary(result: Result | SweepResult) -> str:
    """Return the summary table of `result` as an HTML fragment."""
    from wsnsim.plots import report

    return report.render_summary(result)


def _get_figure_builders(result: Result | SweepResult) -> dict[str, sweeps.FigureBuilder]:
    if isinstance(result, SweepResult):
        return sweeps.get_figure_builders(result)
    return {
        name: partial(importlib.import_module(f"{figures.__name__}.{name}").figure, result)
        for name in list_figure_names()
    }

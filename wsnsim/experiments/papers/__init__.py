"""Reproduction of the two papers' figures from bundled scenarios, with a table of reported and measured values."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from wsnsim.errors import InputError, format_suggestion
from wsnsim.experiments.papers import consensus, ensemble, hk
from wsnsim.experiments.papers.figure_runner import FigureRunner, MissingDataError
from wsnsim.experiments.papers.findings import Reproduction
from wsnsim.experiments.papers.table import FindingsTable
from wsnsim.experiments.progress import ProgressListener
from wsnsim.plots import output, style

FIGURES: dict[str, Callable[[FigureRunner], Reproduction]] = {
    "hk-2": hk.reproduce_opinions,
    "hk-3": hk.reproduce_epsilon_sweep,
    "hk-4": hk.reproduce_kmeans_comparison,
    "hk-5": hk.reproduce_refinement,
    "hk-6": hk.reproduce_outliers,
    "hk-7": hk.reproduce_distributed,
    "ensemble-1": ensemble.reproduce_local_matrices,
    "ensemble-2": ensemble.reproduce_mean_matrices,
    "ensemble-5": consensus.reproduce_network,
    "ensemble-6": consensus.reproduce_optimal_weight,
    "ensemble-7": consensus.reproduce_topologies,
    "ensemble-8": ensemble.reproduce_digits,
    "ensemble-9": ensemble.reproduce_corel,
}
_DPI = 160


def select_figures(selectors: Iterable[str]) -> list[str]:
    """Return the names of the figures that match `selectors`, or all names if there is no selector.

    A selector names a figure, as in hk-4, HK4 or hk-fig4, or an entire paper.
    """
    papers = {name: name.partition("-")[0] for name in FIGURES}
    choices, selected = [*papers.values(), *FIGURES], set()
    for selector in selectors:
        name = re.sub(r"[\W_]*(fig(ure)?)?[\W_]*(\d+)$", r"-\3", selector.casefold())
        if name not in choices:
            misspelling = "" if name[-1:].isdigit() else name  # A different figure number is not a typo.
            raise InputError(f"no figure '{selector}'; {format_suggestion(misspelling, choices)}")
        selected.add(name)
    return [name for name, paper in papers.items() if not selected or selected & {name, paper}]


def reproduce_figures(
    names: list[str],
    output_directory: Path,
    data_directory: Path,
    listener: ProgressListener,
    *,
    jobs: int | None = None,
    format: str = "png",
    force: bool = False,
) -> Iterator[tuple[str, Reproduction | MissingDataError]]:
    """Write the figures `names` and their table sections to `output_directory`, leaving other figures unchanged.

    Yields each name with its reproduction, or with the error that lists the files missing from `data_directory`.
    `listener` receives the progress, `jobs` is the worker count, `format` is the image format, and `force` allows
    overwriting unrelated files.
    """
    if not data_directory.is_dir():
        raise InputError(f"{data_directory}: is not a directory; --data-dir names the directory with the data files")
    runners = [FigureRunner(output_directory / "runs" / name, data_directory, listener, jobs) for name in names]
    image_paths = [output_directory / f"{name}.{format}" for name in names]
    table = FindingsTable(output_directory, list(FIGURES), image_paths, force)
    for name, runner, image_path in zip(names, runners, image_paths, strict=True):
        try:
            reproduction = FIGURES[name](runner)
        except MissingDataError as error:
            table.add_missing_figure(name, error.file_names)
            yield name, error
            continue
        with style.applied():
            image = output.render(reproduction.plot_figure(), format, _DPI)
        table.add_figure(name, reproduction, runner.commands, image_path, image)
        yield name, reproduction

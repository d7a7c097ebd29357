"""The figures of a sweep."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from wsnsim.results.sweep import SweepResult

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type FigureBuilder = Callable[..., Figure | None]
_RELATIVE_ROUNDING_ERROR = 1e-14


def get_figure_builders(sweep: SweepResult) -> dict[str, FigureBuilder]:
    """Return a function that builds each default figure of `sweep`, keyed by the stem of its file."""
    return _create_builders(sweep, [metric for metric in sweep.headline if not _is_constant(sweep, metric)])


def get_plot_builders(sweep: SweepResult) -> dict[str, FigureBuilder]:
    """Return the builders of `get_figure_builders`, and those of every other metric of `sweep` that has a value."""
    return _create_builders(sweep, [metric for metric in sweep.figures if sweep.points[f"{metric}_n"].any()])


def _is_constant(sweep: SweepResult, metric: str) -> bool:
    """Return whether all points of `sweep` that have a mean of `metric` have the same one."""
    means = sweep.points[f"{metric}_mean"]
    return not means.max() - means.min() > _RELATIVE_ROUNDING_ERROR * means.abs().max()


def _create_builders(sweep: SweepResult, metrics: Sequence[str]) -> dict[str, FigureBuilder]:
    from wsnsim.plots.sweeps import cost, curves, heatmap, lines

    builders: dict[str, FigureBuilder] = {"curves": partial(curves.plot_curves, sweep)}
    if not sweep.varied:
        return builders
    builders["cost"] = partial(cost.plot_cost_tradeoff, sweep)
    for metric in metrics:
        stem = f"metric-{metric}" if metric in ("cost", "curves") else re.sub(r"\W+", "_", metric)[:60]
        builders[stem] = partial(lines.plot_metric, sweep, metric)
        if sum(length > 1 for length in sweep.shape) == 2:
            builders[f"{stem}-map"] = partial(heatmap.plot_heatmap, sweep, metric)
    return builders

"""Panel grids and interval plots that the papers' figures share."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pandas import DataFrame

from wsnsim.plots import style

PAGE_WIDTH_IN = 2 * style.COLUMN_WIDTH_IN
INTERVAL_NOTE = "Means of {} runs, with 95 % intervals."


def create_grid(row_count: int, column_count: int, height_in: float, sharey: bool = False) -> tuple[Figure, list[Axes]]:
    """Return a page-wide figure and its `row_count` by `column_count` axes, in row-major order."""
    figure = style.create_figure(height_in, PAGE_WIDTH_IN)
    return figure, list(np.ravel(figure.subplots(row_count, column_count, sharey=sharey)))


def plot_interval_band(ax: Axes, points: DataFrame, key: str, metric: str, series_index: int, label: str) -> None:
    """Plot on `ax` the means and confidence band of `metric` against `key` for sweep `points`."""
    line_style = style.get_series_style(series_index)
    low, high = points[f"{metric}_low"], points[f"{metric}_high"]
    ax.fill_between(points[key], low, high, color=line_style["color"], alpha=0.15, lw=0)
    ax.plot(points[key], points[f"{metric}_mean"], label=label, **line_style)
    ax.grid(True, axis="y")

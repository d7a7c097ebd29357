"""The trade-off between a sweep's accuracy metric and its bytes, time and energy."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wsnsim.plots import downsampling, style
from wsnsim.plots.sweeps import lines, series
from wsnsim.results.sweep import COST_COLUMNS, SweepResult

_ACCURACY_METRICS = ("nmi", "error", "ari_centralized", "objective")
_PANEL_COSTS = ("bytes_sent", "time_s", "energy_j")


def plot_cost_tradeoff(sweep: SweepResult) -> Figure | None:
    """Return the figure, or None if `sweep` has no accuracy metric or no costs."""
    metric, layout = _select_accuracy_metric(sweep), series.SeriesLayout(sweep)
    if metric is None or "bytes_sent" not in sweep.headline:
        return None
    all_series, keys, note = _select_series(sweep, layout)
    is_incomplete = series.find_incomplete_points(sweep, metric)
    figure, axes = style.panels([1.45] * len(_PANEL_COSTS))
    for ax, cost in zip(axes, _PANEL_COSTS, strict=True):
        x, y = series.get_intervals(sweep, cost), lines.set_up_metric_axis(ax, sweep, metric)
        if series.needs_log_scale(x[0][x[0] > 0], 20):
            series.set_log_x_axis(ax)
        ax.set_xlabel(series.get_metric_label(cost))
        for index, (_, rows) in enumerate(all_series):
            _plot_series(ax, x[:, rows], y[:, rows], is_incomplete[rows], index, layout.is_numeric)
    series.add_legend(figure, all_series, keys, line_style="")
    baseline_note = "Dashed: no radio." if (sweep.points["bytes_sent_mean"] == 0).any() else ""
    return style.annotate_figure(figure, notes=[*series.format_notes(sweep, metric), note, baseline_note])


def _select_accuracy_metric(sweep: SweepResult) -> str | None:
    """Return the first accuracy metric that varies over `sweep`, else the first, else None."""
    metrics = [metric for metric in _ACCURACY_METRICS if metric in sweep.headline]
    metrics = metrics or [metric for metric in sweep.headline[:1] if metric not in COST_COLUMNS]
    varying = [metric for metric in metrics if sweep.points[f"{metric}_mean"].nunique() > 1]
    return next(iter(varying or metrics), None)


def _select_series(sweep: SweepResult, layout: series.SeriesLayout) -> tuple[list[series.Series], list[str], str]:
    """Return the series of `sweep` to plot, the keys that distinguish them, and a footnote.

    If the x key of `layout` is categorical, each point is a separate series.
    """
    if layout.is_numeric:
        key, first, last = style.literal(layout.x_dimension.name), layout.x[0], layout.x[-1]
        note = f"Lines follow {key} from {first:g} (circled) to {last:g}. {layout.note}"
        return layout.series, layout.series_keys, note
    points = [
        series.Series(", ".join(filter(None, [style.literal(x_label), series_label])), point_rows)
        for series_label, rows in layout.series
        for x_label, point_rows in zip(layout.x_dimension.labels, rows[:, None], strict=True)
    ]
    indices = downsampling.sample_evenly(len(points), 2 * series.MAX_SERIES)
    point_count = len(sweep.points)
    note = f"{len(indices)} of {point_count:,} points." if len(indices) < point_count else ""
    return [points[index] for index in indices], [*layout.x_dimension.keys, *layout.series_keys], note


def _plot_series(ax: Axes, x: np.ndarray, y: np.ndarray, is_incomplete: np.ndarray, index: int, has_line: bool) -> None:
    """Plot series `index` with error bars; `x` and `y` have the rows mean, low and high.

    A point with zero cost becomes a horizontal dashed line.
    """
    color = style.get_series_style(index)["color"]
    for baseline in y[0][x[0] == 0]:
        ax.axhline(baseline, color=color, lw=0.7, ls=(0, (4, 3)), zorder=1)
    x = np.where(x[0] > 0, x, np.nan)
    ax.vlines(x[0], y[1], y[2], color=color, lw=0.6, alpha=0.6)
    ax.hlines(y[0], x[1], x[2], color=color, lw=0.6, alpha=0.6)
    if has_line:
        ax.plot(x[0], y[0], color=color)
        ax.plot(x[0, 0], y[0, 0], "o", ms=8, mfc="none", mew=0.5, c=color, clip_on=False)
    series.plot_means(ax, x[0], y[0], is_incomplete, index)

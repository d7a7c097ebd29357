"""One metric of a sweep against one key: lines with interval bands, or markers with error bars."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from wsnsim.plots import scales, style
from wsnsim.plots.sweeps import series
from wsnsim.results.sweep import SweepResult


def plot_metric(sweep: SweepResult, metric: str, x: str | None = None) -> Figure:
    """Return a figure of the means and confidence intervals of `metric` over `sweep`, against the key `x`."""
    layout, is_incomplete = series.SeriesLayout(sweep, x), series.find_incomplete_points(sweep, metric)
    figure, (ax,) = style.panels([1.9])
    y = set_up_metric_axis(ax, sweep, metric)
    for index, (_, rows) in enumerate(layout.series):
        color, positions, (mean, low, high) = style.get_series_style(index)["color"], layout.x, y[:, rows]
        if layout.is_numeric:
            ax.fill_between(positions, low, high, color=color, alpha=0.2, lw=0, gid="band")
            ax.plot(positions, mean, color=color)
        else:
            positions = positions + 0.6 * ((index + 0.5) / len(layout.series) - 0.5)
            ax.vlines(positions, low, high, color=color, gid="band")
        series.plot_means(ax, positions, mean, is_incomplete[rows], index)
    _set_up_key_axis(ax, layout)
    series.add_legend(figure, layout.series, layout.series_keys, "-" if layout.is_numeric else "")
    return style.annotate_figure(figure, notes=[*series.format_notes(sweep, metric), layout.note])


def set_up_metric_axis(ax: Axes, sweep: SweepResult, metric: str) -> np.ndarray:
    """Scale and label the y axis of `ax`; return the y coordinates of the intervals of `metric`."""
    intervals = series.get_intervals(sweep, metric)
    means = scales.select_finite(intervals[0])
    is_log = means.min() >= 0 and series.needs_log_scale(means[means > 0], 200)
    return set_up_interval_axis(ax, intervals, metric, is_log)


def set_up_interval_axis(ax: Axes, intervals: np.ndarray, metric: str, is_log: bool) -> np.ndarray:
    """Fit the y axis of `ax` to the `intervals` of `metric`, logarithmic if `is_log`; return their y coordinates."""
    label = series.get_metric_label(metric)
    if is_log:
        ax.set_ylabel(label)
        return _set_log_interval_axis(ax, intervals)
    unit = scales.AxisUnit.from_values(intervals)
    ax.set(ylabel=unit.format_label(label), axisbelow=True)
    ax.grid(axis="y")
    return unit.scale_values(intervals)


def _set_log_interval_axis(ax: Axes, intervals: np.ndarray) -> np.ndarray:
    """Return the y coordinates of `intervals`; a lower bound <= 0 is clipped to the axis limit."""
    is_clipped = (intervals <= 0) & (np.arange(3) == 1)[:, None]
    y = scales.set_log_y_axis(ax, np.where(is_clipped, np.nan, intervals))
    return np.where(is_clipped, np.where(intervals[0] == 0, y[0], ax.get_ylim()[0]), y)


def _set_up_key_axis(ax: Axes, layout: series.SeriesLayout) -> None:
    ax.set_xlabel(style.literal(layout.x_dimension.name, 48))
    x = layout.x
    if not layout.is_numeric:
        series.set_category_ticks(ax.xaxis, layout.x_dimension)
        ax.set_xlim(-0.5, len(x) - 0.5)
    elif series.needs_log_scale(x, 20) and np.ptp(np.diff(x)) > 1e-6 * x[0]:
        series.set_log_x_axis(ax)
    elif len(x) == 2:
        ax.set_xticks(x)
    else:
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=x.dtype.kind == "i", steps=[1, 2, 5, 10]))

"""The centroids, or the range of the sensors' outputs, in each period."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pandas import DataFrame

from wsnsim.clustering.solution import OUTLIER
from wsnsim.plots import columns, periods, scales, style
from wsnsim.results.result import Result

MAX_PANELS, MAX_CLUSTERS = 3, 100
_MAX_LARGE_MARKERS = 40


def figure(result: Result) -> Figure | None:
    """Return a panel for each element of the outputs of `result`, or None if it has none by period."""
    if result.periods is None:
        return None
    series = periods.Periods.from_result(result)
    if not np.isfinite(series.outputs).any():
        return None
    dimension_count, notes = series.outputs.shape[2], [series.note]
    panel_count = min(dimension_count, MAX_PANELS)
    figure, axes = style.panels([1.9 if panel_count == 1 else 1.4] * panel_count, sharex=True)
    size = 3.0 if len(series.numbers) <= _MAX_LARGE_MARKERS else 1.2
    styles = {} if series.labels is None else periods.assign_cluster_styles(result.periods)
    for dimension, ax in enumerate(axes):
        unit = scales.AxisUnit.from_values(series.outputs[..., dimension])
        times, values = series.set_up_axis(ax)[:-1], unit.scale_values(series.outputs[..., dimension])
        if series.labels is None:
            _plot_output_range(ax, times, values, size)
        else:
            centroids = _tabulate_centroids(series.labels, values)
            for number, centroid in centroids.items():
                ax.plot(times, centroid, ms=size, gid="centroids", **styles[int(str(number))])
        ax.set_ylabel(unit.format_label(_get_output_label(result, dimension)))
    if styles:
        notes += [periods.describe_legend(styles), f"At most {MAX_CLUSTERS} are drawn." * (len(styles) > MAX_CLUSTERS)]
    if panel_count < dimension_count:
        notes.append(f"The first {panel_count} of {dimension_count:,} dimensions.")
    for ax in figure.axes:
        ax.label_outer()
    figure.align_ylabels()
    return style.annotate_figure(figure, notes=notes, legend_columns=4)


def _get_output_label(result: Result, dimension: int) -> str:
    if (kind := columns.get_protocol_kind(result)) == "size":
        return "network size"
    return f"{'centroid' if kind in columns.STEP_LABELS else kind} ({columns.get_reading_label(result, dimension)})"


def _tabulate_centroids(labels: np.ndarray, values: np.ndarray) -> DataFrame:
    """Return the mean of the members' `values`, with a row per period and a column for each of the largest clusters."""
    rows, sensors = np.nonzero(labels > OUTLIER)
    members = DataFrame({"row": rows, "cluster": labels[rows, sensors], "value": values[rows, sensors]})
    members = members[members["cluster"].isin(members["cluster"].value_counts().index[:MAX_CLUSTERS])]
    return members.pivot_table("value", "row", "cluster").reindex(range(len(labels)))


def _plot_output_range(ax: Axes, times: np.ndarray, values: np.ndarray, marker_size: float) -> None:
    """Plot the median and the range of `values`, by [period, sensor], against `times`."""
    low, median, high = DataFrame(values).quantile([0, 0.5, 1], axis=1).to_numpy()
    ax.vlines(times, low, high, style.COLOURS[1], label="range over the sensors", gid="range")
    ax.plot(times, median, ms=marker_size, label="median", gid="outputs", **style.get_series_style(0))
    # Without a minimum range, the axis would magnify the rounding errors of a constant output.
    bottom, top = ax.get_ylim()
    if top - bottom < (min_range := 1e-4 * max(abs(bottom), abs(top))):
        ax.set_ylim(bottom - 100 * min_range, top + 100 * min_range)

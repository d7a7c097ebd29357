"""The cluster of each sensor in each period."""

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from wsnsim.plots import downsampling, periods, style
from wsnsim.results.result import Result

MAX_SENSORS = 300
_MAX_TICK_LABELS = 60
_ROW_HEIGHT_IN = 0.075


def figure(result: Result) -> Figure | None:
    """Return the figure, or None if `result` has no clusters by period."""
    if result.periods is None or "cluster" not in result.periods or result.periods.empty:
        return None
    series, styles = periods.Periods.from_result(result), periods.assign_cluster_styles(result.periods)
    assert series.labels is not None
    indices, note = downsampling.sample_randomly(len(result.sensors), MAX_SENSORS, "sensors")
    indices = indices[np.lexsort(series.labels[::-1, indices])]
    labels, has_ticks = series.labels[:, indices].T, len(indices) <= _MAX_TICK_LABELS
    numbers, cells = np.unique(labels, return_inverse=True)
    colors = np.array([to_rgb(styles[number]["color"] if number in styles else "white") for number in numbers])
    figure, (ax,) = style.panels([max(2.0, 0.6 + _ROW_HEIGHT_IN * len(indices)) if has_ticks else 3.0])
    edges, is_rasterized = series.set_up_axis(ax), style.should_rasterize(labels.size)
    ax.pcolormesh(edges, np.arange(len(indices) + 1) - 0.5, colors[cells], zorder=0, rasterized=is_rasterized)
    for number in filter(styles.__contains__, numbers):
        if label := styles[number]["label"]:
            ax.fill([], [], color=styles[number]["color"], lw=0, label=label)
    tick_labels = [style.literal(sensor_id, 12) for sensor_id in result.sensors["id"].iloc[indices]] * has_ticks
    ax.set_yticks(range(len(tick_labels)), tick_labels, fontsize=5)
    ax.tick_params(axis="y", length=1.5, pad=1.5)
    ax.set(ylabel="sensors, sorted by cluster", xlim=edges[[0, -1]], ylim=(len(indices) - 0.5, -0.5))
    blank_note = "White: no output." * bool((labels == periods.NO_OUTPUT).any())
    notes = [blank_note, note, series.note, periods.describe_legend(styles)]
    return style.annotate_figure(figure, notes=notes, legend_columns=4)

"""The pairs of centroids that are closer than epsilon, as red lines (Fig. 4 of the HK paper)."""

import numpy as np
from matplotlib.figure import Figure

from wsnsim.clustering import metrics
from wsnsim.plots import columns, downsampling, scales, spatial, style
from wsnsim.plots.cluster_styles import StyledClusters
from wsnsim.plots.figures.clusters import create_readings_plot
from wsnsim.results.result import Result

MAX_PAIRS = 5_000


def figure(result: Result) -> Figure | None:
    """Return the figure, or None if no two centroids of `result` are closer than epsilon."""
    epsilon, violation_count = columns.get_epsilon(result), result.summary["metrics"].get("violations")
    if not epsilon or not violation_count or "cluster" not in result.sensors:
        return None
    centroids = StyledClusters(result).centroids
    pairs = metrics.find_violations(columns.fit_scale(result).to_scaled(centroids), epsilon)
    label = f"closer than ε = {epsilon:g} ({len(pairs):,})"
    indices, note = downsampling.sample_randomly(len(pairs), MAX_PAIRS, "pairs")
    if centroids.shape[1] == 1:
        return _plot_scalar_violations(result, centroids[:, 0], pairs[indices], label, note)
    plot = create_readings_plot(result)
    plot.plot_violations(centroids[:, : plot.dimension_count], pairs[indices], label)
    return plot.finish_figure(note)


def _plot_scalar_violations(
    result: Result, centroids: np.ndarray, pairs: np.ndarray, label: str, pairs_note: str
) -> Figure:
    """Return a rug plot of the readings of `result`, below `centroids` and their close `pairs`."""
    figure, (ax,) = style.panels([0.8])
    readings = columns.get_readings(result)[:, 0]
    unit = scales.AxisUnit.from_values(readings)
    indices, note = downsampling.sample_randomly(len(readings), spatial.MAX_SENSORS, "sensors")
    x, is_rasterized = unit.scale_values(readings[indices]), style.should_rasterize(len(indices))
    ax.plot(x, np.zeros(len(x)), "|", ms=6, color=style.LIGHT_GRAY, rasterized=is_rasterized, label="reading")
    x = unit.scale_values(centroids)
    spatial.plot_centroid_markers(ax, np.column_stack([x, np.ones(len(x))]), zorder=3)
    ax.hlines(np.ones(len(pairs)), *x[pairs].T, label=label, **spatial.VIOLATION_STYLE)
    ax.set(xlabel=unit.format_label(columns.get_reading_label(result, 0)), yticks=[], ylim=(-0.7, 1.7))
    ax.spines["left"].set_visible(False)
    return style.annotate_figure(figure, notes=[note, pairs_note])

"""The clusters in the space of the readings, unless the readings are the sensor positions."""

import numpy as np
from matplotlib.figure import Figure

from wsnsim.plots import columns, downsampling, scales, spatial, style
from wsnsim.plots.cluster_styles import StyledClusters
from wsnsim.results.result import Result


def figure(result: Result) -> Figure | None:
    """Return the figure, or None if `result` has no clusters or the network figure shows them."""
    if "cluster" not in result.sensors or columns.has_position_readings(result):
        return None
    clusters, dimension_count = StyledClusters(result), columns.get_readings(result).shape[1]
    if dimension_count == 1:
        return _plot_scalar_clusters(result, clusters)
    plot = create_readings_plot(result)
    plot.plot_clusters(clusters)
    plot.plot_centroids(
        clusters.centroids[:, : plot.dimension_count],
        columns.get_epsilon(result) if plot.dimension_count == dimension_count else None,
        columns.fit_scale(result).unit,
    )
    return plot.finish_figure()


def create_readings_plot(result: Result) -> spatial.SpatialPlot:
    """Return an empty plot for the readings of `result`, which have two or more dimensions."""
    readings = columns.get_readings(result)
    dimension_count = readings.shape[1]
    axis_count = dimension_count if dimension_count <= 3 else 2
    labels = [columns.get_reading_label(result, dimension) for dimension in range(axis_count)]
    unit_lengths = np.broadcast_to(columns.fit_scale(result).unit, dimension_count)
    plot = spatial.SpatialPlot(readings[:, :axis_count], labels, unit_lengths[:axis_count])
    if axis_count < dimension_count:
        plot.notes.append(f"The first {axis_count} of {dimension_count:,} dimensions.")
    return plot


def _plot_scalar_clusters(result: Result, clusters: StyledClusters) -> Figure:
    """Return a strip plot of the scalar readings of `result`, with one row per cluster."""
    figure, (ax,) = style.panels([2.0])
    readings, epsilon = columns.get_readings(result)[:, 0], columns.get_epsilon(result)
    unit, epsilon_unit = scales.AxisUnit.from_values(readings), np.max(columns.fit_scale(result).unit)
    indices, note = downsampling.sample_randomly(len(readings), spatial.MAX_SENSORS, "sensors")
    points = np.column_stack([unit.scale_values(readings), clusters.labels])
    spatial.plot_cluster_markers(ax, points, clusters, indices)
    if clusters.centroids.size:
        # The vertical offset keeps a centroid from covering the sensors of its row.
        x, y = unit.scale_values(clusters.centroids[:, 0]), clusters.unique_labels + 0.3
        spatial.plot_centroid_markers(ax, np.column_stack([x, y]))
        reading_range = np.ptp(scales.select_finite(readings))
        if epsilon is not None and epsilon * epsilon_unit <= 2 * reading_range:
            radius = unit.scale_values(epsilon * epsilon_unit)
            ax.hlines(y, x - radius, x + radius, style.GRAY, label=f"± ε = {epsilon:g}", lw=0.6)
    ax.set(xlabel=unit.format_label(columns.get_reading_label(result, 0)), ylabel="cluster")
    ax.set_ylim(clusters.labels.min() - 0.5, clusters.labels.max() + 0.7)
    scales.set_integer_ticks(ax.yaxis)
    return style.annotate_figure(figure, notes=[note, clusters.note], legend_columns=4)

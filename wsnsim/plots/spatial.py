"""2-D and 3-D scatter plots of sensors, with equal scales on all axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from mpl_toolkits.mplot3d.art3d import Line3DCollection  # type: ignore[import-untyped]

from wsnsim.plots import downsampling, style
from wsnsim.plots.cluster_styles import UNCLUSTERED_STYLES, StyledClusters
from wsnsim.plots.scales import AxisUnit

MAX_SENSORS = 20_000
VIOLATION_STYLE: dict[str, Any] = {"color": "#E4001B", "lw": 2, "zorder": 2.5, "gid": "violations"}
_MAX_CENTROIDS = 100
_ELEVATION_DEG, _AZIMUTH_DEG = 22, -58


def compute_marker_size(marker_count: int) -> float:
    """Return a marker size in points, which decreases with `marker_count`."""
    return float(np.clip(50 / np.sqrt(max(marker_count, 1)), 1.0, 4.5))


def plot_cluster_markers(ax: Axes, points: np.ndarray, clusters: StyledClusters, sensor_indices: np.ndarray) -> None:
    """Plot `points[sensor_indices]` on `ax`, in the styles of their `clusters`."""
    for group, marker_style in clusters.group_by_style(sensor_indices):
        if np.isfinite(points[group]).all(axis=1).any():
            _plot_markers(ax, points[group], marker_style, len(sensor_indices))


def _plot_markers(ax: Axes, points: np.ndarray, marker_style: dict[str, Any], total_count: int) -> None:
    """Plot `points` on `ax` in `marker_style`, sized for a panel of `total_count` markers."""
    size, is_rasterized = compute_marker_size(total_count), style.should_rasterize(total_count)
    edge_width = size / 5 if marker_style["marker"] in ("x", "1") else 0
    size *= 1.4 if marker_style["marker"] in ("X", "1") else 1
    ax.plot(*points.T, ls="", ms=size, mew=edge_width, rasterized=is_rasterized, gid="sensors", **marker_style)


def plot_centroid_markers(ax: Axes, points: np.ndarray, zorder: float = 1.8) -> None:
    """Plot centroids at `points` on `ax`.

    They are larger than the sensors, and below them at the default `zorder`, so that both markers
    of a singleton cluster are visible.
    """
    size = 2 * compute_marker_size(4 * len(points) + 1)
    ax.plot(*points.T, "k+", ms=size, mew=size / 11, zorder=zorder, label="centroid", gid="centroids")


class SpatialPlot:
    """A single-panel figure of sensors at `points`. Its methods take unscaled coordinates.

    `unit_lengths` has a distance for each axis; these distances are drawn equally long.
    """

    def __init__(self, points: np.ndarray, axis_labels: Sequence[str], unit_lengths: np.ndarray | float = 1.0) -> None:
        self.dimension_count = points.shape[1]
        self._unit_lengths = np.broadcast_to(unit_lengths, self.dimension_count)
        self._unit = AxisUnit.from_values(points)
        self._points = self._unit.scale_values(points)
        self._is_3d = self.dimension_count == 3
        self._sensor_indices, note = downsampling.sample_randomly(len(points), MAX_SENSORS, "sensors")
        self.notes = [note]
        ranges = np.nan_to_num(np.fmax.reduce(self._points) - np.fmin.reduce(self._points))
        self._ranges = ranges / self._unit_lengths
        aspect = self._ranges[1] / self._ranges[0] if self._ranges[0] and not self._is_3d else 1
        self._figure = style.create_figure(0.9 + 2.7 * float(np.clip(aspect, 0.4, 1.1)))
        self.ax: Any = style.substitute_target([self._figure.add_subplot(projection="3d" if self._is_3d else None)])[0]
        for axis, label in zip("xyz"[: self.dimension_count], axis_labels, strict=False):
            self.ax.set(**{f"{axis}label": self._unit.format_label(label)})
        self.ax.locator_params(nbins=4 if self._is_3d else 6)

    def plot_links(self, pairs: np.ndarray, is_bidirectional: np.ndarray) -> None:
        """Plot a line for each of the index `pairs`, dotted unless `is_bidirectional`."""
        width = float(np.clip(12 / np.sqrt(len(pairs) + 1), 0.15, 0.6))
        line_style = {"color": style.LIGHT_GRAY, "linewidth": width, "zorder": 1}
        self._plot_lines(self._points[pairs[is_bidirectional]], gid="links", **line_style)
        dotted = {"linestyle": (0, (2, 2)), "label": "one-way link", "gid": "one-way links"}
        self._plot_lines(self._points[pairs[~is_bidirectional]], **dotted, **line_style)

    def plot_tracks(self, paths: np.ndarray) -> None:
        """Plot `paths`, by [sensor, time, axis], with markers at their starts and ends."""
        paths, size = self._unit.scale_values(paths), 0.8 * compute_marker_size(len(paths))
        self._plot_lines(paths, colors=style.COLOURS, linewidth=0.6, zorder=1, gid="tracks")
        self.ax.plot(*paths[:, 0].T, "o", ms=size, mew=0.5, mfc="white", color=style.GRAY, label="start", gid="starts")
        self.ax.plot(*paths[:, -1].T, "ko", ms=size, mew=0, label="end", gid="ends")

    def plot_tree(self, pairs: np.ndarray, sinks: np.ndarray) -> None:
        """Plot a line for each of the index `pairs` of a child and its parent, and a square around the `sinks`."""
        size = compute_marker_size(len(self._points))
        self._plot_lines(self._points[pairs], color="black", linewidth=size / 6, zorder=1.2, label="tree", gid="tree")
        if len(sinks):
            self.ax.plot(*self._points[sinks].T, "ks", ms=8, mfc="none", mew=0.9, zorder=3, label="sink", gid="sink")

    def plot_violations(self, centroids: np.ndarray, pairs: np.ndarray, label: str) -> None:
        """Plot the sensors in gray, and red lines, named `label`, between `centroids[pairs]`."""
        marker_style = {"color": style.LIGHT_GRAY, "marker": "o", "label": "reading"}
        points = self._points[self._sensor_indices]
        _plot_markers(self.ax, points, marker_style, len(points))
        centroids = self._unit.scale_values(centroids)
        plot_centroid_markers(self.ax, centroids, zorder=3)
        self._plot_lines(centroids[pairs], label=label, **VIOLATION_STYLE)

    def plot_excluded(self, mask: np.ndarray, style_key: int) -> None:
        """Plot the sensors in `mask` in `UNCLUSTERED_STYLES[style_key]`; later layers omit them."""
        indices = self._sensor_indices
        if len(group := indices[mask[indices]]):
            _plot_markers(self.ax, self._points[group], UNCLUSTERED_STYLES[style_key], len(indices))
            self._sensor_indices = indices[~mask[indices]]

    def plot_sensors(self, label: str | None) -> None:
        """Plot all sensors in one color, with the legend entry `label`."""
        points = self._points[self._sensor_indices]
        _plot_markers(self.ax, points, style.get_series_style(0) | {"label": label}, len(points))

    def plot_clusters(self, clusters: StyledClusters) -> None:
        """Plot the sensors in the styles of their `clusters`."""
        plot_cluster_markers(self.ax, self._points, clusters, self._sensor_indices)
        self.notes.append(clusters.note)

    def plot_centroids(self, centroids: np.ndarray, epsilon: float | None, epsilon_unit: np.ndarray | float) -> None:
        """Plot `centroids`, with circles whose radius on each axis is `epsilon * epsilon_unit`."""
        if len(centroids) > _MAX_CENTROIDS:
            self.notes.append(f"Centroids omitted (more than {_MAX_CENTROIDS}).")
        elif centroids.size:
            centroids = self._unit.scale_values(centroids)
            plot_centroid_markers(self.ax, centroids)
            if epsilon is not None:
                self._plot_circles(centroids, epsilon, epsilon_unit)

    def _plot_circles(self, centers: np.ndarray, epsilon: float, epsilon_unit: np.ndarray | float) -> None:
        radius = self._unit.scale_values(epsilon * epsilon_unit)
        if not (radius / self._unit_lengths <= 2 * self._ranges.max()).all():
            self.notes.append(f"ε = {epsilon:g} exceeds the axis range.")
            return
        angles = np.linspace(0, 2 * np.pi, 73)
        circle = np.column_stack([np.cos(angles), np.sin(angles)])
        offsets = radius * (circle @ _compute_view_basis() if self._is_3d else circle)
        dashed = {"color": style.GRAY, "linewidth": 0.6, "linestyle": (0, (4, 2)), "zorder": 1.5}
        self._plot_lines(centers[:, None] + offsets, label=f"ε = {epsilon:g}", gid="circles", **dashed)

    def plot_values(self, values: np.ndarray, label: str) -> None:
        """Color the sensors by `values`, and add a color bar with `label`."""
        unit, indices = AxisUnit.from_values(values), self._sensor_indices
        points, values = self._points[indices], unit.scale_values(values[indices])
        size, is_finite = compute_marker_size(len(points)), np.isfinite(values)
        options = {"rasterized": style.should_rasterize(len(points))}
        marker_style = options | {"lw": 0, "zorder": 2} | ({"depthshade": False} if self._is_3d else {})
        layer = self.ax.scatter(*points[is_finite].T, c=values[is_finite], s=size**2, gid="sensors", **marker_style)
        if not is_finite.all():
            self.ax.plot(*points[~is_finite].T, "kx", ms=size, label="no finite value", **options)
        pad = 0.15 if self._is_3d else 0.03
        self._figure.set_figheight(0.8 * self._figure.get_figheight())
        self.ax.figure.colorbar(layer, ax=self.ax, label=unit.format_label(label), shrink=0.9, aspect=25, pad=pad)

    def _plot_lines(self, lines: np.ndarray, **options: Any) -> None:
        options["rasterized"] = style.should_rasterize(len(lines))
        if len(lines) and self._is_3d:
            self.ax.add_collection3d(Line3DCollection(lines, **options))
        elif len(lines):
            self.ax.add_collection(LineCollection(list(lines), **options))

    def finish_figure(self, *notes: str) -> Figure:
        """Set the view and aspect ratio, add the legend and all `notes`, and return the figure."""
        if self._is_3d:
            self.ax.computed_zorder = False
            self.ax.set_proj_type("ortho")
            self.ax.view_init(_ELEVATION_DEG, _AZIMUTH_DEG)
            self.ax.set_box_aspect((1, 1, 1), zoom=0.88)
            self.ax.tick_params(pad=0)
            for axis in (self.ax.xaxis, self.ax.yaxis, self.ax.zaxis):
                axis.set_pane_color("white")
                axis.labelpad = 0
        self.ax.autoscale_view()
        if not self._is_3d:
            self.ax.set_aspect(self._unit_lengths[0] / self._unit_lengths[1], adjustable="datalim")
        elif not np.ptp(self._unit_lengths):
            self.ax.set_aspect("equal", adjustable="datalim")
        return style.annotate_figure(self._figure, notes=[*self.notes, *notes], legend_columns=4)


def _compute_view_basis() -> np.ndarray:
    """Return the right and up vectors of the 3-D camera, which span a sphere's silhouette."""
    elevation, azimuth = np.radians([_ELEVATION_DEG, _AZIMUTH_DEG])
    right = [-np.sin(azimuth), np.cos(azimuth), 0]
    up = [-np.sin(elevation) * np.cos(azimuth), -np.sin(elevation) * np.sin(azimuth), np.cos(elevation)]
    return np.array([right, up])

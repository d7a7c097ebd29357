"""Assignment of a color and marker to each cluster, consistent across a result's figures."""

from typing import Any

import numpy as np

from wsnsim.clustering.solution import OUTLIER
from wsnsim.plots import columns, periods, style
from wsnsim.plots.scales import AxisUnit
from wsnsim.results.result import Result

DEAD, RELAY = -2, -3
UNCLUSTERED_STYLES = {
    OUTLIER: {"color": style.GRAY, "marker": "x", "label": "outlier"},
    DEAD: {"color": "black", "marker": "X", "label": "failed"},
    RELAY: {"color": style.GRAY, "marker": "1", "label": "relay"},
}
_MAX_LEGEND_CLUSTERS = 12
_MAX_CONTRAST_CLUSTERS = 5_000


class StyledClusters:
    """The clusters of a result whose `sensors` table has a `cluster` column.

    Attributes:
        labels: The cluster label of each sensor.
        unique_labels: The distinct labels in ascending order, without `OUTLIER`.
        centroids: One row for each of `unique_labels`.
        style_indices: For each sensor, a key of `UNCLUSTERED_STYLES`, or a series style index; under periods, its
            cluster number.
    """

    def __init__(self, result: Result) -> None:
        self.labels = result.sensors["cluster"].to_numpy()
        members = np.flatnonzero(self.labels != OUTLIER)
        self.unique_labels, first_indices, cluster_indices = np.unique(
            self.labels[members], return_index=True, return_inverse=True
        )
        self.centroids = columns.stack_columns(result.sensors, "output")[members[first_indices]]
        self.style_indices = np.full(len(self.labels), OUTLIER)
        self._period_styles = periods.assign_cluster_styles(result.periods) if result.periods is not None else {}
        if self._period_styles:
            self.style_indices[members] = self.labels[members]
        else:
            self.style_indices[members] = _assign_contrasting_styles(self.centroids)[cluster_indices]
        self.style_indices[columns.get_relay_mask(result)] = RELAY
        self.style_indices[columns.get_dead_mask(result)] = DEAD
        self._has_legend = len(self.unique_labels) <= _MAX_LEGEND_CLUSTERS

    def group_by_style(self, sensor_indices: np.ndarray) -> list[tuple[np.ndarray, dict[str, Any]]]:
        """Return `sensor_indices` split by style: each group with its color, marker and label."""
        style_indices = self.style_indices[sensor_indices]
        groups = [sensor_indices[style_indices == index] for index in np.unique(style_indices)]
        groups.sort(key=lambda group: self.labels[group[0]])
        return [(group, self._get_style(group[0])) for group in groups]

    def _get_style(self, sensor_index: int) -> dict[str, Any]:
        if (style_index := self.style_indices[sensor_index]) in UNCLUSTERED_STYLES:
            return UNCLUSTERED_STYLES[style_index]
        label = f"cluster {self.labels[sensor_index]}" if self._has_legend else None
        return (self._period_styles.get(style_index) or style.get_series_style(style_index)) | {"label": label}

    @property
    def note(self) -> str:
        """The footnote that replaces the legend if there are too many clusters."""
        return "" if self._has_legend else f"{len(self.unique_labels):,} clusters; colors repeat."


def _assign_contrasting_styles(centroids: np.ndarray) -> np.ndarray:
    """Return a style index for each of `centroids`, by greedy coloring of nearest neighbors.

    Of the styles whose color conflicts least with nearby clusters, the least used is chosen.
    """
    cluster_count, color_count = len(centroids), len(style.COLOURS)
    if not color_count < cluster_count <= _MAX_CONTRAST_CLUSTERS or not centroids.size:
        return np.arange(cluster_count) % style.STYLE_COUNT
    from scipy.spatial import KDTree

    points = np.nan_to_num(AxisUnit.from_values(centroids).scale_values(centroids))
    style_indices, use_counts = np.zeros(cluster_count, int), np.zeros(style.STYLE_COUNT)
    # The penalty by [cluster, color] grows with the proximity of other clusters of that color.
    penalties = np.zeros((cluster_count, color_count))
    weights = cluster_count * 4.0 ** np.arange(color_count, 0, -1)
    for cluster, neighbors in enumerate(KDTree(points).query(points, color_count)[1]):
        is_assigned = neighbors < cluster
        neighbor_colors = style_indices[neighbors[is_assigned]] % color_count
        np.add.at(penalties[cluster], neighbor_colors, weights[is_assigned])
        costs = np.tile(penalties[cluster], len(style.MARKERS)) + use_counts
        style_index = style_indices[cluster] = costs.argmin()
        use_counts[style_index] += 1
        penalties[neighbors, style_index % color_count] += weights
    return style_indices

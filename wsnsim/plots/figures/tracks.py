"""The paths of moving sensors."""

import numpy as np
from matplotlib.figure import Figure

from wsnsim.plots import columns, downsampling, tracks
from wsnsim.plots.spatial import SpatialPlot
from wsnsim.results.result import Result

MAX_SENSORS = 200
_MAX_TOTAL_LENGTH = 25
"""The paths that are drawn cross the area about this often. More would hide each other."""


def figure(result: Result) -> Figure | None:
    """Return the figure, or None if no sensor of `result` moved."""
    times_s, points = tracks.load_tracks(result)
    if result.positions is None or (points == points[0]).all():
        return None
    mean_length = np.hypot.reduce(np.diff(points, axis=0), axis=2).sum(axis=0).mean()
    max_count = int(np.clip(_MAX_TOTAL_LENGTH * np.ptp(points, axis=(0, 1)).max() / mean_length, 1, MAX_SENSORS))
    indices, note = downsampling.sample_randomly(points.shape[1], max_count, "sensors")
    paths = points[:, indices].swapaxes(0, 1)
    plot = SpatialPlot(paths.reshape(-1, paths.shape[2]), columns.get_position_labels(result))
    plot.notes.clear()  # No point of a path is omitted.
    plot.plot_tracks(paths)
    return plot.finish_figure(note, f"From 0 to {times_s[-1]:.6g} s.")

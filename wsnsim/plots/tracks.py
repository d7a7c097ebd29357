"""The positions of a run's sensors over time, and the links that follow from them."""

import numpy as np
from pandas import Index

from wsnsim.results.result import Result

MAX_SENSORS_WITH_LINKS = 20_000


def load_tracks(result: Result) -> tuple[np.ndarray, np.ndarray]:
    """Return the recorded times of `result`, and the coordinates by [time, sensor, axis].

    A static network has only time 0, and NaN if it has no positions.
    """
    table = result.sensors.assign(time_s=0.0) if result.positions is None else result.positions
    times_s, rows = np.unique(table["time_s"], return_inverse=True)
    coordinates = table[[axis for axis in "xyz" if axis in table]].to_numpy(float)
    points = np.full((len(times_s), len(result.sensors), coordinates.shape[1]), np.nan)
    points[rows, Index(result.sensors["id"]).get_indexer(Index(table["id"]))] = coordinates
    return times_s, points


def get_final_positions(result: Result) -> np.ndarray:
    """Return the sensor coordinates at the end of `result`."""
    return load_tracks(result)[1][-1]


def interpolate_positions(result: Result, times_s: np.ndarray, sensor_indices: np.ndarray) -> np.ndarray:
    """Return the coordinates of `sensor_indices` at `times_s`, by [time, sensor, axis]."""
    recorded_times_s, points = load_tracks(result)
    points, rows = points[:, sensor_indices], np.interp(times_s, recorded_times_s, np.arange(len(recorded_times_s)))
    before, after = np.floor(rows).astype(int), np.ceil(rows).astype(int)
    intervals_s = np.where(after > before, recorded_times_s[after] - recorded_times_s[before], np.inf)
    fractions = (times_s - recorded_times_s[before]) / intervals_s
    return points[before] + fractions[:, None, None] * (points[after] - points[before])


def find_pairs_in_range(result: Result, frames: np.ndarray, max_count: int) -> tuple[list[np.ndarray], str]:
    """Return the index pairs within `network.radius` in each of `frames`, by [frame, sensor, axis], and a footnote.

    There are none if the radius was not given, `frames` lacks sensors, or a frame has more than `max_count` pairs.
    """
    from scipy.spatial import KDTree

    radius, sensor_count = result.scenario["network"].get("radius"), frames.shape[1]
    if radius and sensor_count == len(result.sensors) <= MAX_SENSORS_WITH_LINKS:
        trees = list(map(KDTree, frames))
        if all(tree.count_neighbors(tree, radius) - sensor_count <= 2 * max_count for tree in trees):
            return [tree.query_pairs(radius, output_type="ndarray") for tree in trees], ""
    return [np.empty((0, 2), int)] * len(frames), "The links change, and are omitted."

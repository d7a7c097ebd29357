"""Total weight and center of mass of the points within a radius of each point.

SciPy's k-d tree orders the points. A binary tree over that order stores a bounding box and sums per node, so a node
that lies entirely within the radius is added in constant time.
"""

from collections.abc import Callable

import numpy as np
from scipy.spatial import cKDTree

from wsnsim.jit import compile_kernel

_LEAF_SIZE = 16


def build_tree_query(points: np.ndarray, weights: np.ndarray) -> Callable[[float], tuple[np.ndarray, np.ndarray]]:
    """Return a function that maps a radius to range sums around each of the `points`.

    The sums are the total of the `weights` within the radius, and the displacement from the point to their center of
    mass.
    """
    order = cKDTree(points, leafsize=_LEAF_SIZE).indices
    points, weights, inverse = points[order], weights[order], np.argsort(order)
    bounds = np.array([0, len(points)])
    while bounds[-1] - bounds[-2] > _LEAF_SIZE:
        bounds = np.sort(np.concatenate([bounds, bounds[:-1] + np.diff(bounds) // 2]))
    # Nodes are in heap order. Moments are relative to each node's low corner, for precision.
    levels = [bounds[:: 2**height] for height in reversed(range((len(bounds) - 1).bit_length()))]
    lows, highs, masses = (
        [ufunc.reduceat(values, level[:-1]) for level in levels]
        for ufunc, values in ((np.minimum, points), (np.maximum, points), (np.add, weights))
    )
    moments = [
        np.add.reduceat(weights[:, None] * (points - low.repeat(np.diff(level), 0)), level[:-1])
        for level, low in zip(levels, lows, strict=True)
    ]
    tree = points, weights, bounds, *map(np.concatenate, (lows, highs, masses, moments))

    def query_range(radius: float) -> tuple[np.ndarray, np.ndarray]:
        mass, moment = _sum_ranges(*tree, radius**2)
        return mass[inverse], (moment / mass[:, None])[inverse]

    return query_range


@compile_kernel
def _sum_ranges(
    points: np.ndarray,
    weights: np.ndarray,
    bounds: np.ndarray,
    lows: np.ndarray,
    highs: np.ndarray,
    masses: np.ndarray,
    moments: np.ndarray,
    squared_radius: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mass and first moment within `squared_radius` of each of the `points`."""
    point_count, dimension_count = points.shape
    first_leaf = len(bounds) - 2
    mass, moment = np.zeros(point_count), np.zeros((point_count, dimension_count))
    stack = np.empty(64, np.int64)
    for index in range(point_count):
        stack[0], depth = 0, 1
        while depth:
            depth -= 1
            node = stack[depth]
            min_squared = max_squared = 0.0
            for axis in range(dimension_count):
                below = lows[node, axis] - points[index, axis]
                above = points[index, axis] - highs[node, axis]
                min_squared += max(below, above, 0.0) ** 2
                max_squared += min(below, above) ** 2
            if max_squared <= squared_radius:
                mass[index] += masses[node]
                for axis in range(dimension_count):
                    corner = lows[node, axis] - points[index, axis]
                    moment[index, axis] += moments[node, axis] + masses[node] * corner
            elif min_squared > squared_radius:
                continue
            elif node < first_leaf:
                stack[depth], stack[depth + 1] = 2 * node + 1, 2 * node + 2
                depth += 2
            else:
                for other in range(bounds[node - first_leaf], bounds[node - first_leaf + 1]):
                    squared = 0.0
                    for axis in range(dimension_count):
                        squared += (points[other, axis] - points[index, axis]) ** 2
                    if squared <= squared_radius:
                        mass[index] += weights[other]
                        for axis in range(dimension_count):
                            offset = points[other, axis] - points[index, axis]
                            moment[index, axis] += weights[other] * offset
    return mass, moment

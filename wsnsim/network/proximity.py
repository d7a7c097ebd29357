"""Fixed-radius neighbor search, in time about proportional to the number of pairs found."""

import math
from decimal import ROUND_CEILING, Context

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from wsnsim.errors import InputError
from wsnsim.network.limits import check_network_size

MAX_COORDINATE = 1e100
_RELATIVE_TOLERANCE = 1e-12
_SAMPLE_SIZE = 2000
_RADIUS_GROWTH = 1.1
_BISECTION_RATIO = 1.02
_LINK_COUNT_MARGIN = 1.03
_BLOCK_SIZE = 2**14


class ProximityIndex:
    """A k-d tree over `points`, and one over a sample that estimates the size of a query."""

    def __init__(self, points: np.ndarray) -> None:
        from scipy.spatial import cKDTree

        self._points, self._absolute_tolerance = points, compute_absolute_tolerance(points)
        self._tree = cKDTree(points, balanced_tree=False, compact_nodes=False)
        sample_size = min(len(points), _SAMPLE_SIZE)
        self._sample_tree = cKDTree(np.random.default_rng(0).choice(points, sample_size, replace=False), leafsize=1)

    def find_pairs_within(self, radius: float) -> np.ndarray:
        """Return the index pairs at most `radius` apart, allowing for rounding error."""
        check_network_size(len(self._points), self._estimate_link_count(radius))
        return self._tree.query_pairs(self._add_tolerance(radius), output_type="ndarray")

    def find_closest_pairs(self, mean_degree: float) -> np.ndarray:
        """Return the index pairs within the smallest radius that gives `mean_degree`."""
        point_count = len(self._points)
        pair_count = round(min(mean_degree, point_count - 1) * point_count / 2)
        check_network_size(point_count, 2 * pair_count)
        if pair_count == 0:
            return np.empty((0, 2), np.int64)
        radius = self._estimate_radius(2 * pair_count)
        while len(pairs := self.find_pairs_within(radius)) < pair_count:
            radius *= _RADIUS_GROWTH
        distances = _compute_distances(self._points, *pairs.T)
        max_distance = np.partition(distances, pair_count - 1)[pair_count - 1]
        return pairs.compress(distances <= self._add_tolerance(max_distance), axis=0)

    def _estimate_radius(self, link_count: int) -> float:
        """Return a radius with slightly over `link_count` links, by bisection of its logarithm."""
        point_count = len(self._points)
        target_count = min(link_count * _LINK_COUNT_MARGIN, point_count * (point_count - 1))
        extent = float((self._tree.maxes - self._tree.mins).max())
        low = high = max(extent / point_count, self._absolute_tolerance)
        while self._estimate_link_count(high) < target_count:
            low, high = high, 4 * high
        while high > low * _BISECTION_RATIO:
            middle = low * math.sqrt(high / low)
            low, high = (middle, high) if self._estimate_link_count(middle) < target_count else (low, middle)
        return high

    def _add_tolerance(self, radius: float) -> float:
        return add_tolerance(radius, self._absolute_tolerance)

    def _estimate_link_count(self, radius: float) -> float:
        """Return the link count at `radius`, which is exact if the sample has every point."""
        sample = self._sample_tree
        neighbor_count = sample.count_neighbors(self._tree, self._add_tolerance(radius)) - sample.n
        return int(neighbor_count) * len(self._points) / sample.n


def compute_absolute_tolerance(points: np.ndarray) -> float:
    """Return the rounding error of a distance between `points`. Raises `InputError` if a coordinate is too large."""
    if (magnitude := float(np.abs(points).max())) > MAX_COORDINATE:
        raise InputError(f"a coordinate of {magnitude:g} exceeds the limit of {MAX_COORDINATE:g}", "network.positions")
    return 4 * math.ulp(magnitude)


def add_tolerance(radius: float, absolute_tolerance: float) -> float:
    """Return the largest distance that counts as within `radius`, given the points' `absolute_tolerance`."""
    return min(radius, 4 * MAX_COORDINATE) * (1 + _RELATIVE_TOLERANCE) + absolute_tolerance


def compute_connectivity_radius(points: np.ndarray) -> float:
    """Return the smallest radius that connects `points`.

    That is the longest edge of their minimum spanning tree, a subgraph of their Delaunay graph.
    """
    from scipy.spatial import Delaunay

    points = np.unique(points, axis=0)
    if len(points) <= points.shape[1] + 2:
        first, second = np.triu_indices(len(points), k=1)
    else:
        scaled = (points - points.mean(axis=0)) / np.ptp(points, axis=0).max()
        offsets, second = Delaunay(scaled, qhull_options="QJ Qbb").vertex_neighbor_vertices
        first = np.repeat(np.arange(len(points)), np.diff(offsets))
    graph = sparse.csr_array(
        (_compute_distances(points, first, second), (first.astype("i4"), second.astype("i4"))), shape=(len(points),) * 2
    )
    return float(csgraph.minimum_spanning_tree(graph).max())


def round_radius_up(radius: float) -> float:
    """Return `radius` rounded up to four digits, ignoring an excess within the tolerance."""
    return float(Context(prec=4, rounding=ROUND_CEILING).create_decimal(radius * (1 - _RELATIVE_TOLERANCE / 2)))


def _compute_distances(points: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the distances between `points` at the indices `first` and `second`."""
    squares = np.empty(len(first))
    for start in range(0, len(first), _BLOCK_SIZE):
        block = slice(start, start + _BLOCK_SIZE)
        differences = points.take(first[block], axis=0) - points.take(second[block], axis=0)
        squares[block] = np.einsum("ij,ij->i", differences, differences)
    return np.sqrt(squares, out=squares)

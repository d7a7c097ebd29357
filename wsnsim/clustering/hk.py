"""The Hegselmann-Krause model in any dimension, from "Distributed Data Clustering via Opinion Dynamics", eqs. (20) and
(21). Radii and tolerances are in units of epsilon."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy  # Loads its subpackages on first use.

from wsnsim.clustering.solution import Solution

NEIGHBOR_RADIUS = 1 + 5e-7
"""A distance of exactly epsilon is included. The margin keeps consensus error from breaking ties."""
STEADY_TOLERANCE = 1e-6
"""The state is steady when all neighboring opinions are within this distance."""
GROUPING_TOLERANCE = 1e-2
"""Final opinions within this distance form one cluster. It affects only runs that stop early."""
MERGE_RADIUS = 0.5
"""If all neighbors are within this distance, adjacency is transitive and one step merges them."""
_MAX_DENSE_OPINIONS = 256
"""Up to this many distinct opinions, a distance matrix replaces the tree and its kernel."""
_DUPLICATE_TOLERANCE = 1e-12


class EvolutionResult(NamedTuple):
    opinions: np.ndarray
    step_count: int
    is_steady: bool


def widen_tolerance(tolerance: float, opinions: np.ndarray, epsilon: float, error_bound: float = 0.0) -> float:
    """Return `tolerance`, raised to the rounding error of `opinions` plus `error_bound`.

    `opinions` must exclude isolated ones, or a gross outlier would set the others' resolution.
    """
    rounding = 4 * math.sqrt(opinions.shape[-1]) * math.ulp(abs(opinions).max(initial=0.0))
    return float(min(max(tolerance, (rounding + error_bound) / epsilon), MERGE_RADIUS))


def compute_step_limit(point_count: int) -> int:
    """Return the step limit. Two clusters bridged by one opinion merge in O(`point_count`)."""
    return 100 + 10 * point_count


def evolve_opinions(
    readings: np.ndarray,
    epsilon: float,
    step_count: int | None = None,
    report: Callable[[np.ndarray], None] | None = None,
) -> EvolutionResult:
    """Return the state of `readings` after `step_count` steps, or by default the steady state.

    `report` receives the initial opinions and those after every step.
    """
    # Equal opinions stay equal, so they are merged into one weighted opinion.
    weights: np.ndarray = np.ones(len(readings))
    opinions, rows = readings, np.arange(len(readings))
    limit = compute_step_limit(len(readings)) if step_count is None else step_count
    for step in range(limit + 1):
        if report:
            report(opinions[rows])
        scaled = _normalize_opinions(opinions, epsilon)
        first, inverse = _deduplicate_points(scaled, _DUPLICATE_TOLERANCE)
        opinions, weights, rows = opinions[first], np.bincount(inverse, weights), inverse[rows]
        query = _build_range_query(scaled[first], weights)
        counts, shifts = query(NEIGHBOR_RADIUS)
        tolerance = widen_tolerance(STEADY_TOLERANCE, opinions[counts > weights], epsilon)
        is_steady = bool(abs(shifts).max() <= tolerance and (query(tolerance)[0] == counts).all())
        if step == limit or (is_steady and step_count is None):
            break
        opinions = opinions + epsilon * shifts
    return EvolutionResult(opinions[rows], step, is_steady)


def estimate_evolution_s(readings: np.ndarray, epsilon: float) -> float:
    """Return the expected run time of `evolve_opinions`. A query visits only a ball's surface."""
    size, dimension_count = readings.shape
    probes, others = readings[:: size // 32 + 1], readings[:: size // 4096 + 1]
    density = np.mean([np.hypot.reduce(abs(others - probe), axis=1) <= epsilon for probe in probes])
    surface = (density * size) ** (1 - 1 / dimension_count)
    return float(size * dimension_count * (3e-6 + 2e-7 * surface))


def _build_range_query(points: np.ndarray, weights: np.ndarray) -> Callable[[float], tuple[np.ndarray, np.ndarray]]:
    """Return `range_sums.build_tree_query(points, weights)`, or its dense equivalent."""
    if len(points) > _MAX_DENSE_OPINIONS:
        from wsnsim.clustering.range_sums import build_tree_query

        return build_tree_query(points, weights)
    distances = scipy.spatial.distance.cdist(points, points)

    def query_range(radius: float) -> tuple[np.ndarray, np.ndarray]:
        included = (distances <= radius) * weights
        mass = included.sum(axis=1)
        moments = [(included * (axis - axis[:, None])).sum(axis=1) for axis in points.T]
        return mass, np.column_stack(moments) / mass[:, None]

    return query_range


def group_opinions(opinions: np.ndarray, epsilon: float, tolerance: float = GROUPING_TOLERANCE) -> Solution:
    """Return the clusters of `opinions` within `tolerance * epsilon`, with means as centroids."""
    scaled = _normalize_opinions(opinions, epsilon)
    distinct, _ = _deduplicate_points(scaled, _DUPLICATE_TOLERANCE)
    nearest, _ = scipy.spatial.cKDTree(scaled[distinct]).query(scaled[distinct], [2])
    radius = widen_tolerance(tolerance, opinions[distinct[nearest[:, 0] <= MERGE_RADIUS]], epsilon)
    first, inverse = _deduplicate_points(scaled, radius / 64)
    pairs = scipy.spatial.cKDTree(scaled[first]).query_pairs(radius, output_type="ndarray")
    graph = scipy.sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(first),) * 2)
    group = scipy.sparse.csgraph.connected_components(graph, directed=False)[1][inverse]
    origins, labels = np.unique(np.unique(group, return_index=True)[1][group], return_inverse=True)
    offsets = np.zeros((len(origins), opinions.shape[1]))
    np.add.at(offsets, labels, opinions - opinions[origins][labels])
    return Solution(labels, (opinions[origins] + offsets / np.bincount(labels)[:, None])[labels])


def _normalize_opinions(opinions: np.ndarray, epsilon: float) -> np.ndarray:
    return (opinions - np.median(opinions, axis=0)) / epsilon


def _deduplicate_points(points: np.ndarray, cell_size: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of one point per occupied grid cell, and each point's cell number."""
    cells = np.round(points / cell_size)
    order = np.lexsort(cells.T)
    is_first = np.concatenate([[True], (cells[order[1:]] != cells[order[:-1]]).any(axis=1)])
    inverse = np.empty(len(points), np.int64)
    inverse[order] = np.cumsum(is_first) - 1
    return order[is_first], inverse

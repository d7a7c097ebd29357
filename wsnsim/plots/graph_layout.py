"""Graph layout for a network that has no positions."""

import networkx as nx
import numpy as np
from scipy.sparse import coo_array, csgraph

LAYOUT_NOTE = "No positions: layout computed from the links."
_MAX_SPRING_LAYOUT_SENSORS = 300
_PIVOT_COUNT = 8


def compute_layout(sensor_count: int, pairs: np.ndarray) -> np.ndarray:
    """Return `sensor_count` 2-D points, such that the linked index `pairs` are close together."""
    points = _embed_hop_counts(sensor_count, pairs)
    if sensor_count > _MAX_SPRING_LAYOUT_SENSORS:
        return points
    graph = nx.empty_graph(sensor_count)
    graph.add_edges_from(pairs.tolist())
    positions = nx.spring_layout(graph, pos=dict(enumerate(points)), seed=0)
    return np.array([positions[index] for index in range(sensor_count)])


def _embed_hop_counts(sensor_count: int, pairs: np.ndarray) -> np.ndarray:
    """Return the first two principal components of the hop counts from mutually distant pivots.

    The time is about linear in `sensor_count` and in the number of `pairs`.
    """
    endpoints = tuple(pairs.T.astype(np.int32))
    graph = coo_array((np.ones(len(pairs)), endpoints), shape=(sensor_count, sensor_count)).tocsr()
    hops = np.full((_PIVOT_COUNT, sensor_count), np.inf)
    for row in hops:
        row[:] = csgraph.dijkstra(graph, directed=False, indices=hops.min(axis=0).argmax())
    hops = np.minimum(hops, hops[np.isfinite(hops)].max() + 1)
    hops -= hops.mean(axis=1, keepdims=True)
    points = hops.T @ np.linalg.eigh(hops @ hops.T).eigenvectors[:, [-1, -2]]
    # Jitter separates sensors with equal hop counts, such as the leaves of a star.
    points += np.random.default_rng(0).normal(0, 0.3, points.shape)
    return points / abs(points).max()

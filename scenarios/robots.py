"""A user-defined protocol: robots cluster by position with HK, and each drives to the centroid of its cluster."""

import numpy as np
from scipy.spatial.distance import cdist

import wsnsim


def compute_centroids(opinions, epsilon):
    """Return the final HK opinions: each moves to the mean of those within `epsilon`, until none changes."""
    while True:
        is_close = cdist(opinions, opinions) <= epsilon
        previous, opinions = opinions, is_close @ opinions / is_close.sum(axis=1, keepdims=True)
        if abs(opinions - previous).max() <= 1e-9 * epsilon:
            return opinions


@wsnsim.protocol("robots")
def gather_robots(sensor, epsilon: float = 0.2, speed: float = 0.02):
    sensor.report(sensor.position)
    positions = yield from sensor.flood(sensor.position)
    ids = sorted(positions)
    centroid = compute_centroids(np.array([positions[id_] for id_ in ids]), epsilon)[ids.index(sensor.id)]
    sensor.report(centroid)
    sensor.move_to(centroid, speed)
    yield from sensor.sleep(np.linalg.norm(centroid - sensor.position) / speed)
    return centroid

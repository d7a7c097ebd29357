"""Centralised NumPy implementations. This module imports nothing from wsnsim."""

import zlib

import numpy as np


def compute_token(sensor_id):
    """Return a 32-bit integer that depends on `sensor_id` alone."""
    return zlib.crc32(str(sensor_id).encode())


def compute_mean(points):
    """Return the mean row of `points`, without cancellation at a large offset."""
    return points[0] + (points - points[0]).mean(axis=0)


def compute_distances(points, others):
    """Return the Euclidean distances, with a row per point and a column per row of `others`."""
    return np.linalg.norm(points[:, None] - others[None], axis=2)


def compute_comembership(labels):
    """Return the matrix that is true for each pair with equal `labels`."""
    labels = np.asarray(labels)
    return labels[:, None] == labels[None]


def run_hk(points, epsilon, max_step_count=None):
    """Return the Hegselmann-Krause opinions when steady or at `max_step_count`, and the steps."""
    origin = np.median(points, axis=0)
    opinions = points - origin
    for step_count in range(1000):
        is_near = compute_distances(opinions, opinions) <= epsilon
        updated = np.array([compute_mean(opinions[row]) for row in is_near])
        if step_count == max_step_count or np.array_equal(updated, opinions):
            return opinions + origin, step_count
        opinions = updated
    raise AssertionError("the HK reference has no fixed point after 1000 steps")


def compute_cluster_means(points, labels):
    """Return, for each row of `points`, the mean of the rows with its label."""
    return np.array([compute_mean(points[labels == label]) for label in labels])


def run_lloyd(points, centroids, tie_distance):
    """Return the labels of Lloyd's iteration from `centroids`.

    Return None if the result depends on a tie-break: a cluster is empty, or two centroids are
    equally near to a point within `tie_distance` plus a relative 1e-6.
    """
    labels = None
    while True:
        distances = compute_distances(points, centroids)
        is_nearest = distances <= distances.min(axis=1, keepdims=True) * (1 + 1e-6) + tie_distance
        if (is_nearest.sum(axis=1) > 1).any() or not is_nearest.any(axis=0).all():
            return None
        if np.array_equal(labels, distances.argmin(axis=1)):
            return labels
        labels = distances.argmin(axis=1)
        centroids = np.array([compute_mean(points[members]) for members in is_nearest.T])


def compute_similarity(labels, algorithm):
    """Return the ensemble paper's matrix, by eq. (2) or eq. (4), and its mean denominators.

    `labels` has a row per sensor and a column per object, with NaN for an unseen object.
    """
    numerator = np.mean([compute_comembership(row) for row in labels], axis=0)
    if algorithm == 1:
        np.fill_diagonal(numerator, 1)
        return numerator, np.ones_like(numerator)
    denominator = np.mean([np.outer(row, row) for row in ~np.isnan(labels)], axis=0)
    return numerator / np.where(denominator > 0, denominator, 1), denominator


def propagate_maximum(adjacency, values, round_count):
    """Return `values` after `round_count` lossless rounds. `adjacency` has a row per receiver."""
    for _ in range(round_count):
        values = np.maximum(values, np.where(adjacency, values, -np.inf).max(axis=1))
    return values

"""One sensor's neighborhood test against the opinions that it received in an HK step."""

import math

import numpy as np

from wsnsim.jit.binding import compile_short_kernel


def compute_neighbor_terms(
    opinions: np.ndarray, opinion: np.ndarray, epsilon: float, radius: float
) -> tuple[np.ndarray, int, float]:
    """Return the terms of `opinion` for each of `opinions`, the count of those within `radius`, and their maximum
    distance. Distances are in units of `epsilon`.

    A row of terms is the paper's e and z: `epsilon` and the displacement to `opinion`, or zeros for an opinion outside
    the radius.
    """
    terms = np.zeros((len(opinions), 1 + len(opinion)))
    neighbor_count, max_distance = _fill_terms(opinions, opinion, epsilon, radius, terms)
    return terms, neighbor_count, max_distance


@compile_short_kernel
def _fill_terms(
    opinions: np.ndarray, opinion: np.ndarray, epsilon: float, radius: float, terms: np.ndarray
) -> tuple[int, float]:
    opinion_count, dimension_count = opinions.shape
    neighbor_count, max_distance = 0, 0.0
    for rank in range(opinion_count):
        squared = 0.0
        for axis in range(dimension_count):
            offset = (opinions[rank, axis] - opinion[axis]) / epsilon
            squared += offset * offset
        distance = math.sqrt(squared)
        if distance <= radius:
            neighbor_count, max_distance = neighbor_count + 1, max(max_distance, distance)
            terms[rank, 0] = epsilon
            for axis in range(dimension_count):
                terms[rank, 1 + axis] = opinion[axis] - opinions[rank, axis]
    return neighbor_count, max_distance

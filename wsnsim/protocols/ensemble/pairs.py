"""The pairs of objects whose similarities are averaged under `neighbors` or `subsample`.

All sensors need the same pairs. They draw a subsample from the shared seed. For neighbors, each sensor proposes the
j-th nearest neighbor of each of its objects with a random priority, and a maximum selects one proposal for each j.
"""

import numpy as np

from wsnsim.data.objects.source import MISSING_LABEL
from wsnsim.randomness import Seed

_PRIORITY_BITS = 5


def draw_subsample(object_count: int, sample_size: int, seed: Seed) -> np.ndarray:
    """Return by [object, slot] the partners of each object: the same `sample_size` objects for all."""
    sample = seed.stream("subsample").permutation(object_count)[:sample_size]
    return np.broadcast_to(sample, (object_count, len(sample)))


def get_proposal_type(object_count: int) -> np.dtype:
    """Return the smallest integer type that holds a priority and one of `object_count` objects."""
    return np.min_scalar_type((1 << object_count.bit_length() + _PRIORITY_BITS) - 1)


def propose_neighbors(
    features: np.ndarray, rows: np.ndarray, object_count: int, neighbor_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return by [object, slot] the proposals of a sensor that holds `features` of the objects `rows`, or 0 for none.

    The low bits hold the neighbor's index plus 1, and the high bits a priority drawn from `rng`.
    """
    from sklearn.neighbors import NearestNeighbors

    proposal_type, index_bits = get_proposal_type(object_count), object_count.bit_length()
    proposals = np.zeros((object_count, min(neighbor_count, object_count)), proposal_type)
    if count := min(neighbor_count, len(rows) - 1):
        nearest = NearestNeighbors(n_neighbors=count).fit(features).kneighbors(return_distance=False)
        priorities = rng.integers(1 << _PRIORITY_BITS, size=nearest.shape)
        proposals[rows, :count] = priorities << index_bits | rows[nearest] + 1
    return proposals


def decode_proposals(proposals: np.ndarray) -> np.ndarray:
    """Return by [object, slot] the neighbor in each of `proposals`, or MISSING_LABEL."""
    indices = proposals.astype(np.int64) & (1 << len(proposals).bit_length()) - 1
    return np.where(indices > 0, indices - 1, MISSING_LABEL)

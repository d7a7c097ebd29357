"""Barabási-Albert networks."""

from typing import Literal

import numpy as np
from pydantic import Field

from wsnsim.network.generated import GeneratedTopology, check_degree
from wsnsim.network.topology import TOPOLOGIES

_BATCH_DIVISOR = 64
"""A network of n sensors grows by n / 64 sensors at once, which attach by the degrees before their batch."""


@TOPOLOGIES.add
class ScaleFree(GeneratedTopology):
    """Sensors join in random order, and link to earlier ones in proportion to their degree (Barabási-Albert)."""

    kind: Literal["scale_free"] = "scale_free"
    degree: int = Field(4, ge=2)
    """The mean number of neighbors in a large network: each joining sensor adds half as many links."""

    @property
    def random(self) -> bool:
        return True

    def draw_pairs(self, sensor_count: int, rng: np.random.Generator) -> np.ndarray:
        check_degree(self.degree, sensor_count)
        width = (self.degree + 1) // 2
        joined_count = width + 1
        clique = np.column_stack(np.triu_indices(joined_count, k=1))
        pairs, pair_count = np.empty((sensor_count * width, 2), np.int64), len(clique)
        pairs[:pair_count] = clique
        while joined_count < sensor_count:
            batch = np.arange(joined_count, min(joined_count + max(joined_count // _BATCH_DIVISOR, 1), sensor_count))
            targets = _draw_distinct_targets(pairs[:pair_count].ravel(), (len(batch), width), rng)
            # With an odd degree, every second sensor adds one link less.
            is_used = np.arange(width) < (self.degree + batch[:, None] % 2) // 2
            added = np.column_stack([np.repeat(batch, is_used.sum(axis=1)), targets[is_used]])
            pairs[pair_count : pair_count + len(added)] = added
            pair_count, joined_count = pair_count + len(added), joined_count + len(batch)
        return rng.permutation(sensor_count)[pairs[:pair_count]]


def _draw_distinct_targets(endpoints: np.ndarray, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Return an array of `shape` with samples of `endpoints`, distinct within each row and in random order."""
    targets, rows = rng.choice(endpoints, shape), np.arange(shape[0])
    while len(rows):
        ordered = np.sort(targets[rows], axis=1)
        is_duplicate = ordered[:, 1:] == ordered[:, :-1]
        ordered[:, 1:][is_duplicate] = rng.choice(endpoints, is_duplicate.sum())
        targets[rows], rows = ordered, rows[is_duplicate.any(axis=1)]
    return rng.permuted(targets, axis=1)

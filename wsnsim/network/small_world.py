"""Watts-Strogatz networks."""

from typing import Literal

import numpy as np
from pydantic import Field, field_validator

from wsnsim.network.generated import GeneratedTopology, check_degree
from wsnsim.network.graph import Network
from wsnsim.network.pair_keys import find_new_pairs
from wsnsim.network.topology import TOPOLOGIES

_MAX_PROPOSALS = 64
"""A link is left unchanged after this many rejected targets, which happens only in a nearly complete graph."""


@TOPOLOGIES.add
class SmallWorld(GeneratedTopology):
    """A ring lattice in which some links are rewired to random sensors (Watts-Strogatz)."""

    kind: Literal["small_world"] = "small_world"
    degree: int = Field(4, ge=2)
    """The mean number of neighbors, which is even: half of them on each side in the ring."""
    rewire_probability: float = Field(0.1, ge=0, le=1)
    """The probability that one end of a link is moved to a uniformly random sensor."""

    @field_validator("degree")
    @classmethod
    def _check_even_degree(cls, degree: int) -> int:
        if degree % 2:
            raise ValueError(f"should be even, for equally many neighbors on each side in the ring, not {degree}")
        return degree

    @property
    def random(self) -> bool:
        return self.rewire_probability > 0

    def suggest_connectivity_fix(self, network: Network) -> str:
        return "raise degree or lower rewire_probability"

    def draw_pairs(self, sensor_count: int, rng: np.random.Generator) -> np.ndarray:
        check_degree(self.degree, sensor_count)
        offsets, sources = np.divmod(np.arange(sensor_count * self.degree // 2), sensor_count)
        pairs = np.column_stack([sources, (sources + offsets + 1) % sensor_count])
        pending = np.flatnonzero(rng.random(len(pairs)) < self.rewire_probability)
        for _ in range(_MAX_PROPOSALS):
            if not len(pending):
                break
            proposals = np.column_stack([sources[pending], rng.integers(sensor_count, size=len(pending))])
            is_accepted = find_new_pairs(proposals, pairs)
            pairs[pending[is_accepted]] = proposals[is_accepted]
            pending = pending[~is_accepted]
        return pairs

"""Random networks in which all sensors have the same degree."""

from typing import Literal

import numpy as np
from pydantic import Field

from wsnsim.errors import InputError
from wsnsim.network.generated import GeneratedTopology, check_degree
from wsnsim.network.graph import Network
from wsnsim.network.pair_keys import find_new_pairs, find_simple_pairs
from wsnsim.network.topology import TOPOLOGIES

_MAX_REPAIR_PASSES = 100
"""A pairing is redrawn after this many passes, because one of few sensors can have no valid switch."""


@TOPOLOGIES.add
class RandomRegular(GeneratedTopology):
    """A random network in which every sensor has the same number of neighbors."""

    kind: Literal["random_regular"] = "random_regular"
    degree: int = Field(4, ge=1)
    """The number of neighbors of every sensor. It must be even if the number of sensors is odd."""

    @property
    def random(self) -> bool:
        return True

    def suggest_connectivity_fix(self, network: Network) -> str:
        return "raise degree"

    def draw_pairs(self, sensor_count: int, rng: np.random.Generator) -> np.ndarray:
        check_degree(self.degree, sensor_count)
        if sensor_count * self.degree % 2:
            raise InputError(f"should be even for an odd {sensor_count:,} sensors, not {self.degree}", "network.degree")
        if self.degree == 2 and not self.disconnected:
            # The connected graphs of degree 2 are the cycles, which are too rare to find by redrawing.
            order = rng.permutation(sensor_count)
            return np.column_stack([order, np.roll(order, 1)])
        if 2 * self.degree < sensor_count:
            return _draw_sparse_pairs(sensor_count, self.degree, rng)
        complement = np.sort(_draw_sparse_pairs(sensor_count, sensor_count - 1 - self.degree, rng), axis=1)
        is_linked = ~np.tri(sensor_count, dtype=bool)
        is_linked[*complement.T] = False
        return np.argwhere(is_linked)


def _draw_sparse_pairs(sensor_count: int, degree: int, rng: np.random.Generator) -> np.ndarray:
    """Return a simple regular graph: a random pairing of `degree` stubs per sensor, repaired by edge switches."""
    while True:
        pairs = rng.permutation(np.repeat(np.arange(sensor_count), degree)).reshape(-1, 2)
        for _ in range(_MAX_REPAIR_PASSES):
            if (is_simple := find_simple_pairs(pairs)).all():
                return pairs
            _switch_invalid_pairs(pairs, is_simple, rng)


def _switch_invalid_pairs(pairs: np.ndarray, is_simple: np.ndarray, rng: np.random.Generator) -> None:
    """Swap an end of each of `pairs` that is not `is_simple` with one of a random valid pair, if both become valid."""
    valid = np.flatnonzero(is_simple)
    invalid = np.flatnonzero(~is_simple)[: len(valid)]
    partners = rng.choice(valid, len(invalid), replace=False)
    proposals = np.stack([pairs[invalid], rng.permuted(pairs[partners], axis=1)], axis=2)
    is_accepted = find_new_pairs(proposals.reshape(-1, 2), pairs).reshape(-1, 2).all(axis=1)
    pairs[np.column_stack([invalid, partners])[is_accepted]] = proposals[is_accepted]

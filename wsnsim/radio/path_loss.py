"""Log-distance path loss with log-normal shadowing."""

from bisect import bisect_left

import numpy as np
from pydantic import Field
from scipy.special import ndtri

from wsnsim.network.graph import Network
from wsnsim.radio.hashing import mix_key, sample_uniform
from wsnsim.randomness import Seed, compute_id_keys
from wsnsim.scenario import Section

FADE_MARGIN_DB = 3.0
"""Without `reference_db`, the longest link's mean power is this far above the sensitivity."""


class PathLoss(Section):
    exponent: float = Field(3.0, gt=0, le=10)
    """The loss grows by ten times this many dB for each tenfold distance."""
    reference_db: float | None = Field(None, ge=-300, le=300)
    """The loss at a distance of 1; 40 for metres in free space. Default: such that at 0 dBm
    the longest link is 3 dB above the chip's sensitivity before shadowing, or less loss if links
    at or above the sensitivity would not connect the network after it. Under mobility, the longest link is
    `network.radius`."""
    shadowing_db: float = Field(4.0, ge=0, le=100)
    """Standard deviation of a fixed gain for each pair of sensors."""
    asymmetry_db: float = Field(1.0, ge=0, le=100)
    """Standard deviation of a further fixed gain for each direction."""

    def compute_gain_db(self, network: Network, seed: Seed, sensitivity_dbm: float) -> np.ndarray:
        """Return each link's gain, at most 0. `sensitivity_dbm` sets the default `reference_db`."""
        assert network.positions is not None
        source, target = network.source, network.target
        distance = np.hypot.reduce(network.positions[source] - network.positions[target], axis=1)
        spreading_db = 10 * self.exponent * np.log10(distance.clip(min=1e-300))
        keys = compute_id_keys(network.ids)
        source_keys, target_keys = keys[source], keys[target]
        pair_samples = _sample_normals(
            seed.key("shadowing"), np.minimum(source_keys, target_keys), np.maximum(source_keys, target_keys)
        )
        direction_samples = _sample_normals(seed.key("asymmetry"), source_keys, target_keys)
        gain_db = self.shadowing_db * pair_samples + self.asymmetry_db * direction_samples - spreading_db
        reference_db = self.reference_db
        if reference_db is None and network.movement:
            radius_db = 10 * self.exponent * np.log10(max(network.movement.radius, 1e-300))
            reference_db = -radius_db - FADE_MARGIN_DB - sensitivity_dbm
        elif reference_db is None:
            longest_link_db = -spreading_db.max(initial=-np.inf) - FADE_MARGIN_DB
            reference_db = _find_bottleneck_db(network, gain_db, longest_link_db) - sensitivity_dbm
        return (gain_db - reference_db).clip(max=0)


def _find_bottleneck_db(network: Network, gain_db: np.ndarray, limit_db: float) -> float:
    """Return the highest threshold, up to `limit_db`, at which `network` keeps its components
    without the links whose `gain_db` is lower. A two-way link counts with its weaker direction."""
    if network.is_symmetric:
        gain_db = np.minimum(gain_db, gain_db[network.reverse_link])

    def splits_network(threshold_db: float) -> bool:
        remaining = network.select_links(np.flatnonzero(gain_db >= threshold_db))
        return remaining.component.max() > network.component.max()

    if not splits_network(limit_db):
        return limit_db
    thresholds_db = np.unique(gain_db[gain_db < limit_db])
    return float(thresholds_db[bisect_left(thresholds_db, True, key=splits_network) - 1])


def _sample_normals(purpose_key: np.uint64, source_keys: np.ndarray, target_keys: np.ndarray) -> np.ndarray:
    return ndtri(sample_uniform(mix_key(purpose_key, source_keys), target_keys))

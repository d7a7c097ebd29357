"""Random graphs in which every pair is linked with the same probability."""

from typing import Literal

import numpy as np
from pydantic import Field

from wsnsim.network.generated import GeneratedTopology
from wsnsim.network.graph import Network
from wsnsim.network.limits import check_network_size
from wsnsim.network.topology import TOPOLOGIES


@TOPOLOGIES.add
class ErdosRenyi(GeneratedTopology):
    """The graph G(n, p), drawn in time proportional to its links."""

    alternative_keys = (("sensors", "positions"), ("probability", "degree"))

    kind: Literal["erdos_renyi"] = "erdos_renyi"
    probability: float | None = Field(None, ge=0, le=1)
    """The probability that a pair of sensors is linked."""
    degree: float | None = Field(None, ge=0)
    """The expected number of neighbors, instead of `probability`."""

    @property
    def random(self) -> bool:
        return True

    def suggest_connectivity_fix(self, network: Network) -> str:
        return f"raise {'probability' if self.degree is None else 'degree'}"

    def draw_pairs(self, sensor_count: int, rng: np.random.Generator) -> np.ndarray:
        index, max_degree = np.arange(sensor_count), sensor_count - 1
        probability = self.probability or min((self.degree or 0) / max(max_degree, 1), 1)
        check_network_size(sensor_count, probability * sensor_count * max_degree)
        ranks = _sample_successes(rng, sensor_count * max_degree // 2, probability)
        row_offsets = index * (index - 1) // 2  # Pairs (i, j < i) are ranked by i, then by j.
        rows = np.searchsorted(row_offsets, ranks, side="right") - 1
        return np.column_stack([rows, ranks - row_offsets[rows]])


def _sample_successes(rng: np.random.Generator, trial_count: int, probability: float) -> np.ndarray:
    """Return the indices of the successes in `trial_count` Bernoulli trials of `probability`.

    It draws the geometric gaps between successes from `rng`, rather than each trial.
    """
    batches, last_index = [np.empty(0, np.int64)], -1
    while probability > 0 and last_index < trial_count:
        gaps = rng.geometric(probability, int((trial_count - last_index) * probability) + 16)
        batches.append(last_index + np.cumsum(np.minimum(gaps, trial_count + 1)))
        last_index = int(batches[-1][-1])
    indices = np.concatenate(batches)
    return indices[indices < trial_count]

"""A site survey: the fraction of each link's frames that survives contention.

The MAC runs alone, with every sensor sending in every round, on a random stream that the simulation never uses.
"""

from typing import NamedTuple

import numpy as np

from wsnsim.radio.mac import Load, Mac
from wsnsim.radio.outcomes import RECEIVED

MAX_SURVEY_FRAMES = 4
"""The frames of a message that are surveyed. Later frames meet the same contention."""
MIN_SURVEY_ROUNDS, MAX_SURVEY_ROUNDS = 32, 65_536
_DEAD_LINK_ROUNDS = 4096
"""A link without a reception in a survey of at least this many rounds has a delivery of 0."""
_TARGET_RECEPTIONS = 100
"""The count at which a link's estimate has a relative standard error of at most 10 %."""
_MAX_LINK_FRAMES = 16_000_000
"""The budget of one survey, in rounds x frames x links. `MIN_SURVEY_ROUNDS` overrides it."""
_BATCH_LINK_FRAMES = 1_000_000


class Survey(NamedTuple):
    receptions: np.ndarray
    """For each link, the reception count of the frame index that was received least often."""
    round_count: int

    @property
    def smoothed_delivery(self) -> np.ndarray:
        """Each link's delivery ratio, strictly between 0 and 1 as the sample is finite."""
        return np.maximum(self.receptions, 0.5) / (self.round_count + 2)

    @property
    def delivery(self) -> np.ndarray:
        """As `smoothed_delivery`, but 0 for a link that was silent for `_DEAD_LINK_ROUNDS`."""
        return np.where((self.receptions == 0) & (self.round_count >= _DEAD_LINK_ROUNDS), 0.0, self.smoothed_delivery)


def survey_links(mac: Mac, frame_count: int, frame_bytes: int) -> Survey:
    """Return the receptions under `mac` of messages of `frame_count` frames of `frame_bytes`.

    The survey doubles in length until the links with `_TARGET_RECEPTIONS` connect the network, or its budget is spent.
    """
    network = mac.network
    frame_counts = np.full(network.sensor_count, frame_count)
    mac.set_load(Load(frame_counts, frame_counts * frame_bytes, frame_counts > 0))
    link_frames = max(network.link_count * frame_count, 1)
    max_rounds = min(max(_MAX_LINK_FRAMES // link_frames, MIN_SURVEY_ROUNDS), MAX_SURVEY_ROUNDS)
    batch_rounds = max(_BATCH_LINK_FRAMES // link_frames, 1)
    counts, round_count = np.zeros((frame_count, network.link_count), np.int64), 0
    while round_count < max_rounds:
        end = min(max(2 * round_count, 4 * _TARGET_RECEPTIONS), max_rounds)
        for first_round in range(round_count, end, batch_rounds):
            outcomes = np.zeros((min(batch_rounds, end - first_round), *counts.shape), np.uint8)
            mac.run_rounds(first_round, outcomes)
            counts[:, mac.receivers.sender_order] += (outcomes == RECEIVED).sum(axis=0)
        round_count = end
        if (
            network.select_links(np.flatnonzero(counts.min(axis=0) >= _TARGET_RECEPTIONS)).component.max()
            <= network.component.max()
        ):
            break
    return Survey(counts.min(axis=0), round_count)

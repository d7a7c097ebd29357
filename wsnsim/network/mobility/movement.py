"""What a moving network keeps for a run: its motion, and the rule for its links."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from wsnsim.network.mobility.motion import Motion
from wsnsim.network.mobility.settings import Mobility
from wsnsim.network.proximity import ProximityIndex
from wsnsim.randomness import Seed

type Move = tuple[int, np.ndarray, float, float]
"""The arguments of `Motion.move_to`: a sensor's index, its target, its speed, and the time in seconds."""


@dataclass(frozen=True, eq=False)
class Movement:
    """The arguments of `Mobility.create_motion`, and the `radius` within which sensors are linked."""

    settings: Mobility
    ids: np.ndarray
    deployed_positions: np.ndarray
    seed: Seed
    bounds: np.ndarray | None
    radius: float = math.nan
    move_queues: list[deque[Move]] = field(default_factory=list, init=False)
    """For each replay, the steered moves of the run that it has yet to make."""

    def create_motion(self) -> Motion:
        """Return the sensors' motion from time 0. Each run needs its own."""
        return self.settings.create_motion(self.ids, self.deployed_positions, self.seed, self.bounds)

    def create_replay(self) -> Callable[[float], np.ndarray]:
        """Return a function from ascending times in seconds, which the run has reached, to the positions then."""
        motion, moves = self.create_motion(), deque[Move]()
        self.move_queues.append(moves)

        def get_positions(time_s: float) -> np.ndarray:
            while moves and moves[0][-1] <= time_s:
                motion.move_to(*moves.popleft())
            return motion.get_positions(time_s)

        return get_positions

    def find_pairs(self, positions: np.ndarray) -> np.ndarray:
        """Return the index pairs of the sensors that are linked at `positions`."""
        return ProximityIndex(positions).find_pairs_within(self.radius)

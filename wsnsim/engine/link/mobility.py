"""The sensors' positions during a run: when links are due for an update, and the table `positions`."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wsnsim.clock import NEVER, NS_PER_S, Clock, convert_to_ns
from wsnsim.engine.link.neighbor_grid import find_grid_links
from wsnsim.network.graph import Network
from wsnsim.network.limits import MAX_LINKS
from wsnsim.network.mobility.movement import Movement
from wsnsim.network.proximity import add_tolerance, compute_absolute_tolerance

MAX_POSITION_SAMPLES, MAX_POSITION_VALUES = 1000, 2_000_000
_MIN_SAMPLE_INTERVAL_NS = 10_000_000
_MAX_CANDIDATES_PER_SENSOR = 1000
"""Past this many distance tests on the grid, the k-d tree finds the links, and checks their number."""


class PositionTracker:
    """Follows a `Movement` on the run's `clock`. It samples the positions at an interval that doubles as needed.

    Samples come from a clone of the motion, which catches up only when it must, as most would be dropped again.
    """

    def __init__(self, movement: Movement, clock: Clock) -> None:
        self._movement, self._clock, self._motion = movement, clock, movement.create_motion()
        self._time_ns, self._positions = 0, self._motion.get_positions(0.0)
        self._sampled_motion = self._motion.clone()
        self._samples, self._sample_interval_ns = [self._positions], _MIN_SAMPLE_INTERVAL_NS
        self._max_sample_count = max(2, min(MAX_POSITION_SAMPLES, MAX_POSITION_VALUES // self._positions.size))
        self.update_ns = self._compute_update_ns()
        """The time from which the links are outdated."""

    def _compute_update_ns(self) -> int:
        """Return the next multiple of the update interval."""
        interval_s = self._movement.settings.choose_interval_s(self._motion, self._movement.radius)
        if interval_s == math.inf:
            return NEVER
        interval_ns = max(convert_to_ns(interval_s), 1)
        return (self._clock.now_ns // interval_ns + 1) * interval_ns

    def get_positions(self) -> np.ndarray:
        """Return the current positions, by [sensor, axis]."""
        if (now_ns := self._clock.now_ns) != self._time_ns:
            self._time_ns, self._positions = now_ns, self._motion.get_positions(self._clock.now_s)
        return self._positions

    def _add_samples(self) -> None:
        """Sample the positions up to the current time."""
        now_ns = self._clock.now_ns
        while now_ns // self._sample_interval_ns >= self._max_sample_count:
            self._samples, self._sample_interval_ns = self._samples[::2], 2 * self._sample_interval_ns
        for sample in range(len(self._samples), now_ns // self._sample_interval_ns + 1):
            self._samples.append(self._sampled_motion.get_positions(sample * self._sample_interval_ns / NS_PER_S))

    def move_sensor(self, index: int, position: ArrayLike, speed: float) -> None:
        """Start a straight move of sensor `index` to `position` at `speed`."""
        self.get_positions()  # These and the samples until now need the previous leg.
        self._add_samples()
        for motion in (self._motion, self._sampled_motion):
            motion.move_to(index, position, speed, self._clock.now_s)
        for moves in self._movement.move_queues:
            moves.append((index, np.array(position, float), speed, self._clock.now_s))
        self.update_ns = min(self.update_ns, self._compute_update_ns())

    def build_network(self) -> Network:
        """Return the network of the current positions, and schedule the next update."""
        self.update_ns = self._compute_update_ns()
        movement, positions = self._movement, self.get_positions()
        radius = add_tolerance(movement.radius, compute_absolute_tolerance(positions))
        max_candidates = min(_MAX_CANDIDATES_PER_SENSOR * len(positions), MAX_LINKS)
        if not (links := find_grid_links(positions, radius, max_candidates)):
            return Network.from_movement(movement, positions)
        link_offsets, source, order = links
        return Network(movement.ids, link_offsets, source, positions, movement=movement, spatial_order=order)

    def build_columns(self) -> dict[str, Any]:
        """Return the columns of `positions.parquet`: the samples, and the current positions."""
        self._add_samples()
        final, ids = self.get_positions(), self._movement.ids
        samples = {index * self._sample_interval_ns: points for index, points in enumerate(self._samples)}
        samples[self._time_ns] = final
        times_s = np.array([time_ns / NS_PER_S for time_ns in samples])
        coordinates = dict(zip("xyz", np.concatenate(list(samples.values())).T, strict=False))
        return {"time_s": times_s.repeat(len(ids)), "id": np.tile(ids, len(samples)), **coordinates}

"""Motion that is replayed from a BonnMotion, ns-2 or Cooja file."""

from typing import Literal

import numpy as np

from wsnsim.network.limits import check_network_size
from wsnsim.network.mobility.motion import Motion, interpolate_legs
from wsnsim.network.mobility.settings import MOBILITY, Mobility
from wsnsim.randomness import Seed
from wsnsim.readers.formats.mobility import Waypoints, read_waypoints
from wsnsim.scenario import InputFile

_JUMP_INTERVAL_S = 0.1
"""The limit on the default update interval of a trace in which a sensor jumps."""


@MOBILITY.add
class Trace(Mobility):
    """The sensors and their waypoints are those of a file."""

    kind: Literal["trace"] = "trace"
    path: InputFile
    """A BonnMotion, ns-2 or Cooja mobility file, plain or gzip. The format is detected from its content."""
    playback: Literal["linear", "cooja"] = "linear"
    """Move straight between waypoints and stop at the last; or jump to each and repeat the file, as Cooja does."""

    @property
    def provides_sensors(self) -> bool:
        return True

    def load_sensors(self) -> tuple[np.ndarray, np.ndarray]:
        waypoints = read_waypoints(self.path)
        check_network_size(len(waypoints.ids))
        return waypoints.ids, TraceMotion(waypoints, waypoints.ids, self.playback == "cooja").get_positions(0.0)

    def create_motion(
        self, ids: np.ndarray, positions: np.ndarray, seed: Seed, bounds: np.ndarray | None = None
    ) -> Motion:
        return TraceMotion(read_waypoints(self.path), ids, self.playback == "cooja")


class TraceMotion(Motion):
    """The motion of `ids`, a subset of the ids of `waypoints`. With `is_stepwise`, it jumps and is periodic."""

    def __init__(self, waypoints: Waypoints, ids: np.ndarray, is_stepwise: bool) -> None:
        rows = np.searchsorted(waypoints.ids, ids)
        self._first, self._last = waypoints.offsets[rows], waypoints.offsets[rows + 1] - 1
        self._times_s, self._points, self._is_stepwise = waypoints.times_s, waypoints.points, is_stepwise
        self._period_s = float(self._times_s.max())
        lengths, durations_s = np.hypot.reduce(np.diff(self._points, axis=0), axis=1), np.diff(self._times_s)
        lengths[waypoints.offsets[1:-1] - 1] = 0  # These differences are between two sensors.
        is_timed = durations_s > 0
        self.max_speed = float((lengths[is_timed] / durations_s[is_timed]).max(initial=0))
        if (lengths if is_stepwise else lengths[~is_timed]).any():
            self.max_interval_s = _JUMP_INTERVAL_S

    def get_positions(self, time_s: float) -> np.ndarray:
        if self._is_stepwise:
            cycle, phase_s = divmod(time_s, self._period_s) if self._period_s else (0, time_s)
            reached = self._find_reached_waypoints(phase_s)
            return self._points[np.where(reached >= self._first, reached, self._last if cycle else self._first)]
        reached = self._find_reached_waypoints(time_s)
        origins, targets = np.maximum(reached, self._first), np.minimum(reached + 1, self._last)
        return interpolate_legs(
            self._points[origins], self._points[targets], self._times_s[origins], self._times_s[targets], time_s
        )

    def clone(self) -> Motion:
        return self  # It has no state that changes.

    def estimate_mixing_s(self, radius: float) -> float:
        return self._period_s

    def _find_reached_waypoints(self, time_s: float) -> np.ndarray:
        """Return the index of each sensor's last waypoint up to `time_s`, or that of its first waypoint minus 1."""
        reached = self._first - 1
        for bit in reversed(range(int((self._last - reached).max()).bit_length())):
            candidates = np.minimum(reached + (1 << bit), self._last)
            reached = np.where(self._times_s[candidates] <= time_s, candidates, reached)
        return reached

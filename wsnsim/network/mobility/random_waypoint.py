"""The random waypoint model, started in its stationary distribution."""

import math
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field, field_validator

from wsnsim.errors import InputError, RunError
from wsnsim.network.mobility.motion import Motion, interpolate_legs
from wsnsim.network.mobility.settings import MOBILITY, Mobility
from wsnsim.randomness import Seed, compute_id_keys
from wsnsim.readers.formats.mobility import MAX_MAGNITUDE
from wsnsim.readers.inline import is_list

_MAX_CROSSINGS = 100_000
"""The limit on how often a sensor can cross the area between two calls of `get_positions`."""
_MIXING_LEGS = 20
_DRAWS_PER_BLOCK = 16
"""The counters that one leg or one initial proposal reserves in a sensor's random stream."""
_SPLITMIX_INCREMENT = np.uint64(0x9E3779B97F4A7C15)


def _expand_constant_speed(value: Any) -> Any:
    return value if is_list(value) else [value, value]


_SpeedRange = Annotated[list[Annotated[float, Field(le=MAX_MAGNITUDE)]], Field(min_length=2, max_length=2)]


@MOBILITY.add
class RandomWaypoint(Mobility):
    """Each sensor moves straight to a uniformly random point of the area, pauses, and repeats."""

    kind: Literal["random_waypoint"] = "random_waypoint"
    speed: Annotated[_SpeedRange, BeforeValidator(_expand_constant_speed, json_schema_input_type=_SpeedRange | float)]
    """The range [low, high] of a leg's uniformly drawn speed, or one speed, in position units per second."""
    pause_s: float = Field(0, ge=0, le=MAX_MAGNITUDE)
    """The pause at each waypoint."""

    @field_validator("speed")
    @classmethod
    def _check_speed_range(cls, speed: list[float]) -> list[float]:
        low, high = speed
        if low < 1 / MAX_MAGNITUDE:
            raise ValueError(
                f"the low speed should be at least {1 / MAX_MAGNITUDE:g}, not {low:g}: "
                "with a low speed of 0, the mean speed decays to 0 and there is no steady state"
            )
        if low > high:
            raise ValueError(f"should be [low, high], but {low:g} exceeds {high:g}")
        return speed

    def create_motion(
        self, ids: np.ndarray, positions: np.ndarray, seed: Seed, bounds: np.ndarray | None = None
    ) -> Motion:
        if bounds is None:
            bounds = np.array([positions.min(axis=0), positions.max(axis=0)])
        if np.array_equal(*bounds):
            raise InputError(
                "random_waypoint moves within the bounding box of the positions, which is a single point",
                "network.mobility",
            )
        return WaypointMotion(self, ids, bounds, seed)


class WaypointMotion(Motion):
    """The current leg of each sensor. A leg's draws depend only on the seed, the sensor's id and the leg's number."""

    def __init__(self, settings: RandomWaypoint, ids: np.ndarray, bounds: np.ndarray, seed: Seed) -> None:
        self._min_speed, self.max_speed = settings.speed
        self._pause_s = settings.pause_s
        self._corner, self._extent = bounds[0], bounds[1] - bounds[0]
        self._diagonal = math.hypot(*self._extent)
        id_keys = _mix_bits(compute_id_keys(ids))
        self._keys = _mix_bits(id_keys ^ seed.key("random_waypoint"))
        self._block_counts = np.zeros(len(ids), np.uint64)
        self._origins, self._targets = np.empty((2, len(ids), len(self._extent)))
        self._departures_s, self._arrivals_s = np.empty((2, len(ids)))
        self._time_s = 0.0
        self._draw_stationary_legs()

    def get_positions(self, time_s: float) -> np.ndarray:
        if time_s < self._time_s:
            raise ValueError(f"time_s decreased from {self._time_s} to {time_s}")
        elapsed_s = time_s - self._time_s
        if elapsed_s > _MAX_CROSSINGS * (self._diagonal / self.max_speed + self._pause_s):
            raise RunError(
                f"at network.mobility.speed {self.max_speed:g}, a sensor crosses the area more than "
                f"{_MAX_CROSSINGS:,} times in {elapsed_s:g} s; the speed is in position units per second"
            )
        self._time_s = time_s
        rows = np.flatnonzero(self._arrivals_s + self._pause_s < time_s)
        while len(rows):
            self._draw_next_legs(rows)
            rows = rows[self._arrivals_s[rows] + self._pause_s < time_s]
        return interpolate_legs(self._origins, self._targets, self._departures_s, self._arrivals_s, time_s)

    def estimate_mixing_s(self, radius: float) -> float:
        # On each leg a sensor passes another with a probability of about radius / diagonal, in a plane.
        contact_probability = (radius / self._diagonal) ** max(int(np.count_nonzero(self._extent)) - 1, 0)
        leg_s = self._diagonal / math.sqrt(self._min_speed * self.max_speed) / 2 + self._pause_s
        return _MIXING_LEGS * leg_s / min(contact_probability * len(self._keys) / 2, 1) if radius else 0.0

    def _draw_stationary_legs(self) -> None:
        """Set every sensor's leg at time 0 to an exact sample of the stationary distribution.

        A state's probability is proportional to its duration, so a leg's speed has a density proportional to 1 / speed,
        and its end points one proportional to its length. Rejection sampling proposes a pause or a leg as if all legs
        had the length of the diagonal, and accepts a leg with the probability length / diagonal.
        """
        speed_range = self.max_speed - self._min_speed
        log_ratio = math.log1p(speed_range / self._min_speed)
        mean_inverse_speed = log_ratio / speed_range if speed_range else 1 / self._min_speed
        pause_probability = self._pause_s / (self._pause_s + self._diagonal * mean_inverse_speed)
        rows = np.arange(len(self._keys))
        while len(rows):
            draws = self._draw_block(rows, 4 + 2 * len(self._extent))
            state_draws, acceptance_draws, speed_draws, phases = draws[:, :4].T
            origins, targets = (self._corner + self._extent * part for part in np.hsplit(draws[:, 4:], 2))
            lengths, is_paused = np.hypot.reduce(targets - origins, axis=1), state_draws < pause_probability
            durations_s = lengths / (self._min_speed * np.exp(log_ratio * speed_draws))
            arrivals_s = phases * np.where(is_paused, -self._pause_s, durations_s)
            self._origins[rows], self._targets[rows] = origins, targets
            self._departures_s[rows], self._arrivals_s[rows] = arrivals_s - durations_s, arrivals_s
            rows = rows[~is_paused & (acceptance_draws * self._diagonal >= lengths)]

    def _draw_next_legs(self, rows: np.ndarray) -> None:
        """Replace the legs of the sensors at `rows` with those that start after their pauses."""
        draws = self._draw_block(rows, 1 + len(self._extent))
        speeds = self._min_speed + (self.max_speed - self._min_speed) * draws[:, 0]
        origins, targets = self._targets[rows], self._corner + self._extent * draws[:, 1:]
        self._origins[rows], self._targets[rows] = origins, targets
        self._departures_s[rows] = self._arrivals_s[rows] + self._pause_s
        self._arrivals_s[rows] = self._departures_s[rows] + np.hypot.reduce(targets - origins, axis=1) / speeds

    def _draw_block(self, rows: np.ndarray, draw_count: int) -> np.ndarray:
        """Return the next `draw_count` uniform numbers in [0, 1) from the stream of each sensor at `rows`."""
        counters = self._block_counts[rows, None] * _DRAWS_PER_BLOCK + np.arange(draw_count, dtype=np.uint64)
        self._block_counts[rows] += 1
        return (_mix_bits(self._keys[rows, None] + counters * _SPLITMIX_INCREMENT) >> 11) * 2.0**-53


def _mix_bits(values: np.ndarray) -> np.ndarray:
    """Return the SplitMix64 finalizer of the uint64 `values`."""
    values = (values ^ (values >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> 27)) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> 31)

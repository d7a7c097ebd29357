"""Motion that the protocol controls through `sensor.move_to`."""

import math
import reprlib
from numbers import Real
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from wsnsim.network.mobility.motion import Motion, interpolate_legs
from wsnsim.network.mobility.settings import MOBILITY, Mobility
from wsnsim.randomness import Seed
from wsnsim.readers.formats.mobility import MAX_MAGNITUDE


@MOBILITY.add
class Steered(Mobility):
    """Sensors are stationary until their protocol calls `sensor.move_to`."""

    kind: Literal["steered"] = "steered"

    def create_motion(
        self, ids: np.ndarray, positions: np.ndarray, seed: Seed, bounds: np.ndarray | None = None
    ) -> Motion:
        return SteeredMotion(positions)


class SteeredMotion(Motion):
    """The latest leg of each sensor. `max_speed` is the highest speed of any move so far."""

    def __init__(self, positions: np.ndarray) -> None:
        self._origins, self._targets = np.array(positions, float), np.array(positions, float)
        self._departures_s, self._arrivals_s = np.zeros(len(positions)), np.zeros(len(positions))

    def get_positions(self, time_s: float) -> np.ndarray:
        return self._interpolate_rows(slice(None), time_s)

    def move_to(self, index: int, position: ArrayLike, speed: float, time_s: float) -> None:
        target = self._parse_target(position)
        if not (isinstance(speed, Real) and 0 < speed <= MAX_MAGNITUDE):
            raise ValueError(f"speed must be above 0 and at most {MAX_MAGNITUDE:g}, not {reprlib.repr(speed)}")
        origin = self._interpolate_rows(slice(index, index + 1), time_s)[0]
        distance = math.dist(origin, target)
        self._origins[index], self._targets[index] = origin, target
        self._departures_s[index], self._arrivals_s[index] = time_s, time_s + distance / float(speed)
        if distance:
            self.max_speed = max(self.max_speed, float(speed))

    def _interpolate_rows(self, rows: slice, time_s: float) -> np.ndarray:
        return interpolate_legs(
            self._origins[rows], self._targets[rows], self._departures_s[rows], self._arrivals_s[rows], time_s
        )

    def _parse_target(self, position: ArrayLike) -> np.ndarray:
        """Return `position` as an array, or raise `ValueError` if it is not a point of the network's dimension."""
        dimension_count = self._targets.shape[1]
        try:
            target = np.asarray(position, float)
        except TypeError, ValueError, OverflowError:
            target = np.empty(0)
        if target.shape != (dimension_count,) or not (abs(target) <= MAX_MAGNITUDE).all():
            raise ValueError(
                f"position must be {dimension_count} numbers of magnitude at most {MAX_MAGNITUDE:g}, "
                f"not {reprlib.repr(position)}"
            )
        return target

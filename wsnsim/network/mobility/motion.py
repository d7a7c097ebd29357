"""The interface of a motion, and the interpolation along straight legs that all models share."""

import copy
import math
from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike


class Motion(ABC):
    """The positions of the sensors of one run, as a function of simulated time."""

    max_speed: float = 0.0
    """The highest speed of any sensor, in position units per second."""
    max_interval_s: float = math.inf
    """The limit on the default update interval, for discontinuities that `max_speed` does not describe."""

    @abstractmethod
    def get_positions(self, time_s: float) -> np.ndarray:
        """Return a new array of the positions at `time_s`, by [sensor, axis].

        `time_s` must not decrease between calls. The result does not depend on the times of earlier calls.
        """

    def estimate_mixing_s(self, radius: float) -> float:
        """Return a time within which sensors that ever come within `radius` of others do so, with high probability."""
        return 0.0

    def clone(self) -> Motion:
        """Return an equal motion, which advances independently."""
        return copy.deepcopy(self)

    def move_to(self, index: int, position: ArrayLike, speed: float, time_s: float) -> None:
        """Start a straight move of the sensor at `index` to `position` with `speed`, from its position at `time_s`."""
        raise ValueError("move_to needs network.mobility: {kind: steered}")


def interpolate_legs(
    origins: np.ndarray, targets: np.ndarray, departures_s: np.ndarray, arrivals_s: np.ndarray, time_s: float
) -> np.ndarray:
    """Return the points at `time_s` on legs from `origins` at `departures_s` to `targets` at `arrivals_s`.

    A point equals its origin before the departure, and its target from the arrival on.
    """
    with np.errstate(all="ignore"):
        progress = (time_s - departures_s) / (arrivals_s - departures_s)
        progress[~(time_s > departures_s)] = 0
        points = targets - origins
        for coordinates in points.T:  # Broadcasting along an axis of 2 or 3 elements is several times slower.
            coordinates *= progress
        points += origins
    arrived = np.flatnonzero(time_s >= arrivals_s)
    points[arrived] = targets.take(arrived, axis=0)
    return points

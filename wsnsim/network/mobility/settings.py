"""The base model of the `network.mobility` section."""

from abc import abstractmethod

import numpy as np
from pydantic import Field

from wsnsim.network.mobility.motion import Motion
from wsnsim.randomness import Seed
from wsnsim.scenario import Registry, Section

UNIT_SQUARE = np.array([[0.0, 0.0], [1.0, 1.0]])
"""The `bounds` of sensors that have no given positions."""
_MAX_DISTANCE_CHANGE = 0.1
"""By default, the largest change in the distance of two sensors between link updates, as a fraction of the radius."""


class Mobility(Section):
    """The settings from which the sensors' motion is generated. A subclass implements `create_motion`."""

    kind: str
    """The mobility model."""
    update_interval_s: float | None = Field(None, ge=1e-6, le=1e9)
    """How often links are recomputed. Default: before any distance can change by a tenth of the radius."""

    @property
    def provides_sensors(self) -> bool:
        """Whether `load_sensors` returns sensors, which replace `network.sensors` and `network.positions`."""
        return False

    def load_sensors(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the ascending ids and the positions at time 0 that the model defines, or None if it defines none."""
        return None

    @abstractmethod
    def create_motion(
        self, ids: np.ndarray, positions: np.ndarray, seed: Seed, bounds: np.ndarray | None = None
    ) -> Motion:
        """Return the motion of the sensors `ids`, which are deployed at `positions`, for one run with `seed`.

        `bounds` holds the lowest and the highest corner of the area: by default the bounding box of `positions`. A
        model may replace `positions`, so the initial links follow from `get_positions(0)`.
        """

    def choose_interval_s(self, motion: Motion, radius: float) -> float:
        """Return the time between link updates for `motion` and the link `radius`; infinite if no link can change.

        The `max_speed` of a steered motion, and thus the result, can change with each `move_to`.
        """
        if self.update_interval_s is not None:
            return self.update_interval_s
        if not (radius and motion.max_speed):
            return motion.max_interval_s
        return min(_MAX_DISTANCE_CHANGE * radius / (2 * motion.max_speed), motion.max_interval_s)


MOBILITY = Registry[Mobility]("wsnsim.network.mobility")

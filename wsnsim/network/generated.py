"""The base model of the topologies whose links follow from the sensors' indices, and not from their positions."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from wsnsim.errors import InputError
from wsnsim.network.graph import Network
from wsnsim.network.limits import SensorCount, check_network_size
from wsnsim.network.node_positions import load_positions, to_metric_points
from wsnsim.network.topology import Topology
from wsnsim.readers.position_options import PositionsOption


class GeneratedTopology(Topology):
    """A rule that links sensors by their index in ascending id order. A subclass implements `draw_pairs`."""

    alternative_keys: ClassVar[tuple[tuple[str, str], ...]] = (("sensors", "positions"),)

    sensors: SensorCount | None = None
    """The number of sensors."""
    positions: PositionsOption | None = None
    """A list of points or a file of them, which gives the ids and coordinates, instead of `sensors`."""

    @abstractmethod
    def draw_pairs(self, sensor_count: int, rng: np.random.Generator) -> np.ndarray:
        """Return the linked pairs of indices below `sensor_count`, drawn with `rng`, with the shape (pairs, 2)."""

    def get_sensor_count(self) -> int:
        """Return the number of sensors where `positions` is not set."""
        return self.sensors or 0

    def make_layout(self, sensor_count: int) -> np.ndarray:
        """Return the positions of `sensor_count` sensors in the unit square, where `positions` is not set."""
        return make_circle_positions(sensor_count)

    def draw(self, rng: np.random.Generator) -> Network:
        if self.positions is None:
            check_network_size(sensor_count := self.get_sensor_count())
            ids, points = np.arange(sensor_count), self.make_layout(sensor_count)
        else:
            nodes = load_positions(self.positions)
            ids, points = nodes.ids, to_metric_points(nodes)
        return Network.from_pairs(ids, self.draw_pairs(len(ids), rng), points)


def make_circle_positions(count: int) -> np.ndarray:
    """Return `count` evenly spaced points on the circle inscribed in the unit square."""
    angle = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return 0.5 + 0.5 * np.column_stack([np.cos(angle), np.sin(angle)])


def check_degree(degree: int, sensor_count: int) -> None:
    """Raise `InputError` if `sensor_count` sensors cannot have a mean of `degree` neighbors."""
    if degree >= sensor_count:
        raise InputError(f"should be less than the {sensor_count:,} sensors, not {degree:,}", "network.degree")
    check_network_size(sensor_count, sensor_count * degree)

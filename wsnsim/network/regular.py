"""Deterministic topologies. Without `positions`, each has a layout in the unit square for plotting."""

import math
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from wsnsim.errors import InputError
from wsnsim.network.generated import GeneratedTopology, make_circle_positions
from wsnsim.network.limits import SensorCount, check_network_size
from wsnsim.network.topology import TOPOLOGIES
from wsnsim.scenario import make_validation_error


def _make_lattice_pairs(sensor_count: int, column_count: int) -> np.ndarray:
    """Return the links of `sensor_count` sensors in rows of `column_count`. The last row may be incomplete."""
    index = np.arange(sensor_count)
    left, below = index[:-1][index[1:] % column_count > 0], index[:-column_count]
    return np.column_stack([np.r_[left, below], np.r_[left + 1, below + column_count]])


def _make_lattice_positions(sensor_count: int, column_count: int) -> np.ndarray:
    """Return the positions of `sensor_count` sensors in rows of `column_count`, centered in the unit square."""
    row, column = np.divmod(np.arange(sensor_count), column_count)
    cells = np.column_stack([column, row])
    span = cells.max(axis=0)
    return 0.5 + (cells - span / 2) / max(span.max(), 1)


@TOPOLOGIES.add
class Ring(GeneratedTopology):
    """A cycle: each sensor is linked to its predecessor and its successor."""

    kind: Literal["ring"] = "ring"

    def draw_pairs(self, sensor_count: int, rng: np.random.Generator) -> np.ndarray:
        index = np.arange(sensor_count if sensor_count > 1 else 0)
        return np.column_stack([index, (index + 1) % sensor_count])


@TOPOLOGIES.add
class Star(GeneratedTopology):
    """The sensor with the lowest id is the hub, and every other sensor is linked only to it."""

    kind: Literal["star"] = "star"

    def draw_pairs(self, sensor_count: int, rng: np.random.Generator) -> np.ndarray:
        leaves = np.arange(1, sensor_count)
        return np.column_stack([np.zeros_like(leaves), leaves])

    def make_layout(self, sensor_count: int) -> np.ndarray:
        return np.vstack([[0.5, 0.5], make_circle_positions(sensor_count - 1)])


@TOPOLOGIES.add
class Line(GeneratedTopology):
    """A chain of sensors."""

    kind: Literal["line"] = "line"

    def draw_pairs(self, sensor_count: int, rng: np.random.Generator) -> np.ndarray:
        return _make_lattice_pairs(sensor_count, sensor_count)

    def make_layout(self, sensor_count: int) -> np.ndarray:
        return _make_lattice_positions(sensor_count, sensor_count)


@TOPOLOGIES.add
class Complete(GeneratedTopology):
    """Every sensor is linked to every other."""

    kind: Literal["complete"] = "complete"

    def draw_pairs(self, sensor_count: int, rng: np.random.Generator) -> np.ndarray:
        check_network_size(sensor_count, sensor_count * (sensor_count - 1))
        return np.column_stack(np.triu_indices(sensor_count, k=1))


@TOPOLOGIES.add
class Grid(GeneratedTopology):
    """A square lattice, numbered row by row, in which a sensor has up to four neighbors."""

    alternative_keys = ()

    kind: Literal["grid"] = "grid"
    sensors: SensorCount | None = None
    """The number of sensors, arranged as close to a square as possible."""
    rows: SensorCount | None = None
    """The number of rows, given with `columns` instead of `sensors`."""
    columns: SensorCount | None = None
    """The number of sensors in a row."""

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        has_other_size = self.rows is not None or self.positions is not None
        if (self.rows is None) != (self.columns is None) or (self.sensors is not None) == has_other_size:
            raise make_validation_error("needs rows and columns together, or else sensors alone, or positions")
        return self

    def get_sensor_count(self) -> int:
        return self.sensors or (self.rows or 1) * (self.columns or 1)

    def draw_pairs(self, sensor_count: int, rng: np.random.Generator) -> np.ndarray:
        if self.rows and sensor_count != self.get_sensor_count():
            raise InputError(
                f"has {sensor_count:,} sensors, but rows times columns is {self.get_sensor_count():,}",
                "network.positions",
            )
        return _make_lattice_pairs(sensor_count, self._get_column_count(sensor_count))

    def make_layout(self, sensor_count: int) -> np.ndarray:
        return _make_lattice_positions(sensor_count, self._get_column_count(sensor_count))

    def _get_column_count(self, sensor_count: int) -> int:
        return self.columns or math.isqrt(sensor_count - 1) + 1

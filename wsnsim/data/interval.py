"""Readings on an interval, uniformly random or evenly spaced."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from wsnsim.data.source import SOURCES, Readings, Source, validate_shape
from wsnsim.network.graph import Network
from wsnsim.scenario import make_validation_error


class _Interval(Source):
    low: float = 0.0
    """The lower bound of the interval."""
    high: float = 1.0
    """The upper bound of the interval."""

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if self.low > self.high:
            raise make_validation_error(f"should be at most high, which is {self.high:g}, not {self.low:g}", "low")
        return self

    @property
    def bounds(self) -> tuple[float, float] | None:
        """`low` and `high`, or None if Gaussian `noise` makes the readings unbounded."""
        return None if self.noise else (self.low, self.high)

    def _map_to_interval(self, fractions: np.ndarray) -> Readings:
        return Readings(self.low + (self.high - self.low) * fractions)


@SOURCES.add
class Uniform(_Interval):
    """Independent uniform values."""

    kind: Literal["uniform"] = "uniform"
    dimensions: int = Field(1, ge=1)
    """The number of values in each reading."""

    def draw(self, network: Network, rng: np.random.Generator) -> Readings:
        return self._map_to_interval(rng.random(validate_shape(network.sensor_count, self.dimensions)))


@SOURCES.add
class Equidistant(_Interval):
    """Evenly spaced values from `low` to `high`, by ascending id."""

    kind: Literal["equidistant"] = "equidistant"

    def draw(self, network: Network, rng: np.random.Generator) -> Readings:
        return self._map_to_interval(np.linspace(0, 1, network.sensor_count)[:, None])

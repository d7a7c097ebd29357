"""Readings in Gaussian clusters, with the ground-truth cluster of each reading."""

import numbers
import reprlib
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from wsnsim.data.source import SOURCES, Readings, Source, validate_shape
from wsnsim.network.graph import Network
from wsnsim.readers.inline import NumberRowsInput, is_list, parse_number_rows
from wsnsim.scenario import make_validation_error

_DEFAULT_DIMENSIONS = 2


def _parse_centers(value: Any) -> int | list[list[float]]:
    if is_list(value):
        return parse_number_rows(value)
    if not isinstance(value, numbers.Integral) or int(value) < 1:
        raise make_validation_error(f"should be a positive integer or a list of points, not {reprlib.repr(value)}")
    return int(value)


@SOURCES.add
class Blobs(Source):
    """Gaussian clusters. Sensors are assigned to the centers at random; cluster sizes differ by at most 1."""

    kind: Literal["blobs"] = "blobs"
    centers: Annotated[
        int | list[list[float]],
        BeforeValidator(_parse_centers, json_schema_input_type=PositiveInt | NumberRowsInput),
    ] = 3
    """The cluster centers, or the number of centers to sample uniformly from the unit cube."""
    spread: float = Field(0.05, ge=0)
    """The standard deviation around a center, in each dimension."""
    dimensions: int | None = Field(None, ge=1)
    """The number of values in each reading. Default: the dimension of `centers`, or 2."""

    @model_validator(mode="after")
    def _validate_dimensions(self) -> Self:
        if isinstance(self.centers, list) and self.dimensions not in (None, len(self.centers[0])):
            message = f"is {self.dimensions}, but the centers have {len(self.centers[0])} dimensions"
            raise make_validation_error(message, "dimensions")
        return self

    def draw(self, network: Network, rng: np.random.Generator) -> Readings:
        if isinstance(self.centers, int):
            dimensions = self.dimensions or _DEFAULT_DIMENSIONS
            centers = rng.random(validate_shape(min(self.centers, network.sensor_count), dimensions))
        else:
            centers = np.array(self.centers)
        shape = validate_shape(network.sensor_count, centers.shape[1])
        truth = rng.permutation(network.sensor_count) % len(centers)
        return Readings(centers[truth] + rng.normal(0, self.spread, shape), truth)

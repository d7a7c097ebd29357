"""The `positions` key: a list of points, or a file of them."""

import os
import reprlib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from wsnsim.readers.inline import NameOrNumber, NumberRows, is_list, parse_number_rows, split_index
from wsnsim.readers.table_options import TableFile, expand_path_shorthand
from wsnsim.scenario import Section, make_validation_error


class PositionsFile(TableFile):
    """A table with a row per sensor, GeoJSON points, a GML or GraphML file, or a Cooja simulation."""

    id: NameOrNumber | None = None
    """The id column: by default one with a name such as id or node, or else the first."""
    columns: Annotated[list[NameOrNumber], Field(min_length=2, max_length=3)] | None = None
    """The columns of x, y and optionally z: by default detected by name."""
    latitude: NameOrNumber | None = None
    """The column of latitudes in degrees: by default detected by name, if there is no x."""
    longitude: NameOrNumber | None = None
    """The column of longitudes in degrees."""
    unknown: Literal["skip"] | None = None
    """Skip the rows of ids that are not in the network; by default they are an error."""

    @model_validator(mode="after")
    def _validate_coordinate_keys(self) -> Self:
        if (self.latitude is None) != (self.longitude is None):
            raise make_validation_error("needs latitude and longitude together")
        if self.columns and self.latitude is not None:
            raise make_validation_error("give columns, or latitude and longitude, not both", "columns")
        return self


class NodePositions(NamedTuple):
    ids: np.ndarray
    """In ascending order."""
    points: np.ndarray
    is_geographic: bool = False
    """Whether each point is a latitude and a longitude, in degrees."""


class LabeledPoints(Section):
    """Points that are joined to sensors by id. A pandas DataFrame is converted to this."""

    ids: list[NameOrNumber]
    """The id of each point."""
    points: NumberRows
    """The points, with 2 or 3 coordinates."""
    geographic: bool = False
    """Whether each point is a latitude and a longitude, in degrees."""

    @model_validator(mode="after")
    def _validate_shape(self) -> Self:
        if len(set(self.ids)) != len(self.points) or len(self.ids) != len(self.points):
            raise make_validation_error("should have a different id for each point", "ids")
        if len(self.points[0]) not in (2, 3 - self.geographic) or (
            self.geographic and (np.abs(self.points) > (90, 360)).any()
        ):
            raise make_validation_error("should have x, y and optionally z, or a latitude and a longitude", "points")
        return self


def find_coordinate_keys(keys: Iterable[Any]) -> tuple[list[Any], bool]:
    """Return those of `keys` that name coordinates, and whether they are latitude and longitude."""
    by_name = {str(key).lower(): key for key in keys}
    for names in (
        ("latitude", "longitude"),
        ("lat", "lon"),
        ("lat", "lng"),
        ("lat", "long"),
        ("x", "y", "z"),
        ("x", "y"),
    ):
        if all(name in by_name for name in names):
            return [by_name[name] for name in names], "x" not in names
    return [], False


def _parse_positions(value: Any, info: ValidationInfo) -> Positions:
    if indexed := split_index(value):
        keys, is_geographic = find_coordinate_keys(frame := indexed[1])
        value = {
            "ids": indexed[0],
            "points": (frame[keys] if keys else frame).to_numpy().tolist(),
            "geographic": is_geographic,
        }
        value["points"] = [point[0] if is_list(point[0]) else point for point in value["points"]]
    if isinstance(value, LabeledPoints) or (isinstance(value, dict) and "points" in value):
        return LabeledPoints.model_validate(value)
    if isinstance(value, str | os.PathLike | dict | PositionsFile):
        return PositionsFile.model_validate(expand_path_shorthand(value, info), context=info.context)
    if not is_list(value) or len((points := parse_number_rows(value))[0]) not in (2, 3):
        expected = "a file, or a list of points with 2 or 3 coordinates"
        raise make_validation_error(f"should be {expected}, not {reprlib.repr(value)}")
    return points


Positions = list[list[float]] | PositionsFile | LabeledPoints
_Point = Annotated[list[float], Field(min_length=2, max_length=3)]
PositionsOption = Annotated[
    Positions,
    BeforeValidator(_parse_positions, json_schema_input_type=list[_Point] | Path | PositionsFile | LabeledPoints),
]

"""Readings given inline in the scenario."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from wsnsim.data.source import SOURCES, Readings, Source
from wsnsim.errors import InputError, format_list
from wsnsim.network.graph import Network
from wsnsim.readers.ids import find_ids
from wsnsim.readers.inline import NameOrNumber, NumberRows, split_index
from wsnsim.scenario import make_validation_error


@SOURCES.add
class Values(Source):
    """An explicit reading for each sensor."""

    kind: Literal["values"] = "values"
    values: NumberRows
    """A number or a list of numbers per sensor, by ascending id. A DataFrame or Series is joined by its index."""
    ids: list[NameOrNumber] | None = None
    """The sensor of each of `values`, if they are in another order."""

    @model_validator(mode="before")
    @classmethod
    def _move_index_to_ids(cls, keys: Any) -> Any:
        if isinstance(keys, dict) and (indexed := split_index(keys.get("values"))):
            return {"ids": indexed[0], **keys, "values": indexed[1].to_numpy()}
        return keys

    @model_validator(mode="after")
    def _validate_ids(self) -> Self:
        if self.ids is not None and not len(self.values) == len(self.ids) == len(set(self.ids)):
            raise make_validation_error("should have a different id for each of the values", "ids")
        return self

    def draw(self, network: Network, rng: np.random.Generator) -> Readings:
        if len(self.values) != network.sensor_count:
            raise InputError(f"has {len(self.values):,} readings for {network.sensor_count:,} sensors", "data.values")
        if self.ids is None:
            return Readings(np.array(self.values))
        sensors = find_ids(ids := np.array(self.ids, object), network.ids)
        if (sensors < 0).any():
            raise InputError(
                f"ids not in the network: {format_list(ids[sensors < 0])}; the network has {format_list(network.ids)}. "
                "A DataFrame or Series is joined by its index; for the order of ascending id, pass its to_numpy()",
                "data.values",
            )
        return Readings(np.array(self.values)[np.argsort(sensors)])

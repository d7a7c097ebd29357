"""The scenario's `failures` section."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from wsnsim.errors import InputError, format_list
from wsnsim.randomness import Seed
from wsnsim.readers.inline import NameOrNumber
from wsnsim.scenario import Section, make_validation_error


class SensorSelection(Section):
    """An entry that applies to one sensor, or to a random fraction of them."""

    sensor: NameOrNumber | None = None
    """The id of the sensor."""
    fraction: float | None = Field(None, ge=0, le=1)
    """In place of `sensor`: this fraction of all sensors, rounded to the nearest count and drawn by the seed."""

    @model_validator(mode="after")
    def _check_single_selection(self) -> Self:
        if (self.sensor is None) == (self.fraction is None):
            raise make_validation_error("needs either sensor or fraction")
        return self


class Failure(SensorSelection):
    at_round: int | None = Field(None, ge=0, le=10**18)
    """From this round on it neither sends nor receives."""
    at_s: float | None = Field(None, ge=0, le=1e12)
    """The same as a time, in place of `at_round`. A round that has begun is finished first."""
    recover_round: int | None = Field(None, ge=1, le=10**18)
    """With `at_round`: for this round it restarts its program, with no state. Default: never."""
    recover_s: float | None = Field(None, gt=0, le=1e12)
    """With `at_s`: the same as a time."""

    @model_validator(mode="after")
    def _check_times(self) -> Self:
        if (self.at_round is None) == (self.at_s is None):
            raise make_validation_error("needs either at_round or at_s")
        for unit, start, end in (("round", self.at_round, self.recover_round), ("s", self.at_s, self.recover_s)):
            if end is not None and start is None:
                raise make_validation_error(f"needs at_{unit}", f"recover_{unit}")
            if end is not None and start is not None and end <= start:
                raise make_validation_error(f"should be greater than at_{unit}, {start:g}", f"recover_{unit}")
        return self

    @property
    def has_recovery(self) -> bool:
        return bool(self.recover_round or self.recover_s)


def resolve_sensor_indices(
    entries: Sequence[SensorSelection], ids: np.ndarray, seed: Seed, key: str
) -> list[list[int]]:
    """Return for each of `entries`, which are the scenario's section `key`, the indices in `ids` of its sensors."""
    has_ids = any(entry.sensor is not None for entry in entries)
    indices = {str(id_): index for index, id_ in enumerate(ids.tolist())} if has_ids else {}

    def select_indices(number: int, entry: SensorSelection) -> list[int]:
        if entry.fraction is not None:
            # A prefix of one permutation, so that a larger fraction includes the sensors of a smaller one.
            return seed.stream(key, number).permutation(len(ids))[: int(entry.fraction * len(ids) + 0.5)].tolist()
        if str(entry.sensor) not in indices:
            message = f"the network has no sensor {entry.sensor}; its ids are {format_list(ids)}"
            raise InputError(message, f"{key}.{number}.sensor")
        return [indices[str(entry.sensor)]]

    return [select_indices(number, entry) for number, entry in enumerate(entries)]

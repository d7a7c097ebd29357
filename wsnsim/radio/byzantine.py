"""The scenario's `byzantine` section."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from wsnsim.errors import InputError
from wsnsim.radio.failures import SensorSelection, resolve_sensor_indices
from wsnsim.randomness import Seed


class Byzantine(SensorSelection):
    value: float = Field(ge=-1e100, le=1e100)
    """What it sends in place of every real number."""


def resolve_forged_values(entries: Sequence[Byzantine], ids: np.ndarray, seed: Seed) -> dict[int, float]:
    """Return the value of each sensor of `entries`, by its index in `ids`.

    An entry that names a sensor takes precedence over fractions, and otherwise the later entry does.
    """
    drawn: dict[int, float] = {}
    named: dict[int, float] = {}
    selections = resolve_sensor_indices(entries, ids, seed, "byzantine")
    for number, (entry, indices) in enumerate(zip(entries, selections, strict=True)):
        if entry.sensor is not None and indices[0] in named:
            raise InputError(f"sensor {entry.sensor} is listed twice", f"byzantine.{number}.sensor")
        (drawn if entry.sensor is None else named).update(dict.fromkeys(indices, entry.value))
    return drawn | named

"""Readings that are the sensor positions."""

from typing import Literal

import numpy as np

from wsnsim.data.source import SOURCES, Readings, Source
from wsnsim.errors import InputError
from wsnsim.network.graph import Network


@SOURCES.add
class PositionSource(Source):
    """Each sensor's reading is its coordinates, which follow its movement."""

    kind: Literal["positions"] = "positions"

    def draw(self, network: Network, rng: np.random.Generator) -> Readings:
        if network.positions is None:
            raise InputError("this network has no positions; set network.positions", "data.kind")
        names = ("x", "y", "z")[: network.positions.shape[1]]
        source_positions = network.positions if network.movement else None
        return Readings(network.positions, names=names, source_positions=source_positions)

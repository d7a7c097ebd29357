"""Readings from a table."""

from typing import Literal

import numpy as np

from wsnsim.data.replay import ReadingLog
from wsnsim.data.source import SOURCES, Readings, Source
from wsnsim.network.graph import Network
from wsnsim.readers.reading_options import ReadingsFile


@SOURCES.add
class File(ReadingsFile, Source):
    """Rows are joined to sensors by id. Columns are selected by name or by 1-based number."""

    kind: Literal["file"] = "file"

    def draw(self, network: Network, rng: np.random.Generator) -> Readings:
        from wsnsim.readers.formats.readings import read_readings

        fields = read_readings(self, network.ids)._asdict()
        rows = fields.pop("replayed_rows")
        return Readings(**fields, log=rows and ReadingLog.from_rows(network.sensor_count, *rows))

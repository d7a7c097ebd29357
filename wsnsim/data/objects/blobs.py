"""Objects in Gaussian clusters."""

from typing import Literal

import numpy as np
from pydantic import Field

from wsnsim.data.blobs import Blobs
from wsnsim.data.objects.source import OBJECT_SOURCES, FeatureSource, ObjectDataset
from wsnsim.network.graph import Network
from wsnsim.randomness import Seed


@OBJECT_SOURCES.add
class ObjectBlobs(FeatureSource, Blobs):
    """Gaussian clusters, sampled like `blobs` readings with one row per object."""

    kind: Literal["blobs"] = "blobs"
    objects: int = Field(1000, ge=1, le=10_000_000)
    """The number of objects."""

    def load_dataset(self, seed: Seed) -> ObjectDataset:
        dummy_network = Network.from_pairs(np.arange(self.objects), np.empty((0, 2)))
        readings = self.draw(dummy_network, seed.stream("data", "values"))
        return self.build_dataset(readings.values, readings.truth)

"""The `data` section of a protocol that clusters objects instead of the sensors' readings."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import Field
from scipy import sparse

from wsnsim.data.source import Readings, Scale
from wsnsim.errors import InputError
from wsnsim.randomness import Seed
from wsnsim.scenario import Registry, Section

MISSING_LABEL = -1
MAX_FEATURE_MAGNITUDE = 1e100


@dataclass(frozen=True, eq=False)
class ObjectDataset:
    """All objects, before they are allocated to the sensors."""

    features: Any
    """A row per object: an array, or a SciPy CSR array. It has no columns with `precomputed_labels`."""
    truth: np.ndarray | None = None
    """The true class of each object, if known."""
    feature_names: tuple[str, ...] = ()
    precomputed_labels: np.ndarray | None = None
    """Local cluster labels by [sensor, object], with MISSING_LABEL for an object that a sensor did not observe."""
    noise_std: np.ndarray | None = None
    """For each feature, the standard deviation of a sensor's measurement noise."""
    rows_skipped: int = 0
    """The number of malformed rows of the data file that were skipped."""

    @property
    def object_count(self) -> int:
        return int(self.features.shape[0])


class ObjectSource(Section):
    """The settings of a source of objects. Each kind implements `load_dataset`."""

    kind: str
    """The source of the objects."""

    @abstractmethod
    def load_dataset(self, seed: Seed) -> ObjectDataset:
        """Return all objects; synthetic ones are determined by `seed`."""

    def fit_scale(self, readings: Readings) -> Readings:
        """Return `readings` unchanged: they count each sensor's objects and features, and are not clustered."""
        return readings


class FeatureSource(ObjectSource):
    """A source of objects that have feature vectors."""

    noise: float = Field(0.0, ge=0, le=1e100)
    """The standard deviation of the Gaussian noise in each sensor's measurement of a feature."""
    scale: Literal["none", "standard", "range"] = "none"
    """Scale each feature to a standard deviation of 1, or a range of 1."""

    def build_dataset(
        self, features: Any, truth: np.ndarray | None, names: Sequence[str] | None = None
    ) -> ObjectDataset:
        """Return a data set of the scaled `features`, with the classes `truth` and the feature `names`."""
        if (magnitude := abs(features).max()) >= MAX_FEATURE_MAGNITUDE:
            raise InputError(f"feature magnitudes must be below {MAX_FEATURE_MAGNITUDE:g}, not {magnitude:g}", "data")
        unit = np.ones(features.shape[1])
        if self.scale != "none":
            features = features.toarray() if sparse.issparse(features) else features
            scale = Scale.from_values(features, self.scale)
            features, unit = scale.to_scaled(features), unit * scale.unit
        return ObjectDataset(features, truth, tuple(names or ()), noise_std=self.noise / unit if self.noise else None)


OBJECT_SOURCES = Registry[ObjectSource]("wsnsim.data.objects", default="digits")

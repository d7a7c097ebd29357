"""Allocation of objects, features and clustering parameters to the sensors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any, Self

import numpy as np
from scipy import sparse

from wsnsim.clustering.clusterer import Clusterer
from wsnsim.data.objects.source import MISSING_LABEL, ObjectDataset
from wsnsim.errors import InputError
from wsnsim.protocols.ensemble.settings import EnsembleSettings
from wsnsim.protocols.ensemble.views import assign_views
from wsnsim.randomness import Seed

_FEATURE_KEYS = ("objects", "features", "views", "pca", "clusterer", "local_clusters", "confidence")
"""Settings that apply only to a dataset with features."""


@dataclass(frozen=True, eq=False)
class DataShard:
    """One sensor's `sensor.objects`. Its program reads features only by `measure_features`."""

    dataset: ObjectDataset
    id: int | str
    rows: np.ndarray
    columns: np.ndarray
    precomputed_labels: np.ndarray | None
    """Its labels for all objects, if the dataset provides them."""
    view: str | None
    pca: int | None
    clusterer: Clusterer | None
    cluster_count: int
    trust: float

    def measure_features(self, rng: np.random.Generator) -> Any:
        """Return the shard's features, with measurement noise drawn from `rng`."""
        features = self.dataset.features[self.rows][:, self.columns]
        if self.dataset.noise_std is None:
            return features
        dense = features.toarray() if sparse.issparse(features) else features
        return dense + rng.normal(0, self.dataset.noise_std[self.columns], dense.shape)

    def with_all_features(self) -> Self:
        """Return the shard with all columns of the dataset and no PCA."""
        return replace(self, columns=np.arange(self.dataset.features.shape[1]), pca=None)


def allocate_shards(
    settings: EnsembleSettings, dataset: ObjectDataset, ids: Sequence[Any], seed: Seed
) -> list[DataShard]:
    """Return the shard of `dataset` for each of the sensors `ids`."""
    if (precomputed := dataset.precomputed_labels) is not None:
        _check_precomputed(settings, len(precomputed), len(ids))
    cluster_counts = cycle(settings.local_clusters or [get_cluster_count(settings, dataset)])
    clusterers, trusts = cycle(settings.clusterer or [None]), cycle(settings.trust or [1.0])
    shards = []
    for index, (view, columns, pca) in enumerate(assign_views(settings, dataset, ids)):
        id_, labels = ids[index], None if precomputed is None else precomputed[index]
        rows = np.arange(dataset.object_count) if labels is None else np.flatnonzero(labels != MISSING_LABEL)
        # Algorithm 3 compares centroids, so its sensors share one subset of the features.
        feature_stream = ("features",) if settings.algorithm == 3 else ("features", id_)
        rows = _sample_fraction(rows, settings.objects, seed.stream("objects", id_))
        columns = _sample_fraction(columns, settings.features, seed.stream(*feature_stream))
        parameters = next(clusterers), next(cluster_counts), next(trusts)
        shards.append(DataShard(dataset, id_, rows, columns, labels, view, pca, *parameters))
    return shards


def get_cluster_count(settings: EnsembleSettings, dataset: ObjectDataset) -> int:
    """Return the final cluster count: `settings.clusters`, or the label count of `dataset`."""
    if settings.clusters:
        if settings.clusters > dataset.object_count:
            raise InputError(
                f"is {settings.clusters:,}, but there are only {dataset.object_count:,} objects", "protocol.clusters"
            )
        return settings.clusters
    if dataset.truth is not None:
        return len(np.unique(dataset.truth))
    if dataset.precomputed_labels is not None:
        return max(int(dataset.precomputed_labels.max()) + 1, 1)
    raise InputError("is required where the data have no true labels", "protocol.clusters")


def _check_precomputed(settings: EnsembleSettings, list_count: int, sensor_count: int) -> None:
    """Raise `InputError` unless `settings` can run on `list_count` precomputed label lists."""
    if list_count != sensor_count:
        raise InputError(f"has {list_count:,} label lists for {sensor_count:,} sensors", "data.values")
    message = "needs the objects' features, and data of the kind labels have none"
    for key in (*_FEATURE_KEYS, "compare_all_features"):
        if getattr(settings, key) != EnsembleSettings.model_fields[key].default:
            raise InputError(message, f"protocol.{key}")
    if settings.algorithm == 3:
        raise InputError(f"Algorithm 3 {message}", "protocol.algorithm")


def _sample_fraction(items: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """Return a sorted `fraction` of `items`. For one `rng` state, the samples are nested."""
    if fraction == 1:
        return items
    return np.sort(rng.permutation(items)[: max(round(fraction * len(items)), 1)])

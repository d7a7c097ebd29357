"""The observer's scores of the sensors' labels, and the result tables of `ensemble`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wsnsim.data.objects.source import MISSING_LABEL
from wsnsim.errors import format_list
from wsnsim.protocols.base import ErrorFunction, Evaluation, compare_states, number_columns
from wsnsim.protocols.ensemble.algorithms import EnsembleRunner, SensorResult
from wsnsim.protocols.ensemble.allocation import DataShard
from wsnsim.protocols.ensemble.local import LocalClustering

_PREVIEW_OBJECTS = 200
_MIN_CHECKED_OBJECTS, _CHECK_BUDGET = 20, 20_000
"""The budget is objects times sensors. Checking all sensors' weighted sums costs its square."""
_ROUNDING_TOLERANCE = 1e-12


class Evaluator:
    """Unlabeled objects count as one additional cluster, except in `nmi_local`."""

    def __init__(
        self,
        runner: EnsembleRunner,
        shards: Sequence[DataShard],
        results: Sequence[SensorResult],
        failed_shards: Sequence[DataShard],
    ) -> None:
        """`shards` and `results` are of the surviving sensors, in the same order."""
        self.runner, self.settings, self.dataset = runner, runner.settings, runner.dataset
        self.shards, self.results, self.failed_shards = shards, results, failed_shards
        self.clusterings = [result.local for result in results]
        truth = () if self.dataset.truth is None else self.dataset.truth
        self._classes = np.unique(truth, return_inverse=True)[1]
        self.local_labels = [clustering.labeling.labels for clustering in self.clusterings]
        self.reference_labels = [result.labels for result in runner.combine_all(self.clusterings)]
        """Each sensor's labels if it held all local clusterings."""

    def evaluate_results(self) -> Evaluation:
        """Return the per-sensor columns, metrics, shortfalls and tables."""
        final = [result.labels for result in self.results]
        columns, metrics = self._score_labels(final), {}
        if self.dataset.truth is not None:
            columns["nmi_local"] = np.array(list(map(self._compute_local_nmi, self.local_labels)))
            metrics = self._summarize_nmi(columns["nmi"], columns["nmi_local"])
        columns["clusters"] = np.array([int(labels.max()) + 1 for labels in final])
        columns["unlabelled"] = np.array([np.count_nonzero(labels == MISSING_LABEL) for labels in final])
        for name in ("agreement", "clusters", "unlabelled"):
            metrics[name] = float(columns[name].mean())
        columns["objects"] = np.array([len(shard.rows) for shard in self.shards])
        columns["features"] = np.array([len(shard.columns) for shard in self.shards])
        if self.settings.views:
            columns["view"] = np.array([shard.view for shard in self.shards], object)
        tables: dict[str, Callable[[], Any]] = {
            "labels": lambda: self._tabulate_labels(final),
            "local_labels": lambda: self._tabulate_labels(self.local_labels, masks_unseen=True),
            "objects": self._tabulate_objects,
            "scores": self._tabulate_scores,
            "preview": self._tabulate_preview,
        }
        if self.runner.deployment.records_similarity:
            tables["similarity"] = self._stack_matrices
        return Evaluation(columns, metrics, self._list_shortfalls(), tables, self._build_error_function())

    def _build_error_function(self) -> ErrorFunction | None:
        """Return the function for the error of the recorded states, or None if no matrices are averaged."""
        if self.settings.method != "consensus" or self.settings.algorithm == 3:
            return None

        def compute_errors(states: np.ndarray, phases: np.ndarray) -> np.ndarray:
            runner, errors = self.runner, np.full(len(states), np.nan)
            sources = [c.labeling for c in (*self.clusterings, *map(runner.cluster_shard, self.failed_shards))]
            expected = np.full(len(sources), 1 / len(sources))
            if not runner.deployment.is_linear:
                expected = runner.build_vector(
                    self.results[0].pairs, sources, expected[None], runner.spec.element_count
                )
            is_averaging = phases != "neighbors"
            errors[is_averaging] = compare_states(expected[: states.shape[-1]])(states[is_averaging], phases)
            return errors

        return compute_errors

    def _list_shortfalls(self) -> tuple[str, ...]:
        is_unlabeled = all(labels.max() == MISSING_LABEL for labels in self.local_labels)
        if self.dataset.precomputed_labels is None and is_unlabeled:
            return ("protocol.clusterer classified every object as noise; change its parameters",)
        pairs = zip(self.shards, self.results, strict=True)
        if diverged := [shard.id for shard, result in pairs if result.has_diverged]:
            return (
                f"the similarity estimates of the sensors {format_list(diverged)} are not finite "
                "or overflowed, so those sensors have no labels",
            )
        # Without noise and failures, the engine's check of a collective call is exact.
        needs_check = self.runner.deployment.noise or self.failed_shards or self.settings.method == "tree"
        if self.settings.method == "centralized" or not needs_check:
            return ()
        mismatch = self._describe_mismatch(self.clusterings)
        if mismatch and self.failed_shards:
            failed = map(self.runner.cluster_shard, self.failed_shards)
            if self._describe_mismatch([*self.clusterings, *failed]) is None:
                return ()
            mismatch += " of the survivors' clusterings"
        return (mismatch,) if mismatch else ()

    def _describe_mismatch(self, clusterings: Sequence[LocalClustering]) -> str | None:
        """Return how the results differ from the centralized result of `clusterings`, or None."""
        runner, deployment = self.runner, self.runner.deployment
        if self.settings.algorithm == 3 or self.settings.method == "tree":
            matches = (
                np.array_equal(r.labels, runner.combine_clusterings(r.local, clusterings).labels) for r in self.results
            )
            return None if all(matches) else "a sensor's labels differ from the centralized labels"
        tolerance = deployment.tolerance
        if self.settings.method == "consensus":
            tolerance = min(tolerance + deployment.residual_error, deployment.noise_tolerance)
        elif not self.failed_shards:
            return None
        # Dense matrices are compared in full, and factored ones on a sample of the objects.
        size = count = self.dataset.object_count
        if (deployment.is_linear or self.settings.method == "flood") and not self.settings.selects_pairs:
            count = min(size, max(_CHECK_BUDGET // deployment.sensor_count, _MIN_CHECKED_OBJECTS))
        objects = np.arange(count) * size // count
        if any(result.pairs is not self.results[0].pairs for result in self.results):
            return "the sensors selected different neighbors, unlike the centralized matrix"
        mean = runner.build_mean(self.results[0].pairs, [clustering.labeling for clustering in clusterings])
        expected = mean.select_entries(objects)
        error = max(abs(r.build_similarity().select_entries(objects) - expected).max() for r in self.results)
        if error <= tolerance + _ROUNDING_TOLERANCE:
            return None
        return f"similarity error {error:.2g} exceeds the tolerance {tolerance:.2g} against the centralized matrix"

    def _summarize_nmi(self, final_nmi: np.ndarray, local_nmi: np.ndarray) -> dict[str, float]:
        """Return the means over sensors of all NMI scores against the true classes."""
        scores = {
            "nmi": final_nmi,
            "nmi_centralized": self._compute_truth_nmi(self.reference_labels),
            "nmi_local": local_nmi[np.isfinite(local_nmi)],
        }
        if self.settings.compare_all_features:
            clusterings = [self.runner.cluster_shard(s.with_all_features()) for s in self.shards]
            labels = [result.labels for result in self.runner.combine_all(clusterings)]
            scores["nmi_all_features"] = self._compute_truth_nmi(labels)
        return {name: float(nmi.mean()) if len(nmi) else np.nan for name, nmi in scores.items()}

    def _score_labels(self, labels: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        """Return `agreement`, and `nmi` if the truth is known, for each sensor's `labels`."""
        scores = {"agreement": _compute_pairwise_nmi(labels, self.reference_labels)}
        return scores if self.dataset.truth is None else scores | {"nmi": self._compute_truth_nmi(labels)}

    def _compute_truth_nmi(self, labels: Sequence[np.ndarray]) -> np.ndarray:
        return _compute_pairwise_nmi(labels, [self._classes] * len(labels))

    def _compute_local_nmi(self, labels: np.ndarray) -> float:
        """Return the NMI of `labels` on the objects that they cover, or NaN if there are none."""
        is_seen = labels != MISSING_LABEL
        return _compute_nmi(labels[is_seen], self._classes[is_seen]) if is_seen.any() else np.nan

    def _tabulate_labels(self, sensor_labels: Sequence[np.ndarray], masks_unseen: bool = False) -> dict[str, Any]:
        """Return a column of `sensor_labels` per sensor, with MISSING_LABEL missing if `masks_unseen`."""
        from pandas.arrays import IntegerArray

        table: dict[str, Any] = {"object": np.arange(self.dataset.object_count)}
        for shard, labels in zip(self.shards, sensor_labels, strict=True):
            column = labels.astype(np.int64)
            name = "sensor object" if shard.id == "object" else str(shard.id)
            table[name] = IntegerArray(column, column == MISSING_LABEL) if masks_unseen else column
        return table

    def _tabulate_objects(self) -> dict[str, Any]:
        return {
            "object": np.arange(self.dataset.object_count),
            "centralized": self.reference_labels[0].astype(np.int64),
            **({} if self.dataset.truth is None else {"truth": self.dataset.truth}),
        }

    def _tabulate_scores(self) -> dict[str, Any]:
        """Return the scores of the local clusterings, as round 0, and of each checkpoint."""
        rounds = sorted(set.intersection(*(set(r.checkpoint_labels) for r in self.results)))
        checkpoints = ([r.checkpoint_labels[index]() for r in self.results] for index in rounds)
        scores = list(map(self._score_labels, [self.local_labels, *checkpoints]))
        return {
            "round": np.repeat([0, *rounds], len(self.shards)),
            "id": [shard.id for shard in self.shards] * len(scores),
            **{name: np.concatenate([score[name] for score in scores]) for name in scores[0]},
        }

    def _tabulate_preview(self) -> dict[str, Any]:
        """Return the first sensor's final matrix for evenly spaced objects."""
        size = self.dataset.object_count
        rows = np.linspace(0, size - 1, min(size, _PREVIEW_OBJECTS)).round().astype(np.int64)
        matrix = self.results[0].build_similarity().compute_matrix(rows)
        return {"row": rows, **number_columns("value", matrix)}

    def _stack_matrices(self) -> np.ndarray:
        """Return the sensors' final matrices, by [sensor, object, object]."""
        matrices = np.empty((len(self.results), *(self.dataset.object_count,) * 2))
        for index, result in enumerate(self.results):
            matrices[index] = result.build_similarity().compute_matrix()
        return matrices


def _compute_nmi(actual: np.ndarray, expected: np.ndarray) -> float:
    """Return the normalized mutual information of the labels `actual` and `expected`."""
    from sklearn.metrics import normalized_mutual_info_score

    return 1.0 if np.array_equal(actual, expected) else normalized_mutual_info_score(actual, expected)


def _compute_pairwise_nmi(actual: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> np.ndarray:
    """Return the NMI of each pair of `actual` and `expected`, computed once for shared arrays."""
    pairs = list(zip(actual, expected, strict=True))
    distinct = {(id(first), id(second)): (first, second) for first, second in pairs}
    scores = {key: _compute_nmi(*pair) for key, pair in distinct.items()}
    return np.array([scores[id(first), id(second)] for first, second in pairs])

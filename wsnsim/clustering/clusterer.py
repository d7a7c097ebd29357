"""The scikit-learn model that a sensor uses for its local clustering."""

import inspect
import reprlib
import warnings
from functools import cache
from typing import Any, Self

import numpy as np
from pydantic import ConfigDict, model_validator
from scipy import sparse

from wsnsim.errors import InputError, format_suggestion
from wsnsim.scenario import Section, make_validation_error

_MAX_GRAM_ROWS = 2000
_CLUSTER_COUNT_KEYS = ("n_clusters", "n_components")
_DEFAULTS: dict[str, dict[str, Any]] = {"KMeans": {"n_init": 10}, "HDBSCAN": {"copy": True}}
_LINEAR_TIME_SUFFIXES = ("KMeans", "Mixture", "Birch")
"""Name suffixes of the models whose run time is linear, not quadratic, in the row count."""
_PAIR_BYTES = {"AffinityPropagation": 40, "AgglomerativeClustering": 8, "SpectralClustering": 32}
_FORBIDDEN_KEYS = {"memory"}
"""`memory` is a directory of pickles to load, and a scenario must not be able to run code."""


@cache
def _load_models() -> dict[str, Any]:
    """Return scikit-learn's clustering classes by name."""
    from sklearn import cluster, mixture

    return {
        name: model
        for module in (cluster, mixture)
        for name in module.__all__
        if hasattr(model := getattr(module, name), "fit_predict") and name != "FeatureAgglomeration"
    }


def _normalize_name(name: Any) -> str:
    return "".join(filter(str.isalnum, str(name))).lower().removesuffix("clustering")


class Clusterer(Section):
    """All keys other than `kind` are passed to the scikit-learn model."""

    model_config = ConfigDict(extra="allow")

    kind: str = "KMeans"
    """A class of `sklearn.cluster` or `sklearn.mixture`, in any letter case."""

    @model_validator(mode="before")
    @classmethod
    def _resolve_kind(cls, values: Any) -> Any:
        """Return `values` with the exact class name and the defaults; reject unknown names."""
        values = {"kind": values} if isinstance(values, str) else values or {}
        if not isinstance(values, dict):
            return values
        requested, models = values.get("kind", "KMeans"), _load_models()
        kind = {_normalize_name(name): name for name in models}.get(_normalize_name(requested))
        if kind is None:
            hint = format_suggestion(requested, models)
            raise make_validation_error(f"unknown clusterer {reprlib.repr(requested)}; {hint}", "kind")
        keys = [k for k in inspect.signature(models[kind]).parameters if k not in _FORBIDDEN_KEYS]
        for key in values.keys() - {"kind", *keys}:
            raise make_validation_error(f"is not a parameter of {kind}; {format_suggestion(key, keys)}", key)
        return _DEFAULTS.get(kind, {}) | values | {"kind": kind}

    @model_validator(mode="after")
    def _validate_parameters(self) -> Self:
        # `fit` validates parameters before data, and raises an error that has both base classes.
        try:
            self._build_model(1, 0, 1).fit(None)
        except (ValueError, TypeError) as error:
            if isinstance(error, ValueError) and isinstance(error, TypeError):
                raise make_validation_error(str(error)) from None
        return self

    @property
    def bytes_per_pair(self) -> int:
        """Memory per pair of rows, or 0 if the model stores no pairwise matrix."""
        options = self.model_extra or {}
        if options.get("linkage") == "single" or options.get("affinity") == "nearest_neighbors":
            return 0
        return _PAIR_BYTES.get(self.kind, 0)

    def fit_labels(self, features: Any, cluster_count: int, seed: int) -> np.ndarray:
        """Return a label for each row of `features`, negative for rows classified as noise."""
        from sklearn import exceptions, utils

        if features.shape[0] == 1:
            return np.zeros(1, int)
        model = self._build_model(cluster_count, seed, features.shape[0])
        if sparse.issparse(features) and not utils.get_tags(model).input_tags.sparse:
            features = features.toarray()
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Number of distinct", exceptions.ConvergenceWarning)
                return model.fit_predict(features)
        except (ValueError, TypeError) as error:
            raise InputError(f"{self.kind}: {error}", "protocol.clusterer") from None

    def _build_model(self, cluster_count: int, seed: int, row_count: int) -> Any:
        """Return the model. `cluster_count` is a default, and any count is capped at `row_count`."""
        model, options = _load_models()[self.kind](), self.model_extra or {}
        accepted = model.get_params()
        defaults = {"random_state": seed} if "random_state" in accepted else {}
        if key := next((name for name in _CLUSTER_COUNT_KEYS if name in accepted), None):
            has_threshold = options.get("distance_threshold") is not None
            count = None if has_threshold else options.get(key, cluster_count)
            options = options | {key: min(count, row_count) if isinstance(count, int) else count}
        return model.set_params(**defaults | options)


def fit_default_labels(features: Any, cluster_count: int, seed: int) -> np.ndarray:
    """Return k-means labels (10 starts) of `features`, from the faster Gram form if it is small."""
    from wsnsim.clustering.gram import fit_kmeans

    row_count = features.shape[0]
    if row_count > _MAX_GRAM_ROWS or sparse.issparse(features):
        return Clusterer().fit_labels(features, cluster_count, seed)
    points, rng = np.array(features, float), np.random.default_rng(seed)
    return fit_kmeans(points, np.ones(row_count), min(cluster_count, row_count), rng)


def estimate_fit_s(model: Clusterer | None, row_count: int, column_count: float, cluster_count: int) -> float:
    """Return the expected run time of `model`, or of `fit_default_labels` if it is None."""
    if model is None and row_count <= _MAX_GRAM_ROWS:
        return row_count**2 * (1.2e-8 + 2e-11 * column_count)
    if model is None or model.kind.endswith(_LINEAR_TIME_SUFFIXES):
        return row_count * cluster_count * (3e-7 + 4e-8 * column_count)
    return row_count**2 * (4e-8 + 5e-10 * column_count)

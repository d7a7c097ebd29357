"""The parameters of `ensemble`."""

from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, model_validator

from wsnsim.clustering.clusterer import Clusterer
from wsnsim.clustering.partitioner import PARTITIONERS, Partitioner
from wsnsim.clustering.prototypes import MIN_CONFIDENCE
from wsnsim.readers.inline import NameOrNumber
from wsnsim.readers.table_options import ScalarAsList
from wsnsim.scenario import Section, Text, make_validation_error

# Not a `type` alias: pydantic would keep that opaque, in the JSON schema and in field annotations.
T = TypeVar("T")
OneOrMore = Annotated[list[T], Field(min_length=1), ScalarAsList]
"""One value or a list. A per-sensor list follows ascending id, and repeats if it is too short."""
Count = Annotated[int, Field(ge=1, le=10**9)]


class View(Section):
    """A group of columns, and the sensors that hold it."""

    columns: OneOrMore[NameOrNumber]
    """Names, numbers from 1, or ranges of either such as `1..499`."""
    sensors: OneOrMore[NameOrNumber] | None = None
    """Their ids. Default: an equal, consecutive part of the sensors that no view lists."""
    pca: OneOrMore[Count] | None = None
    """As the protocol's `pca`, for the sensors of this view."""


def _expand_view_shorthand(value: Any) -> Any:
    return value if isinstance(value, dict) else {"columns": value}


ViewInput = Annotated[
    View, BeforeValidator(_expand_view_shorthand, json_schema_input_type=View | OneOrMore[NameOrNumber])
]


class EnsembleSettings(Section):
    algorithm: int = Field(2, ge=1, le=3)
    """1: eq. (2). 2: eq. (4), which excludes unseen pairs. 3: matching of prototypes."""
    method: Literal["consensus", "flood", "tree", "centralized"] = "consensus"
    """Average the matrices as in the paper, flood the labels, collect them at the sink, or use no radio."""
    neighbors: Count | None = None
    """Average only the similarities of each object to this many nearest neighbors. Default: to all objects."""
    subsample: Count | None = None
    """Average only the similarities of each object to this many random objects. Default: to all objects."""
    clusters: Count | None = None
    """The number of final clusters. Default: the number of true classes, or of given labels."""
    objects: float = Field(1.0, gt=0, le=1)
    """The fraction of the objects that each sensor sees."""
    features: float = Field(1.0, gt=0, le=1)
    """The fraction of the features, or of its view's, that each sensor sees. In Algorithm 3 all sensors see the same
    subset."""
    views: dict[Text, ViewInput] | None = Field(None, min_length=1)
    """Named groups of columns. Each sensor holds one."""
    pca: OneOrMore[Count] | None = None
    """The number of principal components to which a sensor reduces its data."""
    clusterer: OneOrMore[Clusterer] | None = None
    """Each sensor's scikit-learn model. Default: k-means with 10 starts."""
    local_clusters: OneOrMore[Count] | None = None
    """The number of clusters of each sensor's model. Default: `clusters`."""
    confidence: Literal["none", "silhouette"] = "none"
    """`silhouette` weights a pair by the silhouette scores of its two objects."""
    trust: OneOrMore[Annotated[float, Field(ge=1e-3, le=1)]] | None = None
    """The weight of all of each sensor's indicators. Default: 1."""
    partitioner: Annotated[Partitioner, PARTITIONERS] = Field(default=None, validate_default=True)
    """The algorithm that converts a matrix to labels. Default: `spectral`. The paper's is `kmeans`."""
    sample: int = Field(5000, ge=2, le=10**6)
    """The maximum number of objects that are partitioned. The rest join the most similar cluster."""
    temperature: float | None = Field(None, ge=1e-100)
    """The temperature of Algorithm 3's softmax, in the features' unit. Default: a tenth of the mean distance from each
    of a sensor's centroids to the nearest other."""
    checkpoints: OneOrMore[Count] | None = None
    """Rounds of the averaging after which to score every sensor's estimate."""
    compare_all_features: bool = False
    """Also score a centralized ensemble whose clusterers hold every feature."""

    @model_validator(mode="after")
    def _validate_weights(self) -> Self:
        if self.algorithm == 1 and (self.trust or self.confidence != "none"):
            raise make_validation_error(
                "weights the indicators, and Algorithm 1 has none; use algorithm 2",
                "trust" if self.trust else "confidence",
            )
        return self

    @model_validator(mode="after")
    def _validate_pair_selection(self) -> Self:
        key = "neighbors" if self.neighbors else "subsample"
        if self.neighbors and self.subsample:
            raise make_validation_error("give neighbors or subsample, not both", key)
        if self.selects_pairs and (self.algorithm == 3 or self.method in ("flood", "tree")):
            setting = "algorithm 3" if self.algorithm == 3 else f"method: {self.method}"
            raise make_validation_error(f"reduces the matrices on air, and {setting} sends only labels", key)
        return self

    @property
    def selects_pairs(self) -> bool:
        """Whether the similarities of only some pairs of objects are averaged."""
        return bool(self.neighbors or self.subsample)

    @property
    def min_indicator(self) -> float:
        """The smallest possible indicator of a pair that a sensor has seen."""
        return min(self.trust or [1]) * (1 if self.confidence == "none" else MIN_CONFIDENCE**2)

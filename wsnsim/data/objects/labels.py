"""Label vectors given inline in the scenario."""

import reprlib
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from wsnsim.data.objects.source import MISSING_LABEL, OBJECT_SOURCES, ObjectDataset, ObjectSource
from wsnsim.randomness import Seed
from wsnsim.scenario import make_validation_error


def _parse_label(value: Any) -> Any:
    if value is None or value == "?" or value != value:
        return None
    if not isinstance(value, str | int | float):
        raise make_validation_error(f"should be a number, a string or null, not {reprlib.repr(value)}")
    return value


LabelVector = Annotated[list[Annotated[Any, BeforeValidator(_parse_label)]], Field(min_length=1)]


@OBJECT_SOURCES.add
class Labels(ObjectSource):
    """Precomputed local clusterings, one for each sensor."""

    kind: Literal["labels"] = "labels"
    values: list[LabelVector] = Field(min_length=1)
    """A list of labels per sensor, by ascending id. `null` marks an object that the sensor did not observe."""
    truth: LabelVector | None = None
    """The true class of each object."""

    @model_validator(mode="after")
    def _validate_lengths(self) -> Self:
        object_count = len(self.values[0])
        for index, vector in enumerate(self.values):
            if len(vector) != object_count:
                message = f"has {len(vector):,} labels where the first has {object_count:,}"
                raise make_validation_error(f"{message}; write null for an unseen object", "values", index)
        if self.truth and (len(self.truth) != object_count or None in self.truth):
            raise make_validation_error(f"should name a class for each of the {object_count:,} objects", "truth")
        return self

    def load_dataset(self, seed: Seed) -> ObjectDataset:
        labels = np.array(list(map(_encode_labels, self.values)))
        truth = np.array(list(map(str, self.truth)), object) if self.truth else None
        return ObjectDataset(np.empty((labels.shape[1], 0)), truth, precomputed_labels=labels)


def _encode_labels(vector: Sequence[Any]) -> list[int]:
    """Return `vector` as integers in order of first occurrence, with `MISSING_LABEL` for None."""
    codes = {None: MISSING_LABEL}
    return [codes.setdefault(label, len(codes) - 1) for label in vector]

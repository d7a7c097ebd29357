"""The scenario's `consensus` section."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from wsnsim.consensus.update import UPDATES, Update
from wsnsim.consensus.weights import WEIGHTS, Weights
from wsnsim.scenario import Section, make_validation_error

DEFAULT_TOLERANCE = 1e-9
MAX_ROUNDS = 100_000_000
FLOAT_BITS = 64


class Consensus(Section):
    update: Annotated[Update, UPDATES] = Field(default=None, validate_default=True)
    """The averaging algorithm. Default: `ratio`."""
    weights: Annotated[Weights, WEIGHTS] | None = None
    """The weights of the links. Default: `metropolis`, or `out_degree` where links are one-way."""
    tolerance: float | None = Field(None, ge=1e-15, lt=1)
    """The maximum error of an average, as a fraction of its inputs' spread. Default: 1e-9, or under noise the
    residual error, or what `bits` allow, up to 0.01."""
    bits: int = Field(FLOAT_BITS, ge=8, le=FLOAT_BITS, exclude_if=lambda bits: bits == FLOAT_BITS)
    """The bits on air for each number of an average: a float at 64, and otherwise a fixed-point integer."""
    range: tuple[float, float] | None = None
    """The lowest and highest input of an average, which set its number format in frames. Default: the
    protocol's or the data's configured bounds, or else measured by the sensors where needed."""
    rounds: int | None = Field(None, ge=1, le=MAX_ROUNDS)
    """A fixed round count for each average. Default: planned from the tolerance, network and loss."""
    spread_rounds: int | None = Field(None, ge=1, le=MAX_ROUNDS)
    """A fixed round count for each maximum or flood. Default: planned from the diameter and loss."""
    stop: Literal["planned", "distributed"] = "planned"
    """When an average ends: after its planned rounds, or once the sensors detect agreement."""

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.rounds and self.stop == "distributed":
            raise make_validation_error("give rounds or stop: distributed, not both", "stop")
        if self.range and not -1e150 < self.range[0] <= self.range[1] < 1e150:
            raise make_validation_error(
                "should be [low, high] with low <= high, both under 1e150 in magnitude", "range"
            )
        if self.is_fixed_point and not self.update.rule.has_denominators:
            raise make_validation_error(
                f"{self.bits} bits need update: ratio, because '{self.update.kind}' does not conserve the sum of "
                "rounded values",
                "bits",
            )
        return self

    @property
    def is_fixed_point(self) -> bool:
        """Whether the numbers of an average are sent as integers of `bits`."""
        return self.bits < FLOAT_BITS

"""The top-level scenario model, composed of the sections that the other packages define."""

import sys
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, ModelWrapValidatorHandler, ValidationError, model_validator

from wsnsim.consensus.settings import DEFAULT_TOLERANCE, Consensus
from wsnsim.errors import InputError
from wsnsim.network.topology import TOPOLOGIES, Topology
from wsnsim.protocols.base import PROTOCOLS, Protocol, RepeatableProtocol
from wsnsim.radio.byzantine import Byzantine
from wsnsim.radio.failures import Failure
from wsnsim.radio.settings import Radio
from wsnsim.results.recorder import Record
from wsnsim.scenario import Document, Section, Text
from wsnsim.scenario.section import combine_validation_errors
from wsnsim.simulation.data_section import DataSection, tag_data_section
from wsnsim.simulation.key_hints import add_section_hint
from wsnsim.simulation.methods import choose_default_method

ScenarioLike = str | PathLike[str] | Mapping[str, Any]


class Scenario(Section):
    name: Text = Field(default_factory=lambda: "scenario")
    """The name of the result directory. Default: the file's stem."""
    seed: int = Field(0, ge=0)
    """The root of all random streams."""
    replicate: int = Field(0, ge=0)
    """Another replicate of the same seed has another network, other data and other losses."""
    engine: Literal["auto", "events"] = "auto"
    """`events` runs collective calls through the inboxes instead of the compiled kernel."""
    max_rounds: int | None = Field(None, ge=1)
    """The rounds of `exchange` or `send` after which a protocol counts as non-terminating. Default for `exchange`:
    1,000,000, or 10,000 in a row in which nobody sends or some sensors wait for the others. For `send`: 1,000,000 over
    the number of sensors, and at least 10,000. It also limits your protocol's collective calls, by default to
    100,000."""
    network: Annotated[Topology, TOPOLOGIES]
    """The sensors and the links between them."""
    radio: Radio = Field(default=None, validate_default=True)
    """Loss, noise, medium access and energy. Default: a perfect radio."""
    data: DataSection = None
    """The sensors' readings, or for the protocol `ensemble` the objects to cluster."""
    protocol: Annotated[Protocol, PROTOCOLS]
    """The program that each sensor runs."""
    consensus: Consensus = Field(default=None, validate_default=True)
    """How averages and maxima are computed, and to what tolerance."""
    failures: list[Failure] = Field(default_factory=list)
    """Sensors that fail at a given round or time, and may restart."""
    byzantine: list[Byzantine] = Field(default_factory=list)
    """Sensors that send one value in place of every real number. Metrics and `converged` leave them out."""
    record: Record = Field(default=None, validate_default=True)
    """Which rounds and matrices the result records."""

    @model_validator(mode="before")
    @classmethod
    def _tag_data_with_protocol(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        return {**values, "data": tag_data_section(values.get("data"), values.get("protocol"))}

    @model_validator(mode="wrap")
    @classmethod
    def _add_section_hints(cls, values: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        try:
            return handler(values)
        except ValidationError as error:
            errors = [add_section_hint(details, cls) for details in error.errors()]
        raise combine_validation_errors(errors)

    @model_validator(mode="after")
    def _set_default_method(self) -> Self:
        if isinstance(self.protocol, RepeatableProtocol) and "method" not in self.protocol.model_fields_set:
            method = choose_default_method(self.protocol, self.network, self.radio, self.failures, self.consensus)
            vars(self)["protocol"] = self.protocol.model_copy(update={"method": method})
        return self

    def dump_resolved(self) -> dict[str, Any]:
        """Return every setting as plain values. An omitted key is chosen by the plan, or does not apply."""
        values = self.model_dump(mode="json", exclude_none=True)
        # A plugin's parameter may be set to null although its default is not.
        values["protocol"] |= {
            name: None
            for name, field in type(self.protocol).model_fields.items()
            if getattr(self.protocol, name) is None and field.default is not None
        }
        if not (self.radio.noise or self.consensus.is_fixed_point) and self.consensus.tolerance is None:
            consensus = self.consensus.model_copy(update={"tolerance": DEFAULT_TOLERANCE})
            values["consensus"] = consensus.model_dump(mode="json", exclude_none=True)
        return values


def load_document(scenario: ScenarioLike) -> Document:
    """Return the document of `scenario`: a path, or a mapping whose `network` may be a NetworkX graph."""
    if isinstance(scenario, str | PathLike):
        return Document.read_file(Path(scenario))
    if not isinstance(scenario, Mapping):
        raise InputError(f"a scenario is a path or a dict, not a {type(scenario).__name__}")
    return Document(to_plain_values(scenario))


def to_plain_values(value: Any) -> Any:
    """Return `value` with tuples, ranges, NumPy values and NetworkX graphs converted to the types of YAML."""
    if isinstance(value, Mapping):
        return {name: to_plain_values(child) for name, child in value.items()}
    if isinstance(value, list | tuple | range):
        return [to_plain_values(child) for child in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if "networkx" in sys.modules and isinstance(value, sys.modules["networkx"].Graph):
        from wsnsim.network.graphs import from_networkx

        return from_networkx(value)
    return value

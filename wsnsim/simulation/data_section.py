"""The type of the `data` section: a source of readings or of objects, as the protocol requires."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from wsnsim.data.objects.source import OBJECT_SOURCES
from wsnsim.data.source import SOURCES
from wsnsim.protocols.base import PROTOCOLS
from wsnsim.scenario import Section, make_validation_error


def tag_data_section(data: Any, protocol: Any) -> tuple[Any, bool]:
    """Return the input of a `DataSection`: the raw `data`, and whether the raw `protocol` reads objects."""
    if model := PROTOCOLS.models.get(PROTOCOLS.normalize_kind(_get_kind(protocol))):
        return data, model.reads_objects
    # The protocol is invalid. Choose the registry by the data's kind, to avoid a second error.
    return data, _get_kind(data) in OBJECT_SOURCES.models.keys() - SOURCES.models.keys()


def _get_kind(section: Any) -> str:
    return str(section.get("kind") if isinstance(section, Mapping) else section)


def _validate_data(tagged: tuple[Any, bool], info: Any) -> Section:
    data, reads_objects = tagged
    registry, other_registry = (OBJECT_SOURCES, SOURCES) if reads_objects else (SOURCES, OBJECT_SOURCES)
    if (kind := _get_kind(data)) in other_registry.models and kind not in registry.models:
        reason = (
            "gives each sensor a reading, and this protocol clusters objects"
            if reads_objects
            else "describes objects, which only the protocol ensemble clusters"
        )
        raise make_validation_error(f"{kind} {reason}; choose from {', '.join(registry.models)}", "kind")
    return registry.validate_section(data, info)


DataSection = Annotated[Any, PlainValidator(_validate_data), PlainSerializer(SOURCES.dump_section)]

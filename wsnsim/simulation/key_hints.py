"""Hints for an unknown key that is valid in another section, or under another kind."""

from collections.abc import Iterator, Mapping
from typing import Any

from wsnsim.data.objects.source import OBJECT_SOURCES
from wsnsim.data.source import SOURCES
from wsnsim.errors import find_closest_match
from wsnsim.scenario import Registry, Section
from wsnsim.scenario.section import ErrorCode

_TOP_LEVEL = "the top level"


def add_section_hint(error: Mapping[str, Any], scenario: type[Section]) -> Mapping[str, Any]:
    """Return the validation `error`; for an unknown key, with a message that says where `scenario` accepts it."""
    key, match = error["loc"], error.get("ctx", {}).get("match")
    if error["type"] != ErrorCode.UNKNOWN_KEY or len(key) > 2 or match == "kind":
        return error
    section = key[0] if len(key) == 2 else _TOP_LEVEL
    locations = [(name, kind) for name, kind, keys in _iter_section_keys(scenario) if key[-1] in keys]
    alternative = f"; or did you mean '{match}'?" if match else ""
    if kinds := dict.fromkeys(kind for name, kind in locations if name == section and kind):
        hint = f"it goes with kind: {' or '.join(kinds)}{alternative}"
    elif locations:
        hint = f"it is a key of {' or '.join(dict(locations))}{alternative}"
    elif section == _TOP_LEVEL and find_closest_match(key[-1], ["sweep", "seed"]) == "sweep":
        hint = "did you mean 'sweep'?"
    else:
        return error
    return {**error, "msg": f"unknown key; {hint}"}


def _iter_section_keys(scenario: type[Section]) -> Iterator[tuple[str, str | None, set[str]]]:
    """Yield the name, the kind (or None) and the valid keys of every variant of every section of `scenario`."""
    yield _TOP_LEVEL, None, {*scenario.model_fields, "sweep"}
    yield "sweep", None, {"vary", "replicates"}
    for name, field in scenario.model_fields.items():
        annotations = (SOURCES, OBJECT_SOURCES) if name == "data" else field.metadata
        registries = [item for item in annotations if isinstance(item, Registry)]
        for registry in registries:
            yield from ((name, kind, set(model.model_fields)) for kind, model in registry.models.items())
        if not registries:
            yield name, None, set(getattr(field.annotation, "model_fields", ()))

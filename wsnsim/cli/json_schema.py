"""The JSON Schema of a scenario file, generated from the models that validate it."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from wsnsim.data.objects.source import OBJECT_SOURCES
from wsnsim.data.source import SOURCES
from wsnsim.experiments.axes import FIXED_KEYS, SHORT_RANGE, Range, Sweep
from wsnsim.network.generated import GeneratedTopology
from wsnsim.protocols.base import PROTOCOLS
from wsnsim.radio.failures import SensorSelection
from wsnsim.readers.table_options import ScalarAsList
from wsnsim.scenario import Registry, Section
from wsnsim.simulation.scenario import Scenario

type Json = dict[str, Any]


class _SchemaGenerator(GenerateJsonSchema):
    """Describes each setting's input syntax, which custom validators hide from pydantic."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Json:
        """Return the schema that accepts anything: a plugin's parameter may have a type without a JSON form."""
        return {}

    def model_schema(self, schema: Any) -> Json:
        json_schema, fields = super().model_schema(schema), schema["cls"].model_fields
        json_schema["type"] = ["object"] if "required" in json_schema else ["object", "null"]
        if issubclass(schema["cls"], GeneratedTopology) and schema["cls"].alternative_keys:
            json_schema["x-alternatives"] = [{"required": ["sensors"]}, {"required": ["positions"]}]
        elif issubclass(schema["cls"], SensorSelection):
            json_schema["oneOf"] = [{"required": ["sensor"]}, {"required": ["fraction"]}]
        if "kind" in fields:
            kind = json_schema["properties"]["kind"]
            kind.setdefault("description", json_schema.get("description", "The kind."))
            json_schema["type"].append("string")
        return json_schema

    def function_before_schema(self, schema: Any) -> Json:
        json_schema = super().function_before_schema(schema)
        if schema["function"]["function"] is ScalarAsList.func:
            return {"anyOf": [json_schema["items"], json_schema]}
        return json_schema

    def function_plain_schema(self, schema: Any) -> Json:
        registry = getattr(schema["function"]["function"], "__self__", None)
        if isinstance(registry, Registry):
            return self._generate_registry_schema(registry)
        return super().function_plain_schema(schema)

    def _generate_registry_schema(self, registry: Registry[Section]) -> Json:
        """Return the schema of `registry`. An `if` per kind, unlike `anyOf`, limits errors to the chosen kind."""
        name_enum = {"enum": list(registry.models)}
        cases = [
            {"if": _build_kind_condition(name, registry.default), "then": self._generate_section_schema(model)}
            for name, model in registry.models.items()
        ]
        kind_property = {"properties": {"kind": name_enum | {"description": "Decides the other keys."}}}
        return {
            "type": ["object", "string", *(["null"] if registry.default else [])],
            "if": {"type": "string"},
            "then": name_enum,
            "else": kind_property if registry.default else kind_property | {"required": ["kind"]},
            "allOf": cases,
        }

    def _generate_section_schema(self, model: type[Section]) -> Json:
        model.model_rebuild()
        return self.generate_inner(model.__pydantic_core_schema__)


def _build_kind_condition(name: str, default: str | None = None) -> Json:
    mapping_form = {"type": "object", "properties": {"kind": {"const": name}}}
    return {"anyOf": [{"const": name}, mapping_form if name == default else mapping_form | {"required": ["kind"]}]}


def build_scenario_schema() -> Json:
    """Return the schema with the currently registered protocols, in draft 7, which editors support best."""
    types: Json = {
        "scenario": Scenario,
        "readings": Annotated[Any, SOURCES],
        "objects": Annotated[Any, OBJECT_SOURCES],
        "sweep": Sweep,
        "range": Range,
    }
    schemas_by_key, shared_schema = TypeAdapter.json_schemas(
        [(name, "validation", TypeAdapter(annotation)) for name, annotation in types.items()],
        ref_template="#/definitions/{model}",
        schema_generator=_SchemaGenerator,
    )
    schemas = {name: json_schema for (name, _), json_schema in schemas_by_key.items()}
    definitions = shared_schema["$defs"] | {"readings": schemas["readings"], "objects": schemas["objects"]}
    root = {"$schema": "http://json-schema.org/draft-07/schema#", **definitions.pop("Scenario")}
    root |= {"title": "wsnsim scenario", "definitions": definitions}
    root["type"] = "object"
    root["allOf"] = [_build_data_rule(), _build_required_rule(root)]
    for case in (*schemas["readings"]["allOf"], *schemas["objects"]["allOf"]):
        if "required" in (kind := resolve_reference(root, case["then"])):
            kind["type"] = "object"
    definitions["axis"] = _build_axis_schema(schemas["range"])
    definitions["Sweep"]["properties"]["vary"] |= _build_vary_schema(root)
    root["properties"]["sweep"] = schemas["sweep"] | {"description": "What `wsnsim sweep` varies."}
    return root


def _build_data_rule() -> Json:
    """Return the rule that selects the `data` schema by protocol. A sweep may vary the protocol, so it allows both."""
    readings, objects = ({"properties": {"data": _make_reference(name)}} for name in ("readings", "objects"))
    object_protocols = [_build_kind_condition(name) for name, model in PROTOCOLS.models.items() if model.reads_objects]
    return {
        "if": {"properties": {"protocol": {"anyOf": object_protocols}}, "required": ["protocol"]},
        "then": objects,
        "else": {"if": {"required": ["sweep"]}, "then": {"anyOf": [readings, objects]}} | {"else": readings},
    }


def _build_required_rule(root: Json) -> Json:
    """Return the rule that enforces the required keys of `root` and its sections, unless a sweep may supply them."""
    sections = {}
    for section in root["required"]:
        cases = root["properties"][section]["allOf"]
        requirements = [(case["if"], _extract_required(resolve_reference(root, case["then"]))) for case in cases]
        rules = [{"if": kind, "then": rule} for kind, rule in requirements if rule["required"] or "anyOf" in rule]
        sections[section] = {"allOf": rules}
    return {"if": {"required": ["sweep"]}, "else": _extract_required(root) | {"properties": sections}}


def _extract_required(section: Json) -> Json:
    """Rename `required` in `section` to the annotation `x-required`, and return a schema that enforces it."""
    section["x-required"] = section.pop("required", [])
    rule = {"type": "object", "required": section["x-required"]}
    return rule | ({"anyOf": section.pop("x-alternatives")} if "x-alternatives" in section else {})


def _build_axis_schema(long_range: Json) -> Json:
    short_range = {"type": "string", "pattern": f"^{SHORT_RANGE.pattern}$"}
    return {"anyOf": [{"type": "array", "minItems": 1}, long_range, short_range]}


def _build_vary_schema(root: Json) -> Json:
    """Return the schema of `sweep.vary` for `root`. Keys below the second level may be user-defined."""
    axes = {}
    for name, section in root["properties"].items():
        if name not in FIXED_KEYS:
            axes[name] = _make_reference("axis") | {"description": section["description"]}
            variants = [_make_reference("readings"), _make_reference("objects")] if name == "data" else [section]
            for key, field in (pair for variant in variants for pair in _iter_properties(root, variant)):
                axes[f"{name}.{key}"] = _make_reference("axis") | {"description": field.get("description", "")}
    nested_keys = {r"^\w+\.\w+\.": _make_reference("axis")}
    return {"properties": axes, "patternProperties": nested_keys, "additionalProperties": False}


def _iter_properties(root: Json, section: Json) -> Iterator[tuple[str, Json]]:
    section = resolve_reference(root, section)
    for case in section.get("allOf", ()):
        yield from _iter_properties(root, case["then"])
    yield from section.get("else", section).get("properties", {}).items()


def _make_reference(name: str) -> Json:
    return {"$ref": f"#/definitions/{name}"}


def resolve_reference(root: Json, schema: Json) -> Json:
    """Return the definition in `root` that `schema` refers to, or `schema` itself if it has no `$ref`."""
    return root["definitions"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema

"""The reference page of scenario keys, generated from their JSON Schema."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from wsnsim.cli.json_schema import Json, resolve_reference
from wsnsim.readers.table_options import TableOptions

_PREAMBLE = """\
# Scenario reference

Every key of a [scenario](scenarios.md). `wsnsim schema --markdown > docs/reference.md` writes this
page from the models that validate a scenario. A kind without further keys can be given by its name.
"""
_TYPE_NAMES = {"integer": "integer", "number": "number", "string": "text", "boolean": "boolean"}
_BOUND_SYMBOLS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
_TABLE_KEYS = TableOptions.model_fields.keys()
_TABLE_KEYS_HEADING = "Table keys"


def render_reference(schema: Json) -> str:
    """Return the Markdown reference page for the scenario `schema`."""
    return "\n".join([_PREAMBLE, *_ReferencePage(schema).render_lines()]).rstrip()


class _ReferencePage:
    """Gives each section a heading at its first use, and links to that heading from later uses."""

    def __init__(self, schema: Json) -> None:
        self.schema = schema
        self.sections: list[tuple[str, Json]] = []

    def render_lines(self) -> Iterator[str]:
        """Yield the page's lines. `_link_section` appends to `self.sections` during the iteration."""
        data_variants = [
            self.schema["definitions"][name] | {"title": f"data ({name})"} for name in ("readings", "objects")
        ]
        data = self.schema["properties"]["data"] | {"anyOf": data_variants}
        root = self.schema | {"properties": self.schema["properties"] | {"data": data}}
        self.sections = [("Top level", root)]
        for heading, section in self.sections:
            yield from (f"## {heading}", "")
            if "properties" in section:
                yield from (_get_description(section), "") if _get_description(section) else ()
                rows = list(self._iter_key_rows(heading, section))
                yield from _render_table(["Key", "Values", "Default", "Meaning"], rows)
            else:
                yield from self._render_registry(heading, section)

    def _render_registry(self, heading: str, registry: Json) -> Iterator[str]:
        kind_rows, kinds_by_row = [], defaultdict(list)
        for name, case in zip(registry["then"]["enum"], registry["allOf"], strict=True):
            section = resolve_reference(self.schema, case["then"])
            default = "" if "required" in case["if"]["anyOf"][1] else " (default)"
            kind_rows.append((f"`{name}`{default}", _get_description(section)))
            for row in self._iter_key_rows(heading, section):
                kinds_by_row[row].append(f"`{name}`")
        yield from _render_table(["Kind", "Meaning"], kind_rows)
        rows = [
            (key, "All" if len(names) == len(kind_rows) else ", ".join(names), *cells)
            for (key, *cells), names in kinds_by_row.items()
            if key != "`kind`"
        ]
        if rows:
            yield from _render_table(["Key", "Kinds", "Values", "Default", "Meaning"], rows)

    def _iter_key_rows(self, heading: str, section: Json) -> Iterator[tuple[str, ...]]:
        fields = section["properties"]
        table_fields = {key: fields[key] for key in _TABLE_KEYS} if fields.keys() > _TABLE_KEYS else {}
        for key, field in fields.items():
            if key in table_fields:
                continue
            path = key if heading in ("Top level", _TABLE_KEYS_HEADING) else f"{heading.split()[0]}.{key}"
            is_required = key in [*section.get("required", ()), *section.get("x-required", ())]
            default = "Required" if is_required else _format_literal(field.get("default"))
            yield f"`{key}`", self._describe_type(path, field), default, _get_description(field)
        if table_fields:
            yield self._link_section(_TABLE_KEYS_HEADING, {"properties": table_fields}), "", "", "How to read the file."

    def _describe_type(self, path: str, field: Json) -> str:
        if "$ref" in field or "allOf" in field:
            section = resolve_reference(self.schema, field)
            if "anyOf" in section:
                return self._describe_type(path, section)
            return self._link_section(section.get("title", path) if "allOf" in section else path, section)
        if "anyOf" in field:
            return self._describe_union(path, field["anyOf"])
        if "enum" in field or "const" in field:
            return ", ".join(map(_format_literal, field.get("enum") or [field["const"]]))
        if field.get("type") == "array":
            items = self._describe_type(path, field.get("items", {}))
            return f"list of ({items})" if " or " in items else f"list of {items}"
        if field.get("type") == "object":
            value_schema = field["additionalProperties"] or next(iter(field["properties"].values()))
            return f"names, each with {self._describe_type(path, value_schema)}"
        bounds = [f"{sign} {_format_bound(field[key])}" for key, sign in _BOUND_SYMBOLS.items() if key in field]
        name = "path" if field.get("format") == "path" else _TYPE_NAMES.get(field.get("type", ""), "any")
        return f"{name} {', '.join(bounds)}".strip()

    def _describe_union(self, path: str, variants: list[Json]) -> str:
        *leading, last = variants = [variant for variant in variants if variant.get("type") != "null"]
        items = last.get("items", {})
        accepts_list = items in leading or all(variant in leading for variant in items.get("anyOf", [None]))
        descriptions = (self._describe_type(path, variant) for variant in (leading if accepts_list else variants))
        return " or ".join(dict.fromkeys(descriptions)) + ", or a list" * accepts_list

    def _link_section(self, heading: str, section: Json) -> str:
        """Return a Markdown link to `section`, and queue it under `heading` if it is new.

        A `heading` that is already in use gets the required keys of `section` as a suffix.
        """
        existing_heading = next((name for name, visited in self.sections if visited == section), None)
        if existing_heading is None:
            if heading in dict(self.sections):  # A key that takes either of two sections.
                heading += f" ({', '.join(section['required'])})"
            self.sections.append((heading, section))
        heading = existing_heading or heading
        anchor = re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-"))
        return f"[{heading}](#{anchor})"


def _render_table(header: list[str], rows: list[Any]) -> Iterator[str]:
    yield f"| {' | '.join(header)} |"
    yield "|---" * len(header) + "|"
    for row in rows:
        yield "| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |"
    yield ""


def _get_description(schema: Json) -> str:
    return " ".join(schema.get("description", "").split())


def _format_bound(value: float) -> str:
    return f"{int(value):,}" if value == int(value) and abs(value) < 1e9 else f"{value:g}"


def _format_literal(value: Any) -> str:
    if value is None or value == {}:
        return ""
    return f"`{str(value).lower() if isinstance(value, bool) else value}`".replace(".0`", "`")

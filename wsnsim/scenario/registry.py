"""A registry of the section models that a `kind` key selects, one module per model."""

import importlib
import pkgutil
import re
import reprlib
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import CoreSchema, core_schema

from wsnsim.errors import find_closest_match, format_suggestion
from wsnsim.scenario.bundled import find_plugin
from wsnsim.scenario.section import ErrorCode, Section, combine_validation_errors, make_validation_error


@dataclass(eq=False)
class Registry[S: Section]:
    """The models that the modules of `package` register with `@REGISTRY.add`.

    `Annotated[Base, REGISTRY]` is the type of a field that accepts any of them. A bare name is shorthand for `{kind:
    name}`.
    """

    package: str
    default: str | None = None
    """The kind of a section that has no `kind` key."""
    hint: str = ""
    """The suffix of the unknown-kind error, in a registry that plugins extend."""
    bare: bool = False
    """Whether a section with no key but `kind` is serialized as the kind's name."""
    _models: dict[str, type[S]] = field(default_factory=dict, init=False)
    _is_loaded: bool = field(default=False, init=False)

    def add(self, model: type[S]) -> type[S]:
        """Register `model` under the default of its `kind` field, and return it."""
        self._models[model.model_fields["kind"].default] = model
        return model

    @property
    def models(self) -> Mapping[str, type[S]]:
        """The models by kind, sorted. The first access imports the package's modules."""
        if not self._is_loaded:
            for module in pkgutil.iter_modules(importlib.import_module(self.package).__path__):
                importlib.import_module(f"{self.package}.{module.name}")
            self._is_loaded = True
        return dict(sorted(self._models.items()))

    def normalize_kind(self, kind: str) -> str:
        """Return `kind` if it is registered, else in lower case: built-in kinds ignore case."""
        return kind if kind in self.models else kind.lower()

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> CoreSchema:
        return core_schema.with_info_plain_validator_function(
            self.validate_section,
            serialization=core_schema.plain_serializer_function_ser_schema(self.dump_section, info_arg=True),
        )

    def dump_section(self, section: S, info: Any) -> Any:
        """Return `section` as plain values, in the mode of pydantic's serialization `info`."""
        values = section.model_dump(mode=info.mode, exclude_none=info.exclude_none)
        return values["kind"] if self.bare and len(values) == 1 else values

    def validate_section(self, values: Any, info: Any) -> S:
        """Return `values` as the model that their `kind` selects, in the context of pydantic's validation `info`."""
        values = {"kind": values} if isinstance(values, str) else {} if values is None else values
        if not isinstance(values, Mapping):
            raise make_validation_error(f"should hold keys, such as {{kind: ...}}, not {reprlib.repr(values)}")
        if (kind := values.get("kind", self.default)) is None:
            raise self._make_missing_kind_error(values)
        if not isinstance(kind, str) or (kind := self.normalize_kind(kind)) not in self.models:
            raise self._make_unknown_kind_error(values, info.context)
        return self.models[kind].model_validate({**values, "kind": kind}, context=info.context)

    def _make_missing_kind_error(self, values: Mapping[str, Any]) -> ValidationError:
        code = ErrorCode.UNKNOWN_KEY
        for key, value in values.items():
            if isinstance(value, str) and value in self.models:
                return make_validation_error("unknown key; did you mean 'kind'?", key, code=code, match="kind")
            if key in self.models:
                return make_validation_error(
                    f"unknown key; write `kind: {key}`, with its keys beside it", key, code=code
                )
        return make_validation_error(f"is required; {format_suggestion('', self.models)}", "kind")

    def _make_unknown_kind_error(self, values: Mapping[str, Any], context: Any) -> ValidationError:
        """Return the error for the kind in `values`, and those of its closest match's keys."""
        kind, models = values["kind"], self.models
        if self.hint and (path := find_plugin(str(kind), (context or {}).get("base_directory", Path()))):
            hint = f"if {path.name} defines it, add --plugin {shlex.quote(str(path))}"
            return make_validation_error(f"unknown kind {reprlib.repr(kind)}; {hint}", "kind")
        match, hint = find_closest_match(kind, models), format_suggestion(kind, models)
        file_kinds = [name for name, model in models.items() if "path" in model.model_fields]
        if file_kinds and re.search(r"\.[a-z]\w+$", str(kind)):
            match, hint = None, f"to read a file, write {{kind: {file_kinds[0]}, path: {kind}}}"
        kind_error = make_validation_error(f"unknown kind {reprlib.repr(kind)}; {hint}{self.hint}", "kind")
        # Where plugins add kinds, a similar name may be that of a plugin that is not loaded.
        if match and not self.hint:
            try:
                models[match].model_validate({**values, "kind": match}, context=context)
            except ValidationError as key_error:
                return combine_validation_errors([*kind_error.errors(), *key_error.errors()])
        return kind_error

"""The base class of every settings model, and its validation errors."""

import os
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated, Any, Self, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ModelWrapValidatorHandler,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from wsnsim.scenario import hints


class ErrorCode(StrEnum):
    """The `type` of a validation error whose message is ready for the user."""

    INVALID_VALUE = auto()
    MISSING_KEY = auto()
    UNKNOWN_KEY = auto()
    """The error's `ctx` has, under `match`, the key that was probably intended, if any."""


class CommandLineString(str):
    """A string from outside the scenario file. As a path, it resolves in the working directory."""


def _convert_number_to_text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


def _resolve_input_file(value: Any, info: ValidationInfo) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise ValueError(f"should be the path of a file, not {reprlib.repr(value)}")
    context = {} if isinstance(value, CommandLineString) else info.context or {}
    path = Path(os.path.abspath(context.get("base_directory", Path()) / os.path.expanduser(value)))
    if not os.path.isfile(path):
        raise ValueError(f"there is no file {path}{hints.suggest_similar_file(path)}")
    return path


Text = Annotated[str, BeforeValidator(_convert_number_to_text, json_schema_input_type=str | float)]
InputFile = Annotated[Path, BeforeValidator(_resolve_input_file)]


def make_validation_error(
    message: str, *key: str | int, code: ErrorCode = ErrorCode.INVALID_VALUE, **context: Any
) -> ValidationError:
    """Return an error of type `code` for a validator to raise about `key` within its section."""
    return combine_validation_errors([{"type": code, "loc": key, "msg": message, "ctx": context}])


def combine_validation_errors(errors: Iterable[Mapping[str, Any]]) -> ValidationError:
    """Return one error from `errors`, which have the fields of `ValidationError.errors()`."""
    details = [
        InitErrorDetails(
            type=PydanticCustomError(error["type"], "{message}", {**error.get("ctx", {}), "message": error["msg"]}),
            loc=error["loc"],
            input=None,
        )
        for error in errors
    ]
    return ValidationError.from_exception_data("scenario", details)


def _contains_type(annotation: Any, *types: Any) -> bool:
    return annotation in types or any(_contains_type(part, *types) for part in get_args(annotation))


class Section(BaseModel):
    """A strict, immutable group of settings. A docstring under a field describes it."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _prevent_bool_coercion(cls, value: Any, info: ValidationInfo) -> Any:
        """Return a boolean `value` of a non-boolean field as text, so that it is not read as 1."""
        annotation = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and not _contains_type(annotation, bool, Any):
            return str(value).lower()
        return value

    @model_validator(mode="wrap")
    @classmethod
    def _translate_errors(cls, values: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        try:
            return handler({} if values is None else values)
        except ValidationError as validation_error:
            errors = list(map(cls._translate_error, validation_error.errors()))
        # A misspelled key is one error, even if it leaves a required key missing.
        intended_keys = {
            (error["ctx"].get("match"),)
            for error in errors
            if error["type"] == ErrorCode.UNKNOWN_KEY and len(error["loc"]) == 1
        }
        raise combine_validation_errors(
            error for error in errors if error["type"] != ErrorCode.MISSING_KEY or error["loc"][:1] not in intended_keys
        )

    @classmethod
    def _translate_error(cls, error: ErrorDetails) -> Mapping[str, Any]:
        """Return pydantic's `error` with an `ErrorCode` and a message for the user."""
        code, keys, context = ErrorCode.INVALID_VALUE, cls.model_fields, {}
        match error["type"]:
            case error_type if error_type in ErrorCode:
                return error
            case "value_error":
                message = str(error["ctx"]["error"])
            case "missing":
                field = keys.get(str(error["loc"][-1]))
                description = " ".join(((field and field.description) or "").split())
                code, message = ErrorCode.MISSING_KEY, "is required" + (description and f". {description}")
            case "extra_forbidden":
                hint, context["match"] = hints.describe_unknown_key(str(error["loc"][-1]), error["input"], keys)
                code, message = ErrorCode.UNKNOWN_KEY, f"unknown key; {hint}"
            case "model_type":
                message = hints.describe_non_mapping(error["input"], keys)
            case _:
                message = hints.describe_invalid_value(error)
        return {"type": code, "loc": error["loc"], "msg": message, "ctx": context}

    def iter_input_files(self) -> Iterator[Path]:
        """Yield the path of every input file in this section and its subsections."""
        for _, value in self:
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, Path):
                    yield item
                elif isinstance(item, Section):
                    yield from item.iter_input_files()

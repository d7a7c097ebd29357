"""The scenario keys that control how a table is read."""

import os
import reprlib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, ValidationInfo

from wsnsim.readers.inline import NameOrNumber, format_boolean, is_list
from wsnsim.scenario import InputFile, Section, Text, make_validation_error

SPACES = " "
"""The separator that stands for any run of whitespace."""
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": SPACES, "spaces": SPACES}
_PUNCTUATION_NAMES = {"comma": ",", "point": ".", "semicolon": ";"}


def _validate_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError, ValueError:
        raise make_validation_error(f"unknown encoding {reprlib.repr(name)}; try one such as cp1250") from None
    return name


def _parse_separator(text: str) -> str:
    separator = (_SEPARATOR_NAMES | _PUNCTUATION_NAMES).get(text, text)
    if len(separator) != 1 or not (separator == "\t" or " " <= separator <= "~") or text == '"':
        raise make_validation_error(f"should be one ASCII character, tab or spaces, not {reprlib.repr(text)}")
    return separator


def _validate_header(value: Any) -> Any:
    if not isinstance(value, int) or (value < 1 and value is not False):
        raise make_validation_error(f"should be true, false or a line number from 1, not {reprlib.repr(value)}")
    return value


def _stringify_keys(value: Any) -> Any:
    return {str(key): item for key, item in value.items()} if isinstance(value, dict) else value


ScalarAsList = BeforeValidator(lambda value: value if is_list(value) else [value])
"""Accepts a scalar as a list of length 1."""
Columns = Annotated[list[NameOrNumber], Field(min_length=1), ScalarAsList]
_CellValue = Annotated[Text, BeforeValidator(format_boolean, json_schema_input_type=str | float | bool)]
_CellValues = Annotated[list[_CellValue], ScalarAsList]


class Condition(Section):
    """The condition on a cell for its row to be read. A value or a list is short for `among`."""

    among: _CellValues | None = None
    """The accepted values."""
    exclude: _CellValues | None = None
    """The rejected values."""
    min: float | None = None
    """The inclusive lower bound."""
    max: float | None = None
    """The inclusive upper bound."""


_Filter = Annotated[
    Condition,
    BeforeValidator(
        lambda value: value if isinstance(value, dict | Condition) else {"among": value},
        json_schema_input_type=Condition | _CellValues,
    ),
]
_DecimalMark = Annotated[
    Literal[".", ","],
    BeforeValidator(
        lambda value: _PUNCTUATION_NAMES.get(value, value) if isinstance(value, str) else value,
        json_schema_input_type=Literal["point", "comma", ".", ","],
    ),
]


class TableOptions(Section):
    """How to read a table. An omitted key is detected from the file."""

    encoding: Annotated[str, AfterValidator(_validate_encoding)] | None = None
    """The text encoding, if it is not UTF-8, UTF-16 or Windows-1252."""
    separator: Annotated[str, AfterValidator(_parse_separator)] | None = None
    """The cell separator: one character, `tab` or `spaces`."""
    decimal: _DecimalMark | None = None
    """The decimal mark, `point` or `comma`. The other one is then the thousands separator."""
    header: Annotated[bool | int, BeforeValidator(_validate_header)] | None = None
    """Whether the table has a header row, or the header's line number."""
    names: Annotated[list[Text], Field(min_length=1)] | None = None
    """A name for each column. These override the header, if there is one."""
    sheet: NameOrNumber | None = None
    """The sheet of a workbook, by name or by number from 1."""
    variable: str | None = None
    """The variable of a MATLAB file: by default its only matrix of a suitable shape."""
    missing: _CellValues | None = None
    """Additional codes for a missing value, such as -9999."""
    where: Annotated[dict[str, _Filter], BeforeValidator(_stringify_keys)] | None = None
    """Read only the rows that meet a condition for each of these columns."""
    skip: Annotated[list[Annotated[int, Field(ge=1)]], ScalarAsList] | None = None
    """The line numbers to skip: by default units under the header, and totals at the end."""
    comments: bool | None = None
    """Whether a line that starts with # is a comment (the default) or a data row."""
    ragged: Literal["skip"] | None = None
    """Skip rows with too few or too many cells; by default they are an error."""


class TableFile(TableOptions):
    """A table's path, and how to read it."""

    path: InputFile
    """The file: text (plain or gzip), Parquet, NPY, MATLAB, GeoJSON or a workbook."""

    @classmethod
    def from_options(cls, path: os.PathLike[str], options: TableOptions, **overrides: Any) -> Self:
        """Return the table at `path` with the keys of `options`, updated by `overrides`."""
        keys = {name: getattr(options, name) for name in TableOptions.model_fields}
        return cls.model_construct(path=path, **(keys | overrides))


def expand_path_shorthand(value: Any, info: ValidationInfo) -> Any:
    """Return `{"path": value}` if `value` is a path, which is resolved with `info.context`."""
    if not isinstance(value, str | os.PathLike):
        return value
    return {"path": TypeAdapter(InputFile).validate_python(value, context=info.context)}


TableReference = Annotated[TableFile, BeforeValidator(expand_path_shorthand, json_schema_input_type=Path | TableFile)]
"""A table as the value of one key: a path, or a section with `path` and table options."""

"""Validators for points and ids written inline in a scenario. One bad value gives one error."""

import math
import numbers
import reprlib
from contextlib import suppress
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from wsnsim.readers.cells import is_number
from wsnsim.readers.ids import is_id_name, is_plain_integer, normalize_unicode
from wsnsim.scenario import make_validation_error


def is_list(value: Any) -> bool:
    """Return whether `value` is a list, tuple, range or array."""
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def format_boolean(value: Any) -> Any:
    """Return a boolean `value` in YAML's spelling, and any other value unchanged."""
    return str(value).lower() if isinstance(value, bool) else value


def _parse_finite_number(value: Any, row_index: int) -> float:
    is_numeric_text = isinstance(value, str) and is_number(value)
    if is_numeric_text or (isinstance(value, numbers.Real) and not isinstance(value, bool)):
        with suppress(ValueError, OverflowError):
            if math.isfinite(number := float(value)):
                return number
    raise make_validation_error(f"should be a finite number, not {reprlib.repr(value)}", row_index)


def parse_number_rows(value: Any) -> list[list[float]]:
    """Return `value` as rows of equal length. A scalar element is a row of length 1."""
    if not is_list(value) or not len(value):
        raise make_validation_error(f"should be a list of numbers, or of lists of them, not {reprlib.repr(value)}")
    rows: list[list[float]] = []
    for index, item in enumerate(np.asarray(value).tolist() if hasattr(value, "ndim") else value):
        rows.append([_parse_finite_number(x, index) for x in (item if is_list(item) else [item])])
        if not rows[-1]:
            raise make_validation_error("is empty", index)
        if len(rows[-1]) != len(rows[0]):
            raise make_validation_error(f"has {len(rows[-1])} numbers where the first has {len(rows[0])}", index)
    return rows


def split_index(value: Any) -> tuple[list[Any], Any] | None:
    """Return the ids and the DataFrame of a pandas `value`, or None for another type.

    The ids are its index, or a column with a name such as id.
    """
    if not hasattr(value, "iloc"):
        return None
    frame = value.to_frame() if value.ndim == 1 else value
    if frame.index.name is None and frame.shape[1] > 1:
        frame = next((frame.set_index(name) for name in frame if is_id_name(str(name))), frame)
    ids = [int(x) if isinstance(x, float) and x.is_integer() else x for x in frame.index.tolist()]
    if frame.index.has_duplicates:
        raise make_validation_error(f"its index repeats the id {ids[frame.index.duplicated().argmax()]}")
    return [x if isinstance(x, int) else str(x) for x in ids], frame


def _parse_name(value: Any) -> int | str:
    if not isinstance(value, str | numbers.Real) or value == "":
        raise make_validation_error(f"should be an integer or a string, not {reprlib.repr(value)}")
    text = str(format_boolean(value))
    return int(text) if is_plain_integer(text) else normalize_unicode(text)


def _parse_pair(value: Any) -> Any:
    if not is_list(value) or len(value) != 2:
        raise make_validation_error(f"should be a pair of ids, such as [0, 1], not {reprlib.repr(value)}")
    return tuple(value)


NumberRowsInput = list[float | list[float]]
NumberRows = Annotated[list[list[float]], BeforeValidator(parse_number_rows, json_schema_input_type=NumberRowsInput)]
NameOrNumber = Annotated[int | str, BeforeValidator(_parse_name, json_schema_input_type=float | str)]
"""The id of a sensor, or the name or 1-based number of a column."""
_IdPairInput = Annotated[list[NameOrNumber], Field(min_length=2, max_length=2)]
IdPair = Annotated[tuple[NameOrNumber, NameOrNumber], BeforeValidator(_parse_pair, json_schema_input_type=_IdPairInput)]

"""Parsing of numeric columns with either decimal mark. An ambiguous mark is an error."""

import re
import reprlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wsnsim.errors import InputError
from wsnsim.readers.cells import MISSING_VALUES, is_number, parse_number
from wsnsim.readers.tables.arrays import GROUPING_SPACE, HEAD, OTHER_MARK, get_bytes, has_decimal_mark, match_any
from wsnsim.readers.tables.table import Table

_BLOCK_CELLS = 2**18
_BLOCK_NAMES = ["a cell"]
_PLAIN_NUMBER = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"
_UNIT_SUFFIX = re.compile(r"(%|°[CF]?|℃|dBm?)$")
_LEADING_GROUP = "^[-+−]?[1-9][0-9]{0,2}"
_UNDER_1000 = "^[-+−]?[0-9]{1,3}$"
_HUNDREDS = "^[-+−]?[1-9][0-9]{2}$"


def read_numbers(table: Table, columns: Sequence[int], allow_grouping: bool = True) -> np.ndarray:
    """Return `columns` of `table` as a finite matrix; see `read_column` for `allow_grouping`."""
    return np.array([read_column(table, i, allow_grouping=allow_grouping) for i in columns]).T


def read_block(table: Table, columns: Sequence[int]) -> np.ndarray:
    """Return `columns` of `table`, which hold one quantity, as a matrix with NaN for a missing value."""
    values = np.empty((len(columns), len(table)))
    step = max(_BLOCK_CELLS // len(table), 1)
    for start in range(0, len(columns), step):
        arrays = [table.columns[column] for column in columns[start : start + step]]
        if any(cells.type != arrays[0].type for cells in arrays):
            arrays = [table.get_strings(column) for column in columns[start : start + step]]
        stacked = pa.chunked_array([chunk for cells in arrays for chunk in getattr(cells, "chunks", [cells])])
        block = replace(
            table, names=_BLOCK_NAMES, columns=[stacked], line_numbers=np.tile(table.line_numbers, len(arrays))
        )
        values[start : start + step] = read_column(block, 0, allow_missing=True).reshape(len(arrays), -1)
    return values.T


def read_column(table: Table, column: int, allow_missing: bool = False, allow_grouping: bool = True) -> np.ndarray:
    """Return `column` of `table` as finite floats, or raise InputError.

    With `allow_missing`, a missing value is NaN. Without `allow_grouping`, a point or a comma is never a thousands
    separator.
    """
    cells = table.columns[column]
    if pa.types.is_primitive(cells.type) and not pa.types.is_temporal(cells.type):
        is_missing = np.isnan(values := _cast_to_floats(cells))
    else:
        cells = table.get_strings(column)
        is_missing = match_missing(table, cells)
        cells = pc.if_else(is_missing, None, cells) if is_missing.any() else cells
        values = _parse_floats(table, column, _strip_common_unit(cells), allow_grouping)
    if table.file.missing:
        codes = [parse_number(code) for code in table.file.missing if is_number(code)]
        with np.errstate(over="ignore"):  # A float32 column stores a code in single precision.
            is_missing = is_missing | np.isin(values, np.r_[codes, np.array(codes, np.float32)])
        if np.isinf(values).any():
            is_missing |= match_missing(table, table.get_strings(column))
        values = np.where(is_missing, np.nan, values)
    if (is_invalid := ~np.isfinite(values) & ~(is_missing & allow_missing)).any():
        raise _make_number_error(table, column, is_invalid, allow_missing)
    return values


def match_missing(table: Table, cells: pa.Array) -> np.ndarray:
    """Return the mask of `cells` that hold a default missing-value code, or one set for `table`."""
    codes = [*MISSING_VALUES, *(code.lower() for code in table.file.missing or ())]
    if get_bytes(cells).view(np.uint8).max(initial=0) < ord("A"):  # No letters: skip case folding.
        max_length = max(len(code) for code in codes if max(code, default="") < "A")
        mask = pc.binary_length(cells).to_numpy() <= max_length
        mask[mask] = np.asarray(pc.is_in(cells.filter(mask), pa.array(codes)))
        return mask
    lower = pc.ascii_lower if all(map(str.isascii, table.file.missing or ())) else pc.utf8_lower
    return np.asarray(pc.is_in(lower(cells), pa.array(codes)))


def _cast_to_floats(cells: pa.Array) -> np.ndarray:
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _make_number_error(table: Table, column: int, is_invalid: np.ndarray, allow_missing: bool) -> InputError:
    cell = table.get_cell(row := int(np.argmax(is_invalid)), column)
    value = reprlib.repr(cell) if cell else "empty"
    message = f"{table.get_name(column)} is {value}, not a finite number"
    if is_invalid.all() and len(table) > 1:
        return table.make_error(f"{message}, nor is any cell below; set columns to omit it", row)
    if allow_missing:
        message += "; if that marks a missing value, list it under missing"
    if row in (0, len(table) - 1) and len(table) > 1 and table.names != _BLOCK_NAMES:
        message += f"; to skip the row, set skip: [{table.line_numbers[row]}]"
    return table.make_error(message, row)


def _strip_common_unit(cells: pa.Array) -> pa.Array:
    """Return `cells` without a unit suffix such as %, provided that every cell has it."""
    first = cells[HEAD].drop_null()[:1].to_pylist()
    unit = _UNIT_SUFFIX.search(first[0]) if first else None
    if not unit or not pc.all(pc.ends_with(cells, unit[0])).as_py():
        return cells
    return pc.utf8_rtrim_whitespace(pc.utf8_slice_codeunits(cells, 0, -len(unit[0])))


def _parse_floats(table: Table, column: int, cells: pa.Array, allow_grouping: bool) -> np.ndarray:
    """Return the values of `cells`, with NaN where a cell is not a number."""
    marks = [mark for mark in ".," if ord(mark) in get_bytes(cells)]
    if ord("(") in get_bytes(cells):
        cells = pc.replace_substring_regex(cells, r"^\((.*)\)$", r"-\1")
    for mark in [m for m in marks if allow_grouping and _is_thousands_separator(table, column, cells, m, marks)]:
        # A thousands separator in any other position makes the cell invalid.
        cells = _remove_grouping(cells, f"[{mark}]", pc.replace_substring(cells, mark, "?"))
    if "," in marks:
        cells = _replace_decimal_commas(cells)
    try:
        return _cast_to_floats(cells)
    except pa.ArrowInvalid:
        cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "−", "-")
        cells = _remove_grouping(cells, GROUPING_SPACE, cells)
        is_valid = pc.match_substring_regex(cells, _PLAIN_NUMBER)
        return _cast_to_floats(pc.if_else(is_valid, cells, None))


def _replace_decimal_commas(cells: pa.Array) -> pa.Array:
    """Return `cells` with points for commas. Translating the buffer is several times faster."""
    *buffers, data = cells.buffers()
    data = pa.py_buffer(data.to_pybytes().translate(bytes.maketrans(b",", b".")))
    return pa.Array.from_buffers(cells.type, len(cells), [*buffers, data], -1, cells.offset)


def _remove_grouping(cells: pa.Array, separator: str, fallback: pa.Array) -> pa.Array:
    """Return `cells` without the regex `separator` where it groups thousands, else `fallback`."""
    pattern = f"{_LEADING_GROUP}({separator}[0-9]{{3}})+([.,][0-9]*)?$"
    is_grouped = pc.match_substring_regex(cells, pattern)
    return pc.if_else(is_grouped, pc.replace_substring_regex(cells, separator, ""), fallback)


def _is_thousands_separator(table: Table, column: int, cells: pa.Array, mark: str, marks: list[str]) -> bool:
    """Return whether `mark`, one of the `marks` in `cells`, groups thousands.

    Raises InputError for a value such as 1,234 if nothing else in `table` decides.
    """
    other, prefix = OTHER_MARK[mark], f"{_LEADING_GROUP}[{mark}][0-9]{{3}}"
    if table.file.decimal:
        return mark != table.file.decimal and match_any(cells, f"{prefix}($|[.,])")
    is_default = mark == ("," if table.separator == ";" else ".") and other not in (*marks, *table.decimal_marks)
    is_long = is_default and pc.min(pc.binary_length(cells)).as_py() > len("-950")
    if is_long and np.count_nonzero(get_bytes(cells) == ord(mark)) == len(cells) - cells.null_count:
        return False  # Each number has one usual decimal mark, so the slower patterns below would agree.
    is_decimal = has_decimal_mark(cells, mark)
    if is_decimal and other not in marks:
        return False
    if not is_decimal and match_any(cells, f"{prefix}[.,][0-9]"):
        return True
    row = pc.index(pc.match_substring_regex(cells, f"{prefix}$"), True).as_py()
    grouped_by_other = f"{_LEADING_GROUP}[{other}][0-9]{{3}}[.,][0-9]"
    if row < 0 or (is_decimal and match_any(cells, grouped_by_other)):
        return False
    is_other_decimal = not is_decimal and table.decimal_marks == [other]
    if is_other_decimal and match_any(table.sample_cells, f"{prefix}[{other}][0-9]+$"):
        return True
    if other not in marks:
        # In a column with 1.200, 950 would be written 950.000 if the mark were decimal.
        if table.decimal_marks == [mark] or (is_default and not match_any(cells, _HUNDREDS)):
            return False
        suggests_grouping = match_any(cells, _UNDER_1000) or table.separator == mark
        if is_other_decimal and suggests_grouping and not match_any(cells, "^[-+−]?[0-9]{4}"):
            return True
    message = f"in {table.get_name(column)}, the '{mark}' of {cells[row]} may mark decimals"
    raise table.make_error(f"{message} or thousands; set decimal to point or comma", row)

"""Row filtering by the `where` option."""

import re
import unicodedata
from functools import partial

import numpy as np

from wsnsim.errors import format_list
from wsnsim.readers.cells import is_number, parse_number
from wsnsim.readers.ids import is_id_name
from wsnsim.readers.table_options import Condition
from wsnsim.readers.tables.numbers import read_column
from wsnsim.readers.tables.table import Table

_INTEGRAL_NUMBER = re.compile(r"(0|-?[1-9][0-9]*)(\.0+)?|[0-9]\.[0-9]+e\+0[0-9]")


def filter_rows(table: Table) -> Table:
    """Return the rows of `table` that meet its `where` option.

    Conditions apply in order, so an earlier one can remove cells that a later one cannot parse.
    """
    for key, condition in (table.file.where or {}).items():
        column = table.resolve_column(key)
        if not (mask := _match_condition(table, column, condition)).any():
            values = format_list(table.get_strings(column).unique().to_pylist())
            raise table.make_error(f"no row meets where.{key}; the column has {values}")
        table = table.select_rows(mask)
    return table


def _match_condition(table: Table, column: int, condition: Condition) -> np.ndarray:
    mask = np.ones(len(table), bool)
    if condition.among is not None:
        mask &= _match_values(table, column, condition.among)
    if condition.exclude is not None:
        mask &= ~_match_values(table, column, condition.exclude)
    if condition.min is not None or condition.max is not None:
        values = read_column(table, column, allow_missing=True)
        mask &= values >= (-np.inf if condition.min is None else condition.min)
        mask &= values <= (np.inf if condition.max is None else condition.max)
    return mask


def _match_values(table: Table, column: int, values: list[str]) -> np.ndarray:
    get_key = partial(_get_comparison_key, is_id=is_id_name(table.get_name(column)))
    encoded, keys = table.get_strings(column).dictionary_encode(), set(map(get_key, values))
    is_match = np.array([get_key(cell) in keys for cell in encoded.dictionary.to_pylist()])
    return is_match[encoded.indices.to_numpy()]


def _get_comparison_key(cell: str, is_id: bool) -> str | float:
    """Return the value of a numeric `cell`, else its case-folded text. If `is_id`, 007 is text."""
    if is_number(cell) and len(cell) < 16 and (not is_id or _INTEGRAL_NUMBER.fullmatch(cell)):
        return parse_number(cell)
    return unicodedata.normalize("NFKC", cell).casefold()

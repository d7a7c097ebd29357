"""The default choice of the columns that hold values."""

from collections.abc import Collection

import pyarrow as pa

from wsnsim.readers.cells import is_numeric, normalize_name, strip_unit
from wsnsim.readers.ids import ID_NAMES
from wsnsim.readers.tables.arrays import match_any, match_cells
from wsnsim.readers.tables.numbers import match_missing
from wsnsim.readers.tables.table import Table

_DATE_OR_TIME = r"^\d{1,4}([-/.]\d{1,2}[-/.]|[- ][^\d\s-]{3,}[- ])\d{1,4}|^\d\d?:\d\d"
_NON_LETTERS = r"[^A-Za-z\x{c0}-\x{1fff}\x{3040}-\x{d7ff}]*"
"""The exact Unicode class of letters is slow to compile."""
_NUMBER = rf"^{_NON_LETTERS}\d([eE][-+]?\d)?{_NON_LETTERS}$"
_QUANTITY = rf"^{_NON_LETTERS}\d{_NON_LETTERS}\S*$"
"""A number and one word, which may be its unit."""
_ORDINAL = r"\d(st|nd|rd|th)$"


def find_value_columns(
    table: Table, excluded: Collection[int | None], excluded_names: Collection[str] = ()
) -> list[int]:
    """Return the indices of the numeric columns of `table`.

    Omits `excluded`, `excluded_names`, ids, a saved index, and columns that `where` enumerates.
    """
    conditions = (table.file.where or {}).items()
    keys = (key for key, condition in conditions if condition.among is not None)
    skipped = {*excluded, *table.resolve_columns(keys)}
    names = set(map(normalize_name, (*ID_NAMES, "index", *excluded_names)))
    columns = [
        i for i in range(table.width) if not (i in skipped or _is_metadata(table, i, names) or is_text(table, i))
    ]
    return [column for column in columns if not _is_empty(table, column)] or columns


def _is_empty(table: Table, column: int) -> bool:
    return all(match_missing(table, table.get_strings(column, rows)).all() for rows in (slice(1), slice(None)))


def _is_metadata(table: Table, column: int, names: set[str]) -> bool:
    """Return whether `column` has one of `names`, or is an unnamed saved index."""
    if not table.names:
        return False
    if name := table.names[column]:
        return normalize_name(strip_unit(name)) in names
    return column == 0 or table.separator is None


def is_text(table: Table, column: int) -> bool:
    """Return whether `column` has words or dates: no number, and in under half of its cells a number with a unit."""
    if (data_type := table.columns[column].type) != pa.string():
        return pa.types.is_temporal(data_type)
    if is_numeric(table.get_cell(0, column)):
        return False
    cells = table.get_strings(column).unique()
    cells = cells.filter(~match_missing(table, cells))
    candidates = cells.filter(~match_cells(cells, f"{_DATE_OR_TIME}|{_ORDINAL}"))
    return not match_any(candidates, _NUMBER) and 2 * match_cells(candidates, _QUANTITY).sum() < len(cells)

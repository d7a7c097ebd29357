"""The entry point for tables: format detection, column names, summary rows and filters."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from wsnsim.errors import InputError
from wsnsim.readers.cells import is_numeric
from wsnsim.readers.skipped_rows import record_skipped_rows
from wsnsim.readers.table_options import TableFile
from wsnsim.readers.tables.binary import read_geojson, read_matlab, read_npy, read_parquet
from wsnsim.readers.tables.delimited import read_delimited
from wsnsim.readers.tables.filters import filter_rows
from wsnsim.readers.tables.structure import HeaderHints, IdRowTest
from wsnsim.readers.tables.table import Table
from wsnsim.readers.text import detect_format

_TYPED_READERS = {"Parquet": read_parquet, "NPY": read_npy, "MATLAB": read_matlab, "GeoJSON": read_geojson}
_FORMAT_HINTS = {
    **dict.fromkeys(("GML", "GraphML"), "is not a table; give it as the path of a network of kind edges"),
    "Cooja": "is not a table; give it as the path of a network of kind measured, or as positions",
    "ARFF": "is read only as the objects of the protocol ensemble, from a file named *.arff",
    "MATLAB 7.3": "is not supported; save the file with the option -v7",
    "bzip2, xz or Zstandard": "is not supported; decompress the file",
    **dict.fromkeys(("GEXF", "Graphviz DOT", "Pajek"), "is not supported; convert the file to GraphML or GML"),
}
_TOTAL = re.compile(r"((grand |sub)?totals?|summe|gesamt|totale|totaal) ?:?", re.IGNORECASE)
_AMBIGUOUS_TOTAL = re.compile(r"(sum|average|mean) ?:?", re.IGNORECASE)
_STATISTIC = re.compile(r"(avg|median|min|max|count|std|stdev)\w*\.?:?", re.IGNORECASE)
_MAX_SUMMARY_ROWS = 8


def read_table(
    file: TableFile,
    known_names: Iterable[str] = (),
    requested_keys: Iterable[object] = (),
    is_id_row: IdRowTest = lambda row, rows_below: False,
) -> Table:
    """Return the table in `file`, whose format is detected from its content.

    The caller's `known_names` and `is_id_row`, and the user's `requested_keys`, help to detect the header.
    """
    requested_keys = () if file.names else [*requested_keys, *(file.where or ())]
    hints = HeaderHints([*known_names, *(file.names or ())], requested_keys, is_id_row)
    table = _apply_names(_parse_file(file, hints))
    record_skipped_rows(file.path, "ragged", table.ragged_row_count)
    if file.skip is None:
        table = _drop_summary_rows(table)
    if not len(table):
        raise table.make_error("has no rows of data")
    return filter_rows(table)


def _parse_file(file: TableFile, hints: HeaderHints) -> Table:
    if (file_format := detect_format(file.path)) in _TYPED_READERS:
        return _TYPED_READERS[file_format](file)
    if file_format == "workbook":
        from wsnsim.readers.tables.workbook import read_workbook

        return read_workbook(file, hints)
    if file_format not in ("text", "K7", "TOSSIM"):
        hint = _FORMAT_HINTS.get(file_format, "is not supported; export its data as CSV")
        raise InputError(f"{file.path}: its format, {file_format}, {hint}")
    return read_delimited(file, hints)


def _apply_names(table: Table) -> Table:
    """Return `table` with the `names` option applied and pandas' 'Unnamed: N' names cleared."""
    names = table.file.names or table.names
    if names and len(names) != table.width:
        raise table.make_error(f"has {table.width} columns, but names has {len(names)}")
    return replace(table, names=names and [re.sub(r"^Unnamed: \d.*", "", name) for name in names])


def _drop_summary_rows(table: Table) -> Table:
    end = len(table)
    while end > max(1, len(table) - _MAX_SUMMARY_ROWS) and _is_summary_row(table, end - 1):
        end -= 1
    return table.select_rows(np.arange(len(table)) < end)


def _is_summary_row(table: Table, row: int) -> bool:
    """Return whether `row` starts with a label such as 'Total' that is unique in its column."""
    cells = ((column, table.get_cell(row, column)) for column in range(min(table.width, 8)))
    column, label = next(((column, cell) for column, cell in cells if cell), (0, ""))
    is_numeric_column = is_numeric(table.get_cell(0, column))
    is_ambiguous = _AMBIGUOUS_TOTAL.fullmatch(label) is not None
    is_statistic = is_numeric_column and _STATISTIC.fullmatch(label)
    if not (_TOTAL.fullmatch(label) or is_ambiguous or is_statistic):
        return False
    values = [cell for i in range(column + 1, table.width) if (cell := table.get_cell(row, i))]
    if (
        not all(map(is_numeric, values))
        or not (values or is_numeric_column or table.width > 2)
        or pc.sum(pc.equal(table.get_strings(column), label)).as_py() > 1
    ):
        return False
    if is_ambiguous and not is_numeric_column:
        hint = f"set skip to [{table.line_numbers[row]}] to skip it, or to [] to read it"
        raise table.make_error(f"'{label}' may be an id, or label a summary row; {hint}", row)
    return True

"""A sheet of an Excel or OpenDocument workbook."""

import io
import re
import zipfile
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineWorkbook

from wsnsim.errors import InputError, format_list, format_suggestion
from wsnsim.readers.table_options import TableFile
from wsnsim.readers.tables.structure import SAMPLE_ROWS, HeaderHints, detect_structure
from wsnsim.readers.tables.table import Table, check_shape
from wsnsim.readers.text import check_file_size, convert_errors, read_bytes

_DIMENSION = re.compile(rb'<dimension ref="\w+:([A-Z]{1,3})([0-9]{1,9})"')

type Sheet = list[list[Any]]


def read_workbook(file: TableFile, hints: HeaderHints) -> Table:
    """Return the table in the workbook `file`; `hints` identify its header."""
    first_line = 1 if isinstance(file.header, bool | None) else file.header
    skipped_lines = set(file.skip or ())
    rows_by_line = {
        line: row
        for line, row in enumerate(_select_sheet(file, _load_sheets(file, read_bytes(file.path))), 1)
        if line >= first_line and line not in skipped_lines and any(map(_format_cell, row))
    }
    if not rows_by_line:
        raise InputError(f"{file.path}: has no rows")
    table, cells = Table(file, None, [], np.array(list(rows_by_line))), np.array(list(rows_by_line.values()), object)
    used_columns = np.flatnonzero((cells != "").any(axis=0))
    cells = cells[:, used_columns[0] :]
    sample = [list(map(_format_cell, row)) for row in cells[:SAMPLE_ROWS]]
    header, start, width = detect_structure(table, sample, hints)
    if header is None:
        names, width, is_data = None, int(np.ptp(used_columns)) + 1, np.ones(len(table), bool)
    else:
        names, is_data = sample[header][:width], (cells != cells[header]).any(axis=1)
    is_data[:start] = False
    return Table(file, names, list(map(_build_column, cells[is_data, :width].T)), table.line_numbers[is_data])


def _load_sheets(file: TableFile, content: bytes) -> dict[str, Sheet]:
    description = "not text, and not a valid workbook (if it is a ZIP file, extract it)"
    with convert_errors(file.path, description, BaseException):  # A Rust panic does not derive from Exception.
        if content.startswith(b"PK"):
            _check_archive(file, zipfile.ZipFile(io.BytesIO(content)))
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
        return {sheet.name: sheet.to_python(skip_empty_area=False) for sheet in sheets}


def _check_archive(file: TableFile, archive: zipfile.ZipFile) -> None:
    """Check the limits for `archive`. Calamine allocates every cell of a sheet's bounding box."""
    check_file_size(file.path, sum(member.file_size for member in archive.infolist()))
    for name in archive.namelist():
        if last_cell := _DIMENSION.search(archive.open(name).read(4096)):
            letters = enumerate(reversed(last_cell[1]))
            column_count = sum((letter - ord("A") + 1) * 26**power for power, letter in letters)
            check_shape(file.path, int(last_cell[2]), column_count)


def _select_sheet(file: TableFile, sheets: dict[str, Sheet]) -> Sheet:
    """Return the sheet `file.sheet`, or by default the only one of `sheets` that has a table."""
    if file.sheet is not None:
        by_key = {str(number): sheet for number, sheet in enumerate(sheets.values(), 1)}
        by_key |= {name.casefold(): sheet for name, sheet in sheets.items()}
        if (key := str(file.sheet).casefold()) in by_key:
            return by_key[key]
        raise InputError(f"{file.path}: no sheet '{file.sheet}'; {format_suggestion(file.sheet, sheets)}")
    used = [name for name, sheet in sheets.items() if sheet]
    names = [name for name in used if len(sheets[name]) > 1 and len(sheets[name][0]) > 1] or used
    if len(names) > 1:
        raise InputError(f"{file.path}: has several tables; set sheet to one of {format_list(names)}")
    return sheets[names[0]] if names else []


def _format_cell(cell: Any) -> str:
    is_integer = isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e18
    return str(int(cell) if is_integer else cell).strip()


def _build_column(cells: np.ndarray) -> pa.Array:
    if all(type(cell) in (int, float) or cell == "" for cell in cells):
        return pa.array([None if cell == "" else float(cell) for cell in cells], pa.float64())
    return pa.array(list(map(_format_cell, cells)), pa.string())

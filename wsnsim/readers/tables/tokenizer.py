"""The splitting of lines into columns: by Arrow's CSV reader, and by `csv` for the rows that Arrow rejects."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from wsnsim.readers.table_options import SPACES
from wsnsim.readers.tables.arrays import get_bytes, match_cells
from wsnsim.readers.tables.dialects import split_line
from wsnsim.readers.tables.lines import MAX_LINE_BYTES, Lines
from wsnsim.readers.tables.structure import Row, get_modal_length, get_trimmed_length
from wsnsim.readers.tables.table import Table


def tokenize_lines(body: Lines, separator: str, width: int, has_quotes: bool) -> Table:
    """Return the `width` columns of `body` split at `separator`, without names.

    A ragged row raises InputError unless the key `ragged` is set. `has_quotes` enables quote handling.
    """
    sample = body.get_sample()
    rows = [split_line(line, separator) for line in sample]
    # If complete rows are separated by single spaces, two spaces enclose an empty cell.
    is_single_spaced = separator == SPACES and not any(
        "  " in line.strip() for line, row in zip(sample, rows, strict=True) if len(row) == width
    )
    is_regular = is_single_spaced and all(line.count(" ") == width - 1 and "\t" not in line for line in sample)
    if separator == SPACES and (has_quotes or not is_regular):
        data, is_parsed = _split_at_whitespace(body.text, width, has_quotes)
    else:
        data, is_parsed = _split_at_separator(body.text, separator, width, get_modal_length(rows), has_quotes)
    line_numbers = body.line_numbers[is_parsed]
    if recovered := _recover_rows(body, ~is_parsed, separator, width, is_single_spaced):
        order = np.argsort(line_numbers := np.r_[line_numbers, list(recovered)], kind="stable")
        cells = pa.table(list(zip(*recovered.values(), strict=False))[:width], data.column_names)
        data, line_numbers = pa.concat_tables([data, cells]).take(order), line_numbers[order]
    return Table(body.file, None, data.columns, line_numbers, separator, len(body) - len(line_numbers))


def describe_ragged_row(cell_count: int, width: int, separator: str) -> str:
    """Return the message for a row of `cell_count` cells in a table of `width` and `separator`."""
    end = "; is a comma also its decimal mark?" if separator == "," and cell_count > width else "."
    return f"has {cell_count} cell{'s' * (cell_count != 1)} where the table has {width}{end}"


def _split_at_whitespace(lines: pa.Array, width: int, has_quotes: bool) -> tuple[pa.Table, np.ndarray]:
    """Return the cells of the unquoted `lines` that have `width` cells, and the mask of those lines."""
    rows = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
    is_parsed = rows.value_lengths().to_numpy() == width
    if has_quotes:
        is_parsed &= ~match_cells(lines, '"')
    offsets = rows.offsets.to_numpy()[:-1][is_parsed]
    return pa.table({str(column): rows.values.take(offsets + column) for column in range(width)}), is_parsed


def _split_at_separator(
    lines: pa.Array, separator: str, width: int, row_length: int, has_quotes: bool
) -> tuple[pa.Table, np.ndarray]:
    """Return the cells of the `lines` that have `width` cells and empty ones up to `row_length`, and their mask."""
    is_parsed = np.ones(len(lines), bool)
    if has_quotes and re.search(b' "', get_bytes(lines).data):
        lines = pc.replace_substring_regex(lines, f'(^|{re.escape(separator)}) +"', r'\1"')

    def skip_row(row: csv.InvalidRow) -> str:
        is_parsed[row.number - 1] = False
        return "skip"

    names = list(map(str, range(max(width, row_length))))
    data = csv.read_csv(
        pa.BufferReader(get_bytes(lines).data),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=MAX_LINE_BYTES * (2 + width // 32)),
        csv.ParseOptions(delimiter=separator, newlines_in_values=has_quotes, invalid_row_handler=skip_row),
        csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, "string")),
    )
    if len(data) != is_parsed.sum():
        raise pa.ArrowInvalid("unbalanced quotes")
    if row_length > width:
        excess = pc.binary_join_element_wise(*data.columns[width:], "")
        is_empty = np.asarray(pc.equal(pc.utf8_trim_whitespace(excess), ""))
        is_parsed[is_parsed], data = is_empty, data.filter(is_empty)
    return data.select(range(width)), is_parsed


def _recover_rows(body: Lines, mask: np.ndarray, separator: str, width: int, is_single_spaced: bool) -> dict[int, Row]:
    """Return, by line number, the cells of the lines in `mask` of `body` that have `width` cells."""
    recovered, ragged = {}, []
    max_ragged_count = min(max(len(body) // 10, 1), 100_000)
    for row, line in zip(np.flatnonzero(mask).tolist(), body.select_rows(mask).to_strings(), strict=True):
        tokens = cells = split_line(line, separator)
        if is_single_spaced and len(cells) < width and '"' not in line:
            cells = line.lstrip(" ").split(" ")
        if len(cells) >= width >= get_trimmed_length(cells):
            recovered[body.line_numbers[row]] = cells
        elif not body.file.ragged:
            ragged.append((row, len(tokens)))
            if len(ragged) > max_ragged_count:
                break
    if ragged:
        row, cell_count = ragged[0]
        hint = f"To skip the row, set skip: [{body.line_numbers[row]}] or ragged: skip"
        if len(ragged) > max_ragged_count:
            hint = "Other rows differ too: if this is a table, set separator, or quote the cells that contain it"
        raise body.make_error(f"{describe_ragged_row(cell_count, width, separator)} {hint}", row)
    return recovered

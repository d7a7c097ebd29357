"""Delimited text: separation of the header and data rows from titles, comments and footnotes."""

import csv
import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wsnsim.readers.cells import is_numeric
from wsnsim.readers.table_options import SPACES, TableFile
from wsnsim.readers.tables.arrays import match_cells
from wsnsim.readers.tables.dialects import convert_fixed_width, convert_networkx_edges, detect_separator, split_line
from wsnsim.readers.tables.lines import COMMENTS_HINT, Lines
from wsnsim.readers.tables.structure import SAMPLE_ROWS, HeaderHints, Row, detect_structure, get_modal_length
from wsnsim.readers.tables.table import Table, check_shape
from wsnsim.readers.tables.tokenizer import describe_ragged_row, tokenize_lines
from wsnsim.readers.text import convert_errors, read_utf8

_MAX_FOOTNOTES = 8


def read_delimited(file: TableFile, hints: HeaderHints) -> Table:
    """Return the table in the text `file`; `hints` identify its header."""
    content = read_utf8(file.path, file.encoding)
    with convert_errors(file.path, "not a table", (csv.Error, pa.ArrowInvalid)):
        return _parse_table(file, Lines.from_bytes(file, content), b'"' in content, hints)


def _parse_table(file: TableFile, all_lines: Lines, has_quotes: bool, hints: HeaderHints) -> Table:
    lines, comments = all_lines.split_comments()
    separator = comment_separator = file.separator or detect_separator(lines.get_sample())
    if has_quotes and (merged := all_lines.merge_quoted_lines(separator)) is not all_lines:
        lines, comments = merged.split_comments()
    if cells := convert_networkx_edges(lines) or (separator == SPACES and convert_fixed_width(lines)):
        separator, comment_separator = "\t", SPACES
        lines = replace(lines, columns=[pa.array([separator.join(row) + "\n" for row in cells])])
    sample = lines.get_sample()
    rows = [split_line(line, separator) for line in sample]
    check_shape(file.path, len(lines), get_modal_length(rows))
    header, start, width = detect_structure(lines, rows, hints)
    body = lines.select_rows(slice(start, None if file.skip is not None else _find_footnotes(lines, start, separator)))
    hint = COMMENTS_HINT * bool(comments)
    if header is None:
        if start and file.header is None:
            _check_last_title(body, rows[start - 1], len(rows[start]), separator)
        above = comments.select_rows(comments.line_numbers < lines.line_numbers[start])
        names = None if file.header is False else _find_commented_header(above, comment_separator, width, hints)
    else:
        names, comments = rows[header][:width], comments.select_rows(comments.line_numbers > lines.line_numbers[header])
        # Concatenated files repeat the header. A few one-digit ids may recur as values.
        if width > 4 or not all(cell.isdecimal() and len(cell) == 1 for cell in rows[header]):
            lf, crlf = (pc.not_equal(body.text, sample[header] + ending) for ending in ("\n", "\r\n"))
            body = body.select_rows(np.asarray(pc.and_(lf, crlf)))
    if not body:
        raise lines.make_error(f"no rows follow the header{hint}", 0)
    if file.comments is None and separator != SPACES:
        _check_ambiguous_comments(comments, separator, width)
    return replace(tokenize_lines(body, separator, width, has_quotes), names=names)


def _find_footnotes(lines: Lines, start: int, separator: str) -> int:
    """Return the index, after `start`, of the trailing one-cell `lines` such as 'Source: a survey' or '(12 rows)'."""
    escaped = re.escape(separator)
    pattern = rf'^"?(\(\d+ rows?\)|[A-Za-z ]+: [^{escaped}]+?)[{escaped}\s]*$'
    footnote_count = int(match_cells(lines.text[-_MAX_FOOTNOTES:], pattern)[::-1].cumprod().sum())
    return len(lines) if separator == SPACES else max(len(lines) - footnote_count, start + 1)


def _check_last_title(body: Lines, title: Row, cell_count: int, separator: str) -> None:
    """Raise InputError if `title` may be the header of `body`, whose first row has `cell_count` cells.

    That row may have been split at a decimal comma.
    """
    has_names = all(cell and not is_numeric(cell) and ":" not in cell for cell in title)
    is_split_number = separator == "," and cell_count == 2 and " " not in title[0]
    if has_names and separator != SPACES and (len(title) > 1 or is_split_number):
        message = describe_ragged_row(cell_count, len(title), separator)
        raise body.make_error(f"{message} If a title is above it, set header: false", 0)


def _check_ambiguous_comments(comments: Lines, separator: str, width: int) -> None:
    """Raise InputError for `comments` such as '#7,1.5,2', whose # may be part of an id."""
    for row in np.flatnonzero(match_cells(comments.text, r"^\s*#\w"))[:SAMPLE_ROWS]:
        if len(cells := split_line(comments.get_cell(row, 0), separator)) == width and any(map(is_numeric, cells)):
            raise comments.make_error("may be a comment or a row; set comments to true or false", row)


def _find_commented_header(comments: Lines, separator: str, width: int, hints: HeaderHints) -> Row | None:
    """Return the last of the `comments` of `width` cells that best match `hints`, or None."""
    rows = [split_line(line.lstrip("#%/ \t"), separator) for line in comments.to_strings(slice(-SAMPLE_ROWS, None))]
    candidates = [row for row in reversed(rows) if len(row) == width and hints.count_matches(row)]
    return max(candidates, key=hints.count_matches, default=None)

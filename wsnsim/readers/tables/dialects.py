"""Detection of the separator, and of the layouts whose cells contain their separator without quotes."""

import csv
import re

import numpy as np

from wsnsim.readers.cells import is_numeric
from wsnsim.readers.table_options import SPACES
from wsnsim.readers.tables.lines import Lines
from wsnsim.readers.tables.structure import Row, detect_width, get_trimmed_length

_MAX_TITLE_LINES = 30
_MAX_ALIGNED_CHARACTERS = 50_000_000
_NODE = r"(\((?:[^()]|\([^()]*\))*\)|[^\s,;(]+)"
_NETWORKX_EDGE = re.compile(rf"{_NODE}[\s,;]+{_NODE}(?:[\s,;]+(\{{(?:'.*)?\}}|[-+.\deE]+))?")
_COLUMN = re.compile(r"(?:(?<!\S)x+ )*\S*H\S*(?: x+(?!\S))*|\S+")
"""A column in a mask of H (text in the header), x (text only below it) and spaces. Words of a cell are 1 apart."""


def split_line(line: str, separator: str) -> Row:
    """Return the cells of `line` split at `separator`, unquoted and trimmed."""
    line = line.replace("\t", " ").strip(" ") if separator == SPACES else line
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True)) or [""]]


def detect_separator(lines: list[str]) -> str:
    """Return the separator of `lines`. A comma is tried last, as it may be a decimal mark."""
    for separator in ";\t|,":
        rows = [split_line(line, separator) for line in lines]
        width = detect_width(rows)
        full_lines = (lines[i] for i, row in enumerate(rows) if get_trimmed_length(row) == width)
        if not (
            width < 2
            or (separator == "," and all(map(_has_only_decimal_commas, full_lines)))
            or (separator in ";|" and _is_cell_content(lines, separator))
        ):
            return SPACES if separator == "\t" and _is_tab_aligned(lines, rows) else separator
    return SPACES


def _has_only_decimal_commas(line: str) -> bool:
    words = split_line(line, SPACES)
    return len(words) > 1 and all(is_numeric(word) and word == word.strip(",") for word in words if "," in word)


def _is_cell_content(lines: list[str], character: str) -> bool:
    """Return whether the first of `lines` lacks `character`, and commas or tabs split all alike."""
    length_sets = ({len(split_line(line, separator)) for line in lines} for separator in ",\t")
    return character not in lines[0] and any(len(s) == 1 and s != {1} for s in length_sets)


def _is_tab_aligned(lines: list[str], rows: list[Row]) -> bool:
    """Return whether tabs are only padding: `rows` are ragged, but `lines` have equal words."""
    return len(set(map(len, rows))) > 1 and len({len(line.split()) for line in lines}) == 1


def convert_networkx_edges(lines: Lines) -> list[Row] | None:
    """Return the endpoints and weights of `lines`, if NetworkX wrote them with tuples as ids or with attributes."""
    first = _NETWORKX_EDGE.fullmatch(lines.get_cell(0, 0))
    if not first or not (first[1][0] == first[2][0] == "(" or first[0].endswith("}")):
        return None
    matches = [_NETWORKX_EDGE.fullmatch(line.strip()) for line in lines.to_strings()]
    rows = [list(match.groups(""))[: 2 if first[0].endswith("}") else 3] for match in matches if match]
    return rows if len(rows) == len(lines) else None


def convert_fixed_width(lines: Lines) -> list[Row] | None:
    """Return the cells of `lines`, if they are in aligned columns and some contain spaces. A title is one cell."""
    sample = lines.get_sample()
    min_length = min(map(len, sample[len(sample) // 2 :]))
    if not any("  " in line for line in sample) or any('"' in line or "\t" in line for line in sample):
        return None
    for start, line in enumerate(sample[:-1][:_MAX_TITLE_LINES]):
        if ("  " in line.strip() or len(line) >= min_length) and _split_aligned(sample[start:]):
            text = lines.to_strings()
            rows = len({len(line.split()) for line in text[start:]}) > 1 and _split_aligned(text[start:])
            if not (rows and any(" " in cell for row in rows for cell in row)):
                return None
            # A header need not be aligned, if it has a word for each column.
            titles = [title.split() if len(title.split()) == len(rows[0]) else [title] for title in text[:start]]
            return titles + rows
    return None


def _split_aligned(lines: list[str]) -> list[Row] | None:
    """Return `lines` split where all have a space, or None if a cell would then span columns."""
    if len(lines) * max(map(len, lines)) > _MAX_ALIGNED_CHARACTERS:
        return None
    is_text = np.array(lines).view(np.uint32).reshape(len(lines), -1) > ord(" ")
    has_header = not any(map(is_numeric, lines[0].split()))
    mask = "".join(np.where(is_text[0] & has_header, "H", np.where(is_text.any(axis=0), "x", " ")))
    spans = [slice(*match.span()) for match in _COLUMN.finditer(mask)]
    rows = [[line[span].strip() for span in spans] for line in lines]
    phrases = (cell for row in rows for cell in row if " " in cell)
    is_merged = any(re.search(r"^[\d.-]+  |  [\d.-]+$", cell) or all(map(is_numeric, cell.split())) for cell in phrases)
    return None if len(spans) < 2 or is_merged else rows

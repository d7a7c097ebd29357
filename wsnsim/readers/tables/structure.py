"""Detection of a table's header row, first data row and width from its first rows."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from wsnsim.readers.cells import MISSING_VALUES, is_numeric, is_unit, normalize_name, strip_unit
from wsnsim.readers.ids import ID_NAMES
from wsnsim.readers.table_options import TableFile
from wsnsim.readers.tables.table import Table

SAMPLE_ROWS = 200
_MAX_HEADER_CANDIDATES = 50
"""The number of full-width rows that are matched against the header hints."""
_DECISIVE_NAMES = frozenset(map(normalize_name, (*ID_NAMES, "class", "label")))
"""Names that identify a header even if its other cells are numbers."""

type Row = list[str]
type IdRowTest = Callable[[Row, list[Row]], bool]
"""Returns whether a row, given the rows below it, is a header of sensor ids."""


class HeaderHints:
    """The normalized names that identify a header: the reader's own, and the user's."""

    def __init__(self, known_names: Iterable[str], requested_keys: Iterable[object], is_id_row: IdRowTest) -> None:
        self.is_id_row = is_id_row
        names = (key for key in requested_keys if isinstance(key, str) and not key.isdecimal())
        self.requested = set(map(normalize_name, names))
        self.known = self.requested.union(map(normalize_name, known_names))

    def count_matches(self, row: Row) -> int:
        """Return the number of known names in `row`."""
        return len(self.known & _normalize_names(row))

    def is_header(self, row: Row) -> bool:
        """Return whether the names in `row` make it a header, regardless of the rows below."""
        if self.requested and self.requested <= _normalize_names(row):
            return True
        return not any(map(is_numeric, row)) and self.count_matches(row) >= min(2, len(row))


def _normalize_names(row: Row) -> set[str]:
    return {normalize_name(name) for cell in row for name in (cell, strip_unit(cell))}


def get_trimmed_length(row: Sequence[object]) -> int:
    """Return the length of `row` without its trailing empty cells."""
    return next((length for length in range(len(row), 0, -1) if row[length - 1]), 0)


def get_modal_length(rows: Sequence[Row]) -> int:
    """Return the most frequent length in the second half of `rows`, which excludes titles."""
    counts = Counter(len(row) for row in rows[len(rows) // 2 :])
    return max(counts, key=lambda length: (counts[length], length))


def detect_width(rows: Sequence[Row]) -> int:
    """Return the number of columns in use in the `rows` of modal length."""
    modal_length = get_modal_length(rows)
    return max(get_trimmed_length(row) for row in rows if len(row) == modal_length)


def detect_structure(table: Table, rows: list[Row], hints: HeaderHints) -> tuple[int | None, int, int]:
    """Return the index of the header (or None), that of the first data row, and the width.

    `rows` are the cells of the first rows of `table`. The options of its file take precedence over `hints`.
    """
    sample = _RowSample(file := table.file, rows)
    start = sample.title_count
    if file.header is None or file.header is True:
        header = sample.find_header(hints)
    else:
        header = None if file.header is False else 0
    if header is None and file.header is True:
        header = start
    if header is None:
        if file.header is None and sample.is_column_numbering(start):
            raise table.make_error("may number the columns or hold data; set header to true or false", start)
        return None, start, sample.width
    start = header + 1
    while file.skip is None and start < len(rows) - 1 and sample.is_unit_row(rows[start]):
        start += 1
    # Columns after the last name count if the header has empty cells for them.
    names = rows[header]
    return header, start, max(get_trimmed_length(names), min(len(names), sample.width))


class _RowSample:
    """The first rows of a table, with the heuristics that classify them."""

    def __init__(self, file: TableFile, rows: list[Row]) -> None:
        self.rows = rows
        self.width = detect_width(rows)
        self.missing_values = MISSING_VALUES | {code.casefold() for code in file.missing or ()}
        tail = rows[len(rows) // 2 :][-25:]
        self.max_length = max(map(len, tail))
        self.numeric_columns = [i for i in range(self.width) if self._is_numeric_column(tail, i)]
        self.title_count = next((i for i, row in enumerate(rows) if not self._is_title(row)), 0)

    def _is_numeric_column(self, rows: list[Row], column: int) -> bool:
        cells = [row[column] for row in rows if len(row) > column]
        flags = [is_numeric(cell) for cell in cells if cell.casefold() not in self.missing_values]
        return 2 * sum(flags) >= len(flags) > 0

    def _get_numeric_column_cells(self, row: Row) -> list[str]:
        """Return the cells of `row` in the numeric columns, excluding missing values."""
        cells = (row[column] for column in self.numeric_columns if column < len(row))
        return [cell for cell in cells if cell.casefold() not in self.missing_values]

    def find_header(self, hints: HeaderHints) -> int | None:
        """Return the row that `hints` identify, or else the best with text in numeric columns."""
        candidates = [(index, row) for index, row in enumerate(self.rows) if self._fits_width(row)]
        for index, row in candidates[:_MAX_HEADER_CANDIDATES]:
            if hints.is_header(row) and 2 * sum(map(bool, row)) >= self.width:
                return index
        text_rows: list[int] = []
        for index, row in candidates:
            has_names_above = any(sum(map(bool, self.rows[other])) > 1 for other in text_rows)
            is_id_row = not has_names_above and hints.is_id_row(row[: self.width], self.rows[index + 1 :])
            if is_id_row or (not text_rows and self._is_numeric_header(row, hints)):
                return index
            cells = self._get_numeric_column_cells(row)
            if any(map(is_numeric, cells)) and (self.width > 2 or not row[0].endswith(":")):
                break
            if cells:
                text_rows.append(index)
        if text_rows:
            return max(text_rows, key=lambda index: self._score_header(index, hints))
        return self._find_mismatched_header(hints)

    def _fits_width(self, row: Row) -> bool:
        fits = self.width <= len(row) and get_trimmed_length(row) <= self.max_length
        return fits and not self._is_title(row)

    def _score_header(self, index: int, hints: HeaderHints) -> tuple[int, ...]:
        row = self.rows[index]
        has_distinct_names = len(set(row[: self.width]) - {""}) >= self.width
        return hints.count_matches(row), not self.is_unit_row(row), has_distinct_names, index

    def _is_numeric_header(self, row: Row, hints: HeaderHints) -> bool:
        """Return whether `row` is a header such as 'id,2019,2020', or pandas' ',0,1'."""
        if len(row) < 2 or not any(map(is_numeric, row)):
            return False
        if not row[0]:
            return is_range(row[1:]) and all(other[0] for other in self.rows if other is not row)
        decisive_names = _DECISIVE_NAMES & hints.known
        names = (cell for cell in (row[0], row[-1]) if normalize_name(cell) in decisive_names)
        return any(sum(name in other for other in self.rows) == 1 for name in names)

    def _find_mismatched_header(self, hints: HeaderHints) -> int | None:
        """Return the last title row if it is a header of another width, which is then reported.

        In a short table a few ragged rows can set the width, while the first row fits the header.
        """
        start = self.title_count
        row = self.rows[start - 1] if start else []
        if get_trimmed_length(row) < 2 or any(is_numeric(cell) or ":" in cell for cell in row):
            return None
        fits_first_row = all(row) and len(row) == len(self.rows[start])
        return start - 1 if fits_first_row or hints.count_matches(row) > 1 else None

    def _is_title(self, row: Row) -> bool:
        cells = [cell for cell in row if cell]
        if self.width in (len(row), get_trimmed_length(row)):
            # A spreadsheet pads a title to the width of its table.
            is_phrase = len(cells) == 1 < self.width and " " in row[0] and not row[0][0].isdecimal()
            return is_phrase and " " not in self.rows[-1][0]
        text_count = sum(not is_numeric(cell) for cell in cells)
        return 2 * text_count > len(cells) or (bool(cells) and cells[0].endswith(":"))

    def is_unit_row(self, row: Row) -> bool:
        """Return whether `row` holds units, or is a horizontal rule such as '---'."""
        cells = self._get_numeric_column_cells(row)
        has_units = 2 * sum(map(is_unit, cells)) >= len(cells) > 0
        return (has_units and not any(map(is_numeric, cells))) or set("".join(row)) <= set("-=:+")

    def is_column_numbering(self, index: int) -> bool:
        """Return whether row `index` is pandas' default header 0, 1, 2 and unlikely to be data."""
        row, below = self.rows[index], self.rows[index + 1 :]
        has_fractions = len(below) > 1 and not any(r[0].lstrip("-").isalnum() for r in below)
        return (len(row) > 4 or (has_fractions and 0 in self.numeric_columns)) and is_range(row)


def is_range(cells: Row) -> bool:
    """Return whether `cells` are 0, 1, 2 and so on."""
    return cells == list(map(str, range(len(cells))))

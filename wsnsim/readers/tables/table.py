"""A columnar table that keeps each row's line number for error messages.

Throughout the readers, `row` and `column` are 0-based indices, and a `ColumnKey` is user input.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wsnsim.errors import InputError, format_suggestion
from wsnsim.readers.cells import normalize_name, strip_unit
from wsnsim.readers.table_options import TableFile
from wsnsim.readers.tables.arrays import HEAD, find_first, has_decimal_mark, trim_whitespace

MAX_ROWS = 50_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 250_000_000

type ColumnKey = str | int
"""A column's name or 1-based number."""


def check_shape(path: Path, row_count: int, column_count: int) -> None:
    """Raise InputError for `path` if `row_count`, `column_count` or their product is too large."""
    counts = {"rows": row_count, "columns": column_count, "cells": row_count * column_count}
    limits = MAX_ROWS, MAX_COLUMNS, MAX_CELLS
    for (noun, count), limit in zip(counts.items(), limits, strict=True):
        if count > limit:
            raise InputError(f"{path}: {count:,} {noun} exceed the limit of {limit:,}")


@dataclass(frozen=True, eq=False)
class Table:
    file: TableFile
    names: list[str] | None
    """The header, if the table has one."""
    columns: list[pa.Array | pa.ChunkedArray]
    """Unparsed strings, or numbers and timestamps if the file format is typed."""
    line_numbers: np.ndarray
    separator: str | None = None
    ragged_row_count: int = 0
    """The number of rows that `ragged: skip` removed from the file."""

    @classmethod
    def from_columns(cls, file: TableFile, names: list[str] | None, columns: list[pa.Array]) -> Self:
        """Return the table of `names` and `columns`, with its rows numbered from 1, and without `file.skip`."""
        if not columns:
            raise InputError(f"{file.path}: has no columns")
        table = cls(file, names, columns, np.arange(1, len(columns[0]) + 1))
        return table.select_rows(~np.isin(table.line_numbers, file.skip)) if file.skip else table

    @property
    def width(self) -> int:
        return len(self.columns)

    @cached_property
    def sample_cells(self) -> pa.Array:
        """The first cells of all string columns, concatenated."""
        columns = [index for index, cells in enumerate(self.columns) if cells.type == pa.string()]
        return pa.concat_arrays([pa.array([""]), *(self.get_strings(i, HEAD) for i in columns)])

    @cached_property
    def decimal_marks(self) -> list[str]:
        """The marks that `sample_cells` prove to be decimal marks."""
        return [mark for mark in ".," if has_decimal_mark(self.sample_cells, mark)]

    def __len__(self) -> int:
        return len(self.line_numbers)

    def select_rows(self, rows: np.ndarray | slice) -> Self:
        """Return the table of `rows`, a mask or a slice."""
        if not isinstance(rows, slice):
            # Contiguous rows, such as a time window of a sorted log, need no copy.
            span = slice(start := int(rows.argmax()) if len(rows) else 0, start + np.count_nonzero(rows))
            rows = span if rows[span].all() else rows
        columns = [cells[rows] if isinstance(rows, slice) else cells.filter(rows) for cells in self.columns]
        return replace(self, columns=columns, line_numbers=self.line_numbers[rows])

    def get_strings(self, column: int, rows: slice = slice(None)) -> pa.Array:
        """Return `rows` of `column` as trimmed strings. An integral float has no decimals."""
        cells = self.columns[column][rows]
        if pa.types.is_floating(cells.type):
            cells = pc.if_else(pc.is_nan(cells), None, cells)
            is_integer = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), 1e18))
            digits = pc.if_else(is_integer, cells, 0).cast(pa.int64()).cast(pa.string())
            cells = pc.if_else(is_integer, digits, cells.cast(pa.string()))
        try:
            return trim_whitespace(cells.cast(pa.string()).fill_null(""))
        except pa.ArrowException:
            raise self.make_error(f"{self.get_name(column)} has type {cells.type}, not text or numbers") from None

    def get_cell(self, row: int, column: int) -> str:
        """Return the cell at `row` and `column` as a trimmed string."""
        if (cells := self.columns[column]).type == pa.string():
            return (cells[row].as_py() or "").strip()
        return self.get_strings(column, slice(row, row + 1))[0].as_py()

    def get_name(self, column: int) -> str:
        """Return the name of `column`, or 'column N' if it has none."""
        return (self.names[column] if self.names else "") or f"column {column + 1}"

    def make_error(self, message: str, row: int | None = None) -> InputError:
        """Return an InputError with `message`, prefixed by the path and the line of `row`."""
        line = "" if row is None else f":{self.line_numbers[row]}"
        return InputError(f"{self.file.path}{line}: {message}")

    def reject_rows(self, is_invalid: np.ndarray, message: str | Callable[[int], str]) -> None:
        """Raise InputError for the first row with `is_invalid`, if any. `message` may be a function of that row."""
        if (row := find_first(is_invalid)) is not None:
            raise self.make_error(message(row) if callable(message) else message, row)

    def find_column(self, names: Sequence[str]) -> int | None:
        """Return the index of the column that matches the earliest of `names`, or None."""
        for name in names:
            keys = enumerate((name, normalize_name(name), normalize_name(name)))
            for columns in filter(None, map(self._columns_by_name.get, keys)):
                if len(columns) == 1:
                    return columns[0]
                numbers = " or ".join(str(column + 1) for column in columns[:4])
                raise self.make_error(f"{len(columns)} columns are named '{name}'; give {numbers} instead")
        return None

    @cached_property
    def _columns_by_name(self) -> dict[tuple[int, str], list[int]]:
        """Column indices by (0, exact name), (1, normalized name) and (2, that without a unit)."""
        columns: dict[tuple[int, str], list[int]] = {}
        for column, name in enumerate(self.names or []):
            for key in enumerate((name, normalize_name(name), normalize_name(strip_unit(name)))):
                columns.setdefault(key, []).append(column)
        return columns

    def resolve_column(self, key: ColumnKey) -> int:
        """Return the index of the column with the name or number `key`, or raise InputError."""
        text = str(key)
        if (column := self.find_column([text])) is not None:
            return column
        if text.isdecimal() and len(text) < 9 and 1 <= int(text) <= self.width:
            return int(text) - 1
        if self.names and not text.isdecimal():
            raise self.make_error(f"no column '{text}'; {format_suggestion(text, self.names)}")
        hint = "" if self.names else "the file has no header, so set names or "
        raise self.make_error(f"no column {key!r}; {hint}give a number, 1 to {self.width}")

    def resolve_columns(self, keys: Iterable[ColumnKey] | None) -> list[int]:
        """Return the column index of each of `keys`; None gives an empty list."""
        return [self.resolve_column(key) for key in keys or ()]

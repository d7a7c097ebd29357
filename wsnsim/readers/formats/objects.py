"""Tables of objects by features, with optional true labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wsnsim.readers.ids import ID_NAMES
from wsnsim.readers.table_options import TableFile
from wsnsim.readers.tables.id_columns import check_unique_ids, join_rows, read_ids
from wsnsim.readers.tables.numbers import read_numbers
from wsnsim.readers.tables.reader import read_table
from wsnsim.readers.tables.table import ColumnKey, Table
from wsnsim.readers.tables.value_columns import find_value_columns

LABEL_NAMES = ("label", "labels", "class", "cluster", "truth", "target", "category")


class ObjectMatrix(NamedTuple):
    values: np.ndarray
    """Finite float64 of shape (objects, features), in file order."""
    names: tuple[str, ...]
    truth: np.ndarray | None
    """The true labels: int64, or strings."""
    rows_skipped: int
    """The number of rows that `ragged: skip` removed."""


def read_objects(
    file: TableFile,
    column_keys: Sequence[ColumnKey] | None = None,
    truth_key: ColumnKey | None = None,
    truth_file: TableFile | None = None,
) -> ObjectMatrix:
    """Return the objects in `file`, with the features `column_keys` (by default all numbers).

    `truth_key` is the label column, in `truth_file` if given. It defaults to a name such as class.
    """
    label_key = None if truth_file else truth_key
    table = read_table(file, (*ID_NAMES, *LABEL_NAMES), [*(column_keys or ()), label_key])
    requested = table.resolve_columns(column_keys)
    label_column = _find_label_column(table, label_key)
    if not (columns := requested or find_value_columns(table, [label_column])):
        raise table.make_error("has no column of numbers to cluster by; set columns")
    values, labels = np.ascontiguousarray(read_numbers(table, columns)), None
    if truth_file:
        labels = _join_labels(table, truth_file, truth_key)
    elif label_column is not None and (label_key is not None or label_column not in requested):
        labels = _parse_labels(table, label_key)
    return ObjectMatrix(values, tuple(map(table.get_name, columns)), labels, table.ragged_row_count)


def read_labels(file: TableFile, object_count: int, key: ColumnKey | None = None) -> np.ndarray:
    """Return the labels in column `key` of `file`, which must have `object_count` rows."""
    table = read_table(file, LABEL_NAMES, [key])
    has_extra_row = len(table) == object_count + 1 and not table.names and file.header is None
    if has_extra_row and _starts_with_unique_word(table):
        table = read_table(TableFile.from_options(file.path, file, header=True))
    if len(table) != object_count:
        raise table.make_error(f"has {len(table):,} labels for {object_count:,} objects")
    return _parse_labels(table, key)


def _starts_with_unique_word(table: Table) -> bool:
    cells = table.get_strings(table.width - 1).to_pylist()
    return not cells[0].lstrip("-").isdecimal() and cells.count(cells[0]) == 1


def _join_labels(objects: Table, file: TableFile, key: ColumnKey | None) -> np.ndarray:
    """Return the labels of `objects` in `file`: by id if both have ids, else by row order."""
    table = read_table(file, (*ID_NAMES, *LABEL_NAMES), [key])
    object_id_column, label_id_column = objects.find_column(ID_NAMES), table.find_column(ID_NAMES)
    if object_id_column is None or label_id_column is None or table.width == 1:
        if objects.file.where:
            raise table.make_error("cannot be matched to filtered objects; give both files an id column")
        return read_labels(file, len(objects), key)
    ids, (indices,) = read_ids(objects, object_id_column)
    check_unique_ids(objects, indices, ids)
    table, labeled = join_rows(table, label_id_column, ids, skip_unknown=True)
    check_unique_ids(table, labeled, ids)
    if len(labeled) < len(ids):
        row = int(np.argmin(np.isin(indices, labeled)))
        raise objects.make_error(f"id {ids[indices[row]]} has no label in {file.path}", row)
    return _parse_labels(table, key)[np.argsort(labeled)][indices]


def _find_label_column(table: Table, key: ColumnKey | None) -> int | None:
    return table.find_column(LABEL_NAMES) if key is None else table.resolve_column(key)


def _parse_labels(table: Table, key: ColumnKey | None) -> np.ndarray:
    """Return the labels in column `key`, in one with a label name, or in the only non-id column."""
    if (column := _find_label_column(table, key)) is None:
        if table.width > 2:
            raise table.make_error(f"has {table.width} columns; set truth to the label column")
        column = 0 if table.find_column(ID_NAMES) == 1 else table.width - 1
    labels, (indices,) = read_ids(table, column)
    return labels[indices]

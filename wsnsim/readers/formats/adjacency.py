"""Adjacency matrices in tables, with or without labels. A row is a sender, and a column is a receiver."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from wsnsim.errors import format_list
from wsnsim.readers.cells import is_numeric
from wsnsim.readers.ids import find_ids, index_ids, normalize_label
from wsnsim.readers.tables.id_columns import check_unique_ids, read_ids
from wsnsim.readers.tables.numbers import read_block
from wsnsim.readers.tables.structure import Row, is_range
from wsnsim.readers.tables.table import Table


def is_matrix_header(row: Row, rows_below: list[Row]) -> bool:
    """Return whether `row` labels the columns of a matrix: with 0, 1, 2 and so on, or as `rows_below` are labeled."""
    if is_range(row):
        return len(row) > 4 or len(row) == len(rows_below) == 4
    labels, names = {normalize_label(other[0]) for other in rows_below}, set(map(normalize_label, row[1:]))
    has_corner = not is_numeric(row[0]) and row[0] not in labels and len(labels) == len(rows_below) > 1
    if len(row) <= 3:  # It may be an edge list, unless the diagonal is zero.
        return has_corner and labels == names and not "".join(rows_below[0][1:2]).strip("0.,")
    return has_corner and 2 * len(labels & names) > len(labels)


def read_adjacency(table: Table, is_declared: bool) -> tuple[np.ndarray, sparse.coo_array] | None:
    """Return the sorted ids and the matrix in `table`. A missing entry is 0.

    Unless `is_declared` as a matrix, returns None for another table, and rejects one that may also be an edge list.
    """
    if not table.names and table.file.header is None and len(table) == table.width + 1 > (2 if is_declared else 3):
        names = [table.get_cell(0, column) for column in range(table.width)]
        table = replace(table.select_rows(np.arange(len(table)) > 0), names=names)
    size, first = len(table), table.width - len(table)
    has_both_labels = first == 1 and {*table.get_strings(0).to_pylist()} == {*(table.names or ())[1:]}
    if first not in (0, 1) and is_declared:
        raise table.make_error(f"has {size:,} rows of {table.width:,} cells, so it is not a square matrix")
    is_certain = is_declared or has_both_labels
    if first not in (0, 1) or not (
        is_certain or (size >= 2 + first * 2 and is_numeric(table.get_cell(size - 1, first)))
    ):
        return None
    if size < 4 and not is_certain and not all(is_numeric(table.get_cell(*cell)) for cell in np.ndindex(size, size)):
        return None
    values = read_block(table, range(first, table.width))
    is_empty = np.isnan(values)
    values[is_empty] = 0
    if not is_certain and not _check_plausibility(table, values, bool(is_empty.any())):
        return None
    ids, rows, columns = _read_labels(table, first)
    matrix = sparse.coo_array(values)
    return ids, sparse.coo_array((matrix.data, (rows[matrix.row], columns[matrix.col])), matrix.shape)


def _check_plausibility(table: Table, values: np.ndarray, has_empty_cells: bool) -> bool:
    """Return whether the square `values` of `table` are a matrix, or raise InputError if they have another reading."""
    is_matrix = not values.diagonal().any() or (
        not has_empty_cells and (np.array_equal(values, values.T) or bool(np.isin(values, (0, 1)).all()))
    )
    if len(values) < 4 and is_matrix and (len(values) == 3 or (values % 1).any()):
        choices = "the rows may be an adjacency matrix, or any two of the three columns may be a link's endpoints"
        raise table.make_error(f"{choices}; set layout to matrix or pairs", row=0)
    has_numeric_labels = len(set(values[0, 1:])) == len(values) - 1 > 2 and values[1:, 1:].max() <= 1 < values.max()
    if has_numeric_labels and not table.names and table.file.header is None and (values[0] == values[:, 0]).all():
        raise table.make_error("the first row and column may be ids or weights; set header to true or false", row=0)
    return is_matrix and len(values) > 3


def _read_labels(table: Table, first: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the sorted ids, and the index into them of each row and of each column from `first`."""
    names = list(map(normalize_label, (table.names or [])[first:]))
    ids, rows = index_ids(names or list(map(str, range(len(table)))))
    if first:
        ids, (rows,) = read_ids(table, 0)
    check_unique_ids(table, rows, ids)
    if (columns := find_ids(np.array(names, object), ids)).max(initial=-1) < 0:  # No header, or one such as V1, V2.
        return ids, rows, rows
    if len(unmatched := np.delete(ids, columns[columns >= 0])):
        raise table.make_error(f"the matrix has a row but no column for {format_list(unmatched)}")
    return ids, rows, columns

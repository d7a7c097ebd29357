"""Logs with a column per sensor, whose header holds the sensors' ids."""

import re

import numpy as np

from wsnsim.errors import format_list
from wsnsim.readers.ids import find_ids, is_id_name, normalize_label
from wsnsim.readers.reading_options import ReadingsFile
from wsnsim.readers.tables.arrays import HEAD
from wsnsim.readers.tables.structure import Row
from wsnsim.readers.tables.table import Table
from wsnsim.readers.tables.value_columns import is_text


def is_id_row(file: ReadingsFile, ids: np.ndarray, row: Row, rows_below: list[Row]) -> bool:
    """Return whether `row` of `file` is a header with some of the sorted `ids`, rather than one sensor's readings."""
    if file.layout == "long" or len(set(row)) < len(row) or not (is_id := _find_labels(row, ids) >= 0).any():
        return False
    id_count = int(is_id.sum())
    if not is_id[0] and not re.search(r"\d", row[0]):  # The name of the time column.
        return file.layout == "wide" or 2 * id_count >= min(len(row) - 2, len(ids))
    if file.layout == "wide":
        return 2 * id_count > min(len(row), len(ids))
    has_id_below = _find_labels([other[0] for other in rows_below], ids) >= 0
    if has_id_below.any() if file.unknown else has_id_below.all():
        return id_count == len(row) > 4 and 2 * id_count > len(ids)
    return bool(2 * id_count > max(len(ids), 2) and (is_id[0] or (file.unknown and row[0].isdecimal())))


def is_wide(file: ReadingsFile, table: Table, ids: np.ndarray, time_columns: list[int]) -> bool:
    """Return whether `table` has a column for each of the sorted `ids`, or raise InputError if that is ambiguous."""
    columns = [column for column in range(table.width) if column not in time_columns]
    if file.layout or not table.names or not columns or any(map(is_id_name, table.names)):
        return file.layout == "wide"
    is_id = _find_labels([table.names[column] for column in columns], ids) >= 0
    if not is_id.any() or is_id[0] or _find_labels(table.get_strings(columns[0], HEAD).to_pylist(), ids).min() < 0:
        return bool(2 * is_id.sum() >= min(len(columns), len(ids) + 1))
    if is_id.sum() == len(ids) == len(table):
        raise table.make_error("may have a row or a column for each sensor; set layout to long or wide")
    return bool(is_id.sum() == len(ids) > len(table))


def join_columns(
    file: ReadingsFile, table: Table, ids: np.ndarray, time_columns: list[int]
) -> tuple[list[int], np.ndarray]:
    """Return the columns of `table` that hold readings, and their indices into `ids`, which are -1 for skipped ones."""
    columns = table.resolve_columns(file.columns) or [i for i in range(table.width) if i not in time_columns]
    if not table.names:
        if len(columns) != len(ids):
            raise table.make_error(f"has {len(columns):,} columns for {len(ids):,} sensors, and no header of ids")
        return columns, np.arange(len(ids))
    names = np.array(table.names, object)
    sensors = _find_labels(table.names, ids)
    columns = [i for i in columns if sensors[i] >= 0 or (names[i] and not is_text(table, i))]
    names, sensors = names[columns], sensors[columns]
    if (sensors < 0).all() or ((sensors < 0).any() and not file.unknown):
        hint = "if one holds the time, set time; to skip them, set unknown: skip"
        raise table.make_error(
            f"columns whose names are not ids of the network: {format_list(names[sensors < 0])}; {hint}"
        )
    if (counts := np.bincount(sensors[sensors >= 0])).max() > 1:
        raise table.make_error(f"has several columns for the sensors {format_list(ids[np.flatnonzero(counts > 1)])}")
    return columns, sensors


def _find_labels(labels: list[str], ids: np.ndarray) -> np.ndarray:
    return find_ids(np.array(labels if ids.dtype == object else list(map(normalize_label, labels)), object), ids)

"""Detection and parsing of id columns, and the join of rows to sensors."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wsnsim.errors import format_list
from wsnsim.readers.cells import SPREADSHEET_ERROR
from wsnsim.readers.ids import ID_NAMES, find_ids, index_ids, is_id_name
from wsnsim.readers.tables.arrays import HEAD, match_all, match_cells
from wsnsim.readers.tables.table import Table

_INTEGER = "^(0|[1-9][0-9]{0,17})$"
_INTEGRAL_FLOAT = r"^-?((0|[1-9][0-9]{0,14})\.(00?|0{4,})|[0-9](\.[0-9]+)?[eE]\+0[0-9])$"


def find_id_column(table: Table) -> int | None:
    """Return the column of `table` with an id name, or None.

    Two different integer id columns are an error: a database's `id` may be a row counter.
    """
    if (column := table.find_column(ID_NAMES)) is None:
        return None
    for other in range(table.width):
        if other != column and is_id_name(table.get_name(other)):
            first, second = table.get_strings(column), table.get_strings(other)
            if _has_integers(first) and _has_integers(second) and not first.equals(second):
                names = f"{table.get_name(column)} or {table.get_name(other)}"
                raise table.make_error(f"the sensors' ids may be in {names}; set id to one of them")
    return column


def _has_integers(cells: pa.Array) -> bool:
    """Return whether more than half of the first `cells` are integers."""
    return match_cells(cells[HEAD], r"^[0-9]+(\.0)?$").mean() > 0.5


def read_ids(table: Table, *columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct ids in `columns` of `table`, and their index by [column, row]."""
    arrays = [table.get_strings(column) for column in columns]
    for column, cells in zip(columns, arrays, strict=True):
        table.reject_rows(pc.binary_length(cells).to_numpy() == 0, f"{table.get_name(column)} is empty")
    encoded = pa.concat_arrays(_convert_integral_floats(arrays)).dictionary_encode()
    distinct, codes = encoded.dictionary, encoded.indices.to_numpy().reshape(len(columns), -1)
    for code in np.flatnonzero(match_cells(distinct, f"^{SPREADSHEET_ERROR}$")):
        for column, is_error in zip(columns, codes == code, strict=True):
            table.reject_rows(is_error, f"{table.get_name(column)} is {distinct[code]}, a formula error")
    if match_all(distinct, _INTEGER):
        ids, indices = np.unique(distinct.cast(pa.int64()).to_numpy(), return_inverse=True)
    else:
        ids, indices = index_ids(distinct.to_pylist())
    return ids, indices[codes]


def _convert_integral_floats(arrays: list[pa.Array]) -> list[pa.Array]:
    """Return `arrays` with 1.0 as 1 if all ids are integers, which NumPy may save as floats."""
    is_float = [match_all(cells, _INTEGRAL_FLOAT) for cells in arrays]
    pairs = list(zip(arrays, is_float, strict=True))
    if not any(is_float) or not all(flag or match_all(cells, _INTEGER) for cells, flag in pairs):
        return arrays
    try:
        return [cells.cast(pa.float64()).cast(pa.int64()).cast(pa.string()) if flag else cells for cells, flag in pairs]
    except pa.ArrowInvalid:
        return arrays


def join_rows(table: Table, column: int, ids: np.ndarray, skip_unknown: bool) -> tuple[Table, np.ndarray]:
    """Return the rows of `table` whose `column` is in `ids`, and each row's index into `ids`.

    Any other row raises InputError, unless `skip_unknown` is set and some row matches.
    """
    if skip_unknown:
        table = table.select_rows(pc.binary_length(table.get_strings(column)).to_numpy() > 0)
    (file_ids, (indices,)), name = read_ids(table, column), table.get_name(column)
    if not len(table):
        raise table.make_error(f"{name} has no ids")
    if file_ids.dtype == object and name in file_ids:
        row = int(np.argmax((file_ids == name)[indices]))
        hint = f"if its columns agree, set skip: [{table.line_numbers[row]}]"
        raise table.make_error(f"is a second header, which differs from the first; {hint}", row)
    matches = find_ids(file_ids, ids)
    is_known = (sensors := matches[indices]) >= 0
    if is_known.any() and (skip_unknown or is_known.all()):
        return table.select_rows(is_known), sensors[is_known]
    hint = "to skip their rows, set unknown: skip"
    if not is_known.any():
        source = f"ids are read from {name} unless id names another column"
        hint = f"it has {format_list(ids, max_items=4)}, and {source}"
    elif len(unmatched := np.setdiff1d(np.arange(len(ids)), matches)):
        hint = f"no row for the sensors {format_list(ids[unmatched])}; {hint}"
    message = f"ids not in the network: {format_list(file_ids[matches < 0])}; {hint}"
    raise table.make_error(message, int(np.argmin(is_known)))


def check_unique_ids(table: Table, sensors: np.ndarray, ids: np.ndarray, hint: str = "") -> None:
    """Raise InputError with `hint` if `sensors`, each row's index into `ids`, has duplicates."""
    if (is_repeated := np.bincount(sensors) > 1).any():
        _, first_rows, groups = np.unique(sensors, return_index=True, return_inverse=True)
        row = int(np.argmax(first_rows[groups] != np.arange(len(sensors))))
        message = f"id {ids[sensors[row]]} is also on line {table.line_numbers[first_rows[groups[row]]]}"
        raise table.make_error(f"{message} (repeated ids: {format_list(ids[np.flatnonzero(is_repeated)])}){hint}", row)

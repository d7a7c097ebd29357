"""Measured links: tables of delivery ratio or gain, and TOSSIM topologies."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from wsnsim.readers.formats.edges import DELIVERY_NAMES, GAIN_NAMES, find_endpoints
from wsnsim.readers.ids import find_ids
from wsnsim.readers.table_options import TableFile
from wsnsim.readers.tables.arrays import find_first
from wsnsim.readers.tables.id_columns import read_ids
from wsnsim.readers.tables.numbers import read_column
from wsnsim.readers.tables.reader import read_table
from wsnsim.readers.tables.table import Table


@dataclass(frozen=True)
class LinkMeasurements:
    """Distinct directed links between indices into `ids`, each with a delivery ratio or a gain."""

    ids: np.ndarray
    source: np.ndarray
    target: np.ndarray
    delivery: np.ndarray | None = None
    gain_db: np.ndarray | None = None
    floor_dbm: np.ndarray | None = None
    """The noise floor at each link's receiver, or NaN."""
    times_s: np.ndarray | None = None
    """The start of each replay period, and the end of the last."""
    replayed_delivery: np.ndarray | None = None
    """The delivery ratio by [period, link]."""
    is_tossim: bool = False


def parse_connectivity(table: Table) -> LinkMeasurements:
    """Return the links in `table`: sender, receiver, and a delivery ratio or gain unless missing."""
    table, endpoints = find_endpoints(table, (*DELIVERY_NAMES, *GAIN_NAMES))
    column = table.find_column((*DELIVERY_NAMES, *GAIN_NAMES))
    others = [i for i in range(table.width) if i not in endpoints and (i or not table.names)]
    if column is None and len(others) != 1:
        message = "measured links need a column named delivery or gain_db"
        raise table.make_error(f"{message}; for a plain list of pairs, use kind: edges", row=0)
    is_gain = column is not None and column == table.find_column(GAIN_NAMES)
    column = others[0] if column is None else column
    ids, (source, target) = read_ids(table, *endpoints)
    values = read_column(table, column, allow_missing=True)
    rows = _deduplicate_links(table, source, target, values)
    links = ids, source[rows], target[rows]
    if is_gain or (not table.names and len(rows) and (values[rows] < 0).all()):
        return LinkMeasurements(*links, gain_db=values[rows], floor_dbm=np.full(len(rows), np.nan))
    if not (table.names is None or table.find_column(DELIVERY_NAMES) == column):
        message = f"{table.get_name(column)} may be a delivery, a loss or a gain"
        raise table.make_error(f"{message}; name it delivery or gain_db, in the header or names")
    return LinkMeasurements(*links, convert_to_delivery(table, column, values)[rows])


def read_delivery(table: Table, key: str) -> np.ndarray:
    """Return the delivery ratios in the column `key` of `table`. In a table without a header, `weight` is the third."""
    column = table.resolve_column(3 if key == "weight" and not table.names else key)
    return convert_to_delivery(table, column, read_column(table, column))


def convert_to_delivery(table: Table, column: int, values: np.ndarray) -> np.ndarray:
    """Return `values` as ratios, divided by 100 if `column` of `table` is marked with %."""
    name, first_row = table.get_name(column), int(np.isnan(values).argmin())
    scale = 100 if "%" in name + table.get_cell(first_row, column) else 1
    expected = f"a delivery from 0 to {scale}" + "; name percentages 'delivery (%)'" * (scale == 1)
    table.reject_rows((values < 0) | (values > scale), lambda row: f"{name} is {values[row]:g}, not {expected}")
    return values / scale


def read_tossim(file: TableFile) -> LinkMeasurements:
    """Return the links in `file`: rows of 'gain sender receiver dB', 'noise node floor spread'."""
    table = read_table(TableFile.from_options(file.path, file, header=file.header or False))
    keywords = pc.ascii_lower(table.get_strings(0))
    is_gain, is_noise = (np.asarray(pc.equal(keywords, word)) for word in ("gain", "noise"))
    if table.width != 4 or not (is_gain | is_noise).all() or not is_gain.any():
        message = "TOSSIM rows are 'gain sender receiver dB' or 'noise node floor spread'"
        raise table.make_error(message, int(np.argmin(is_gain | is_noise)))
    gain_table, noise_table = table.select_rows(is_gain), table.select_rows(is_noise)
    ids, (source, target) = read_ids(gain_table, 1, 2)
    floor_dbm = np.full(len(ids), np.nan)
    if len(noise_table):
        noise_ids, (indices,) = read_ids(noise_table, 1)
        sensors = find_ids(noise_ids, ids)[indices]
        floor_dbm[sensors[sensors >= 0]] = read_column(noise_table, 2)[sensors >= 0]
    gain_db = read_column(gain_table, 3)
    rows = _deduplicate_links(gain_table, source, target, gain_db)
    source, target = source[rows], target[rows]
    return LinkMeasurements(ids, source, target, gain_db=gain_db[rows], floor_dbm=floor_dbm[target], is_tossim=True)


def _deduplicate_links(table: Table, source: np.ndarray, target: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return one row index per link that has a value. Conflicting `values` raise InputError."""
    rows = np.flatnonzero(~np.isnan(values) & (source != target))
    keys = source[rows] * (target.max() + 1) + target[rows]
    _, first_indices, links = np.unique(keys, return_index=True, return_inverse=True)
    first_rows = rows[first_indices[links]]
    if (index := find_first(values[rows] != values[first_rows])) is not None:
        message = f"this link has another value on line {table.line_numbers[first_rows[index]]}"
        raise table.make_error(f"{message}; select rows with where", rows[index])
    return rows[first_indices]

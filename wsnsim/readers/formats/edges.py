"""Edge lists: tables with a row per link."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from wsnsim.readers.cells import is_numeric, normalize_name
from wsnsim.readers.formats.adjacency import is_matrix_header
from wsnsim.readers.table_options import TableFile
from wsnsim.readers.tables.arrays import match_any
from wsnsim.readers.tables.id_columns import read_ids
from wsnsim.readers.tables.reader import read_table
from wsnsim.readers.tables.table import Table
from wsnsim.readers.tables.timestamps import find_time_columns

_ENDPOINT_NAME_PAIRS = (
    *(("source", "target"), ("source", "destination"), ("source", "dest"), ("src", "dst")),
    *(("src", "dest"), ("from", "to"), ("sender", "receiver"), ("transmitter", "receiver")),
    *(("tx", "rx"), ("u", "v"), ("node1", "node2"), ("node_a", "node_b"), ("id1", "id2")),
    *(("source_id", "target_id"), ("from_id", "to_id"), ("from_node", "to_node")),
)
_ENDPOINT_NAMES = frozenset(normalize_name(name) for pair in _ENDPOINT_NAME_PAIRS for name in pair)
_WEIGHTS = ("weight", "cost", "distance", "length", "rssi", "lqi", "etx", "value", "count", "type")
DELIVERY_NAMES = ("delivery", "pdr", "prr", "probability", "prob", "p", "success", "quality")
GAIN_NAMES = ("gain_db", "gain")
_ARROWS = ("->", "--", "<->", "-", "→")


def read_link_table(file: TableFile) -> Table:
    """Return the table in `file`, which is an edge list or an adjacency matrix."""
    return read_table(file, (*_ENDPOINT_NAMES, *DELIVERY_NAMES, *GAIN_NAMES), is_id_row=is_matrix_header)


def parse_edges(table: Table, value_names: Sequence[str] = ()) -> tuple[Table, np.ndarray, np.ndarray]:
    """Return the links' rows of `table`, the sorted ids, and each row's pair of indices into them."""
    table, endpoints = find_endpoints(table, value_names)
    ids, indices = read_ids(table, *endpoints)
    is_fragment = np.array([isinstance(name, str) and name.count("(") != name.count(")") for name in ids.tolist()])
    message = "an id has unbalanced parentheses; quote the ids that contain the separator"
    table.reject_rows(is_fragment[indices].any(axis=0), message)
    return table, ids, indices.T


def find_endpoints(table: Table, value_names: Sequence[str] = ()) -> tuple[Table, list[int]]:
    """Return the links' rows of `table`, and its two endpoint columns. `value_names` are other columns."""
    file = table.file
    endpoints = _find_endpoint_columns(table, value_names)
    if file.header is not None or file.names:
        return table, endpoints
    if table.names and (headerless := _reread_if_header_is_link(table, endpoints)):
        return headerless, _find_endpoint_columns(headerless, value_names)
    if not table.names and _is_first_link_isolated(table, endpoints):
        message = "may name the columns, or link two sensors that are in no other row"
        raise table.make_error(f"{message}; set header to true or false", row=0)
    return table, endpoints


def find_named_endpoints(table: Table) -> list[int] | None:
    """Return the two columns of `table` with names such as source and target, or None."""
    for names in _ENDPOINT_NAME_PAIRS:
        source, target = (table.find_column([name]) for name in names)
        if source is not None and target is not None:
            return [source, target]
    return None


def _find_endpoint_columns(table: Table, value_names: Sequence[str]) -> list[int]:
    if endpoints := find_named_endpoints(table):
        return endpoints
    first = 1 if table.names and not table.names[0] and table.width > 2 else 0
    has_networkx_attributes = table.width > 3 and table.get_cell(0, 2).startswith("{")
    if table.width == 3 and table.get_strings(1).unique().to_pylist() in [[a] for a in _ARROWS]:
        return [0, 2]
    if not (2 <= table.width - first <= 3 or has_networkx_attributes):
        message = f"a link takes 2 ids, but the rows have {table.width}"
    elif table.width - first == 3 and not _is_last_column_weight(table, (*_WEIGHTS, *value_names)):
        message = "any two of the three columns may be a link's endpoints"
    else:
        return [first, first + 1]
    raise table.make_error(
        f"{message}; name two columns source and target, in the header or names, or set layout: matrix", row=0
    )


def _is_last_column_weight(table: Table, names: Sequence[str]) -> bool:
    """Return whether the last of three columns is a weight, as is conventional without a header."""
    cells = table.get_strings(last := table.width - 1)
    if table.names:
        return match_any(cells, r"^-[0-9]|^[0-9]*[.,][0-9]+$") or table.find_column(names) == last
    return 0 not in find_time_columns(table)


def _reread_if_header_is_link(table: Table, endpoints: list[int]) -> Table | None:
    """Return `table` read without a header if the name of one of `endpoints` recurs as an id."""
    names = [table.get_name(column) for column in endpoints]
    is_header = all(len(name) > 1 and normalize_name(name) in _ENDPOINT_NAMES for name in names)
    if is_header or not all(map(is_numeric, (table.names or [])[2:])):
        return None
    headerless = read_table(TableFile.from_options(table.file.path, table.file, header=False))
    arrays = [headerless.get_strings(column) for column in range(min(headerless.width, 2))]
    counts = [sum(pc.sum(pc.equal(cells, name)).as_py() for cells in arrays) for name in names]
    return headerless if max(counts) > 1 else None


def _is_first_link_isolated(table: Table, endpoints: list[int]) -> bool:
    """Return whether the first row has no number, and no other row has its ids in `endpoints`."""
    first_row = [table.get_cell(0, column) for column in range(table.width)]
    if len(table) < 2 or any(map(is_numeric, first_row)):
        return False
    indices = read_ids(table, *endpoints)[1]
    return not np.isin(indices[:, 1:], indices[:, 0]).any()

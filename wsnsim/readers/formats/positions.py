"""Tables of 2-D, 3-D or geographic positions, with or without ids."""

import re
from collections.abc import Sequence

import numpy as np

from wsnsim.errors import format_list
from wsnsim.readers.cells import NUMBER, normalize_name, strip_unit
from wsnsim.readers.formats.cooja import read_cooja
from wsnsim.readers.ids import ID_NAMES
from wsnsim.readers.position_options import NodePositions, PositionsFile
from wsnsim.readers.tables.arrays import find_first, match_all, match_cells
from wsnsim.readers.tables.id_columns import check_unique_ids, find_id_column, read_ids
from wsnsim.readers.tables.numbers import read_numbers
from wsnsim.readers.tables.reader import read_table
from wsnsim.readers.tables.table import Table
from wsnsim.readers.text import detect_format

_HEADER_HINT = "add a header such as 'id x y' or 'x y z', or set names"
_X = ("x", "easting", "xpos", "posx", "xcoord")
_Y = ("y", "northing", "ypos", "posy", "ycoord")
_Z = ("z", "zpos", "posz", "zcoord")
_LATITUDE = ("latitude", "lat", "latitud", "latitudine", "breite", "breitengrad")
_LONGITUDE = ("longitude", "lon", "lng", "long", "longitud", "longitudine", "länge", "längengrad")


def read_positions(file: PositionsFile) -> NodePositions:
    """Return the positions in `file`. Without an id column, sensors are numbered from 0."""
    if (file_format := detect_format(file.path)) == "Cooja":
        return read_cooja(file.path, file.encoding).positions
    keys = [file.id, file.latitude, file.longitude, *(file.columns or ())]
    table = read_table(file, (*ID_NAMES, *_X, *_Y, *_Z, *_LATITUDE, *_LONGITUDE), keys)
    if file_format == "GeoJSON" and not file.columns:
        message = "the feature is no Point; to read only the points, set where: {geometry: Point}"
        table.reject_rows(~match_cells(table.get_strings(2), "^Point$"), message)
        file = file.model_copy(update={"columns": [1, 2]})
    id_column = find_id_column(table) if file.id is None else table.resolve_column(file.id)
    axes, is_geographic = _find_axes(file, table, id_column)
    is_first_geographic = normalize_name(strip_unit(table.get_name(0))) in (*_LATITUDE, *_LONGITUDE)
    if id_column is None and 0 not in axes and not is_first_geographic:
        id_column = 0
    points = read_numbers(table, axes, allow_grouping=not is_geographic)
    if is_geographic:
        _check_degrees(table, axes, points)
    elif not table.names and not file.columns and _resemble_degrees(points):
        names = "id, " * (id_column is not None)
        choices = f"set names to [{names}lat, lon] or [{names}lon, lat], or else to [{names}x, y]"
        raise table.make_error(f"the coordinates may be degrees or lengths; {choices}")
    if id_column is None:
        return NodePositions(np.arange(len(points)), np.ascontiguousarray(points), is_geographic)
    ids, (sensors,) = read_ids(table, id_column)
    named_hint = f"; ids are read from {table.get_name(id_column)}, unless id names another column"
    hint = named_hint if table.names else f"; if these are not ids, {_HEADER_HINT}"
    check_unique_ids(table, sensors, ids, hint)
    return NodePositions(ids, points[np.argsort(sensors)], is_geographic)


def _find_axes(file: PositionsFile, table: Table, id_column: int | None) -> tuple[list[int], bool]:
    """Return the coordinate columns of `table`, and whether they are latitude and longitude."""
    if file.latitude is not None and file.longitude is not None:
        return table.resolve_columns([file.latitude, file.longitude]), True
    if columns := table.resolve_columns(file.columns):
        matches = [_find_axis(table, names, columns[:2]) for names in (_LATITUDE, _LONGITUDE)]
        geographic_axes = [column for column in matches if column is not None]
        return (geographic_axes, True) if len(geographic_axes) == 2 else (columns, False)
    if not table.names:
        return _infer_axes_from_width(table, id_column), False
    for pair in (_X, _Y), (_LATITUDE, _LONGITUDE):
        first, second = (_find_axis(table, names, range(table.width)) for names in pair)
        if first is not None and second is not None:
            third = _find_z_axis(table, first) if _X in pair else None
            return [first, second, *([] if third is None else [third])], _LATITUDE in pair
    raise table.make_error(
        "positions need columns named x and y (and z in 3-D) or latitude and longitude, "
        f"but the header has {format_list(table.names)}; "
        "write positions: {path: ..., columns: [..., ...]}"
    )


def _find_axis(table: Table, names: tuple[str, ...], columns: Sequence[int]) -> int | None:
    """Return the one of `columns` with one of `names`: exactly, or as a word as in 'pos_x'."""
    if (exact_match := table.find_column(names)) in columns:
        return exact_match
    matches = [column for column in columns if set(names) & set(_split_name(table, column))]
    if len(matches) > 1:
        choices = format_list([table.get_name(column) for column in matches])
        raise table.make_error(f"{names[0]} could be any of {choices}; set columns")
    return matches[0] if matches else None


def _find_z_axis(table: Table, x_column: int) -> int | None:
    """Return the column z, or the one named like `x_column`: 'pos_z' for 'pos_x', not 'accel_z'."""
    words = ["z" if word == "x" else word for word in _split_name(table, x_column)]
    if (column := table.find_column(_Z)) is not None or "z" not in words:
        return column
    return next((i for i in range(table.width) if _split_name(table, i) == words), None)


def _split_name(table: Table, column: int) -> list[str]:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", strip_unit(table.get_name(column)))
    return re.findall(r"[^\W_]+", name.casefold())


def _infer_axes_from_width(table: Table, id_column: int | None) -> list[int]:
    columns = [column for column in range(table.width) if column != id_column]
    if not 2 <= len(columns) <= (4 if id_column is None else 3):
        raise table.make_error(f"positions take 2 to 4 columns, not {table.width}; {_HEADER_HINT}", row=0)
    if id_column is not None or len(columns) == 2:
        return columns
    cells = table.get_strings(0)
    if len(columns) == 3 and all(match_all(table.get_strings(i), "^-?(0|[1-9][0-9]*)$") for i in columns):
        first_values = read_numbers(table, [0])
        if len(table) < 0.8 * (np.ptp(first_values) + 1):  # Too many gaps for a run of ids.
            raise table.make_error(
                "the columns may be id, x, y or x, y, z; set names to [id, x, y] or [x, y, z]", row=0
            )
    if not (match_cells(cells, f"^({NUMBER.pattern})$") & match_cells(cells, "[.,eE]")).any():
        return columns[1:]
    if len(columns) == 3 and (read_numbers(table, [0]) % 1).any():
        return columns
    raise table.make_error(f"the first column may hold ids or coordinates; {_HEADER_HINT}", row=0)


def _resemble_degrees(points: np.ndarray) -> bool:
    """Return whether `points` are in the range of degrees, have 3 or more decimals, and lie far from the origin."""
    low, high = np.sort(abs(points).max(axis=0))[[0, -1]]
    if points.shape[1] != 2 or low > 90 or not 2 < high <= 180:
        return False
    is_distant = 0 < np.ptp(points, axis=0).max() * (1.2 + 10 / len(points)) < high
    return bool(is_distant and (abs(points - points.round(2)) > 1e-9).any())


def _check_degrees(table: Table, axes: list[int], points: np.ndarray) -> None:
    for column, degrees, limit in zip(axes, points.T, (90, 360), strict=True):
        if (row := find_first(abs(degrees) > limit)) is not None:
            raise table.make_error(f"{table.get_name(column)} is {degrees[row]:g}, not within ±{limit} degrees", row)

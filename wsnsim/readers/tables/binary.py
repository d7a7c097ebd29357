"""Tables with typed columns: Parquet, NPY, MATLAB and GeoJSON. Error messages number their rows from 1."""

import io
import json
import re
import warnings
from math import prod
from typing import Any

import numpy as np
import pyarrow as pa

from wsnsim.errors import InputError, format_list, format_suggestion
from wsnsim.readers.table_options import TableFile
from wsnsim.readers.tables.table import Table, check_shape
from wsnsim.readers.text import check_file_size, convert_errors, read_bytes, read_document

_MATLAB_CONTAINERS = ("struct", "cell", "char", "object", "function", "opaque")
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


def read_parquet(file: TableFile) -> Table:
    """Return the table in the Parquet `file`."""
    import pyarrow.parquet

    with convert_errors(file.path, "not a valid Parquet file"):
        parquet = pyarrow.parquet.ParquetFile(pa.BufferReader(read_bytes(file.path)))
        check_shape(file.path, parquet.metadata.num_rows, parquet.metadata.num_columns)
        row_groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        check_file_size(file.path, sum(group.total_byte_size for group in row_groups))
        data = parquet.read(use_threads=False)
        data.validate(full=True)
        names = ["" if _PANDAS_INDEX.fullmatch(name) else name.strip() for name in data.column_names]
        return Table.from_columns(file, names, [_normalize_type(cells.combine_chunks()) for cells in data.columns])


def read_npy(file: TableFile) -> Table:
    """Return the table in the NPY `file`: a vector, a matrix or a record array."""
    with convert_errors(file.path, "not an NPY array of numbers or text"):
        return _convert_array(file, np.load(io.BytesIO(read_bytes(file.path)), allow_pickle=False))


def read_matlab(file: TableFile) -> Table:
    """Return the table in a variable of the MATLAB `file`."""
    array = load_matlab_variable(file, prefer_square=False)
    check_shape(file.path, *array.shape[:2])
    return _convert_array(file, array if isinstance(array, np.ndarray) else array.toarray())


def load_matlab_variable(file: TableFile, prefer_square: bool) -> Any:
    """Return the dense or sparse `file.variable`. The default is the only matrix that is square as `prefer_square`."""
    from scipy.io import loadmat, whosmat

    content = io.BytesIO(read_bytes(file.path))
    with convert_errors(file.path, "not a valid MATLAB file"), warnings.catch_warnings(action="ignore"):
        variables = {name: (shape, kind) for name, shape, kind in whosmat(content) if kind not in _MATLAB_CONTAINERS}
        shapes = {name: shape for name, (shape, _) in variables.items() if prod(shape) > 1}
        names = [name for name, shape in shapes.items() if (shape[0] == shape[1]) == prefer_square] or list(shapes)
        if file.variable is None and len(names) != 1:
            hint = f"set variable to one of {format_list(names)}" if names else "structs and cell arrays are not read"
            raise InputError(f"{file.path}: has {len(names)} numeric matrices; {hint}")
        if (name := file.variable or names[0]) not in variables:
            raise InputError(f"{file.path}: no numeric variable '{name}'; {format_suggestion(name, variables)}")
        (row_count, *other_sizes), kind = variables[name]
        check_shape(file.path, row_count, 1 if kind == "sparse" else prod(other_sizes))
        array = loadmat(content, variable_names=[name], spmatrix=False)[name]
        return array if isinstance(array, np.ndarray) else array.tocoo()


def read_geojson(file: TableFile) -> Table:
    """Return a row for each feature in the GeoJSON `file`: the coordinates, the geometry's type, and the properties."""
    with convert_errors(file.path, "not valid GeoJSON"):
        document = json.loads(read_document(file.path, file.encoding), parse_float=str)
        is_projected = not re.search(r"^None$|CRS84|\b4[0-9]{3}\b", str(document.get("crs")))
        (x, y), rows = ("x", "y") if is_projected else ("longitude", "latitude"), []
        for feature in document.get("features", [document]):
            geometry = feature["geometry"] or {"type": None}
            point = geometry["coordinates"] if geometry["type"] == "Point" else (None, None)
            cells = {x: point[0], y: point[1], "geometry": geometry["type"]}
            feature_id = {"id": feature["id"]} if "id" in feature else {}
            rows.append(cells | feature_id | (feature.get("properties") or {}) | cells)
    names = list(dict.fromkeys(name for row in rows for name in row))
    check_shape(file.path, len(rows), len(names))
    texts = (
        ["" if row.get(name) is None else str(row[name]).encode(errors="replace") for row in rows] for name in names
    )
    columns = [pa.array(cells, pa.string()) for cells in texts]
    return Table.from_columns(file.model_copy(update={"decimal": "."}), names, columns)


def _convert_array(file: TableFile, array: np.ndarray) -> Table:
    names = list(array.dtype.names or ())
    if not 1 <= array.ndim <= (1 if names else 2):
        raise InputError(f"{file.path}: has the shape {array.shape}, not rows by columns")
    check_shape(file.path, len(array), len(names) or (array.shape[1] if array.ndim > 1 else 1))
    columns = [array[name] for name in names] if names else np.atleast_2d(array.T)
    with convert_errors(file.path, f"has type {array.dtype}, not real numbers or text"):
        arrays = (cells.astype("u1" if cells.dtype == bool else cells.dtype.newbyteorder("=")) for cells in columns)
        return Table.from_columns(file, names or None, [_normalize_type(pa.array(cells)) for cells in arrays])


def _normalize_type(cells: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_large_string(cells.type):
        return cells.cast(pa.string())
    return cells.cast(pa.float64()) if pa.types.is_floating(cells.type) else cells

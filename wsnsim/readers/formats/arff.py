"""Weka's ARFF files, dense or sparse, as a matrix of objects by features."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from wsnsim.errors import InputError, format_suggestion
from wsnsim.readers.cells import is_number
from wsnsim.readers.formats.objects import LABEL_NAMES
from wsnsim.readers.ids import ID_NAMES
from wsnsim.readers.text import convert_errors

_SPARSE_ROW = re.compile(r"^\s*\{", re.MULTILINE)
_QUOTED = r"""'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*\""""
_ATTRIBUTE = re.compile(rf"(?im)^ *(@attribute +(?:{_QUOTED}|\S+) +)(?:(integer\b.*)|date\b.*)$")


def read_arff(
    path: Path, text: str, column_keys: Sequence[int | str] | None, truth_key: int | str | None
) -> tuple[Any, tuple[str, ...], np.ndarray | None]:
    """Return the values, feature names and true labels in `text`, the content of `path`.

    The values are a CSR array if the file is sparse, and nominal attributes are one-hot encoded. `column_keys` selects
    the features. `truth_key` defaults to a name such as class.
    """
    is_sparse = bool(_SPARSE_ROW.search(text))
    attributes, matrix, strings = _decode_arff(path, text, is_sparse)
    names = [name for name, _ in attributes]
    requested = [_resolve_attribute(path, names, key) for key in column_keys or ()]
    candidates = (column for column, name in enumerate(names) if name.lower() in LABEL_NAMES)
    target = next((column for column in candidates if column not in requested), None)
    target = target if truth_key is None else _resolve_attribute(path, names, truth_key)
    columns = requested or [
        column
        for column, (name, data_type) in enumerate(attributes)
        if column != target and data_type != "STRING" and name.lower() not in ID_NAMES
    ]
    if not columns:
        raise InputError(f"{path}: has no attribute to cluster by")
    _check_finite(path, text, names, matrix, columns if target is None else [*columns, target])
    encoded = [_encode_attribute(path, attributes[i], matrix[:, [i]]) for i in columns]
    values = sparse.hstack([block for block, _ in encoded], format="csr")
    labels = None
    if target is not None:
        labels, data_type = matrix[:, [target]].toarray()[:, 0], attributes[target][1]
        if isinstance(categories := strings if data_type == "STRING" else data_type, list):
            labels = np.array(categories, object)[labels.astype(int)]
    feature_names = tuple(name for _, block_names in encoded for name in block_names)
    return values if is_sparse else values.toarray(), feature_names, labels


def _decode_arff(path: Path, text: str, is_sparse: bool) -> tuple[list[Any], Any, list[str]]:
    """Return the attributes, the cells as numbers (NaN if missing) and the string table.

    A nominal or string cell is an index into its attribute's values or into the string table.
    """
    import arff

    with convert_errors(path, "not valid ARFF"):
        content = arff.loads(_normalize_syntax(text, is_sparse), True, arff.LOD if is_sparse else arff.DENSE)
    if not content["data"]:
        raise InputError(f"{path}: has no rows of data")
    strings = {"": 0}
    entries = [
        (strings.setdefault(cell, len(strings)) if isinstance(cell, str) else cell, row, column)
        for row, cells in enumerate(content["data"])
        for column, cell in (cells.items() if is_sparse else enumerate(cells))
    ]
    values, *coordinates = np.array(entries, float).reshape(-1, 3).T
    shape = len(content["data"]), len(content["attributes"])
    matrix = sparse.csc_array((values, np.array(coordinates, np.int32)), shape)
    return content["attributes"], matrix, list(strings)


def _normalize_syntax(text: str, is_sparse: bool) -> str:
    """Return `text` without what Weka reads, but liac-arff rejects or truncates: tabs, comments, dates and integers."""
    text = re.sub(rf"(?m)({_QUOTED}|^ *%.*)|%.*", lambda match: match[1] or "", text.replace("\t", " "))
    header, *data = re.split(r"(?im)(^ *@data\b)", text, maxsplit=1)
    if data and not is_sparse:
        data[1] = re.sub(
            rf"({_QUOTED})(?! +[^\s,])|({_QUOTED}|[^\s,]) +(?=[^\s,])", lambda m: m[1] or f"{m[2]},", data[1]
        )
    return "".join([_ATTRIBUTE.sub(lambda match: match[1] + ("numeric" if match[2] else "string"), header), *data])


def _resolve_attribute(path: Path, names: list[str], key: int | str) -> int:
    if str(key) in names:
        return names.index(str(key))
    if isinstance(key, int) and 1 <= key <= len(names):
        return key - 1
    raise InputError(f"{path}: has no attribute '{key}'; {format_suggestion(key, names)}")


def _check_finite(path: Path, text: str, names: list[str], matrix: Any, columns: list[int]) -> None:
    used = matrix[:, columns].tocsr().tocoo()
    for entry in np.flatnonzero(~np.isfinite(used.data))[:1]:
        lines = enumerate(text.split("\n"), 1)
        data_lines = [number for number, line in lines if line.strip()[:1] not in ("", "%", "@")]
        line, name = data_lines[used.row[entry] - used.shape[0]], names[columns[used.col[entry]]]
        raise InputError(f"{path}:{line}: {name} has no finite value; fill it in, or set columns")


def _encode_attribute(path: Path, attribute: tuple[str, Any], values: Any) -> tuple[Any, list[str]]:
    """Return the feature columns for the `values` of `attribute`, and their names."""
    name, data_type = attribute
    if data_type == "STRING":
        raise InputError(f"{path}: {name} holds free text, which cannot be a feature")
    if not isinstance(data_type, list):
        return values, [name]
    codes = values.toarray()[:, 0].astype(int)
    if all(is_number(category or "") for category in data_type):
        return sparse.csc_array(np.array(data_type, float)[codes, None]), [name]
    one_hot = sparse.eye_array(len(data_type), format="csr")[codes]
    return one_hot, [f"{name}={category}" for category in data_type]

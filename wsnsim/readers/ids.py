"""Parsing, sorting and lookup of sensor ids, which are all integers or all strings."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from wsnsim.readers.cells import normalize_name, strip_unit

_NAME_PREFIXES = ("sensor", "node", "mote", "device", "station")
_NAME_SUFFIXES = ("no", "no.", "nr", "number", "#", "code", "name")
ID_NAMES = (
    "id",
    *(f"{prefix}_id" for prefix in _NAME_PREFIXES),
    *_NAME_PREFIXES,
    *(f"{prefix}_{suffix}" for suffix in _NAME_SUFFIXES for prefix in _NAME_PREFIXES),
    *("mac", "mac_address", "eui", "eui64", "dev_eui", "uid", "stn", "name"),
)
"""Names of an id column, in order of preference."""
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_NORMALIZED_ID_NAMES = frozenset(map(normalize_name, ID_NAMES))


def is_id_name(name: str) -> bool:
    """Return whether a column called `name` holds ids."""
    return normalize_name(strip_unit(name)) in _NORMALIZED_ID_NAMES


def is_plain_integer(text: str) -> bool:
    """Return whether `text` is unchanged by a round trip through int64."""
    return _PLAIN_INTEGER.fullmatch(text) is not None and -(2**63) <= int(text) < 2**63


def normalize_label(label: str) -> str:
    """Return the row or column `label` as an integer if it is one that was saved as a float, and else unchanged."""
    is_integer = re.fullmatch(r"\d{1,15}\.0+|\d\.\d+[eE]\+0\d", label) and float(label).is_integer()
    return str(int(float(label))) if is_integer else label


def normalize_unicode(text: str) -> str:
    """Return `text` in NFC form, so that composed and decomposed accents compare equal."""
    return unicodedata.normalize("NFC", text)


def index_ids(raw_ids: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct ids, and the index into them of each element of `raw_ids`.

    The ids are int64 if all are plain integers, and strings otherwise.
    """
    distinct = list(dict.fromkeys(raw_ids))
    parse, dtype = (int, "i8") if all(map(is_plain_integer, distinct)) else (normalize_unicode, "O")
    ids, indices = np.unique(np.array(list(map(parse, distinct)), dtype), return_inverse=True)
    if len(distinct) == len(raw_ids):
        return ids, indices
    index_by_id = dict(zip(distinct, indices.tolist(), strict=True))
    return ids, np.array([index_by_id[raw_id] for raw_id in raw_ids], dtype=np.int64)


def find_ids(queries: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Return the index of each of `queries` in the sorted `ids`, or -1 where it is absent."""
    if ids.dtype != object and queries.dtype == object:
        is_integer = np.array([is_plain_integer(str(query)) for query in queries], bool)
        return np.where(is_integer, find_ids(np.where(is_integer, queries, 0).astype(np.int64), ids), -1)
    if queries.dtype == ids.dtype != object:
        indices = np.searchsorted(ids, queries).clip(max=len(ids) - 1)
        return np.where(ids[indices] == queries, indices, -1)
    index_by_id = {str(sensor_id): index for index, sensor_id in enumerate(ids.tolist())}
    return np.array([index_by_id.get(str(query), -1) for query in queries.tolist()], np.int64)

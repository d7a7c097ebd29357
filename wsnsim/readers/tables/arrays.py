"""Operations on Arrow string arrays and NumPy masks."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

HEAD = slice(1000)
"""The rows that are tested first, because they usually decide a test of a column."""
OTHER_MARK = {".": ",", ",": "."}
GROUPING_SPACE = r"[\p{Zs}'\x{2019}]"
"""A space or an apostrophe as the thousands separator."""


def find_first(mask: np.ndarray) -> int | None:
    """Return the index of the first true element of `mask`, or None."""
    return int(mask.argmax()) if mask.any() else None


def get_offsets(cells: pa.Array) -> np.ndarray:
    """Return the offset of each of `cells` in their data buffer, and the end of the last."""
    return np.frombuffer(cells.buffers()[1], np.int32)[cells.offset :][: len(cells) + 1]


def get_bytes(cells: pa.Array) -> np.ndarray:
    """Return the concatenated bytes of `cells` as an int8 view, so non-ASCII bytes are negative."""
    offsets = get_offsets(cells) if len(cells) else [0]
    return np.frombuffer(cells.buffers()[2] or b"", np.int8)[offsets[0] : offsets[-1]]


def trim_whitespace(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return `cells` as one array, without leading and trailing whitespace."""
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    has_no_spaces = get_bytes(cells).min(initial=ord("0")) > ord(" ")
    return cells if has_no_spaces else pc.utf8_trim_whitespace(cells)


def match_cells(cells: pa.Array, pattern: str) -> np.ndarray:
    """Return the mask of the `cells` that match the RE2 `pattern`."""
    return pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False, writable=True)


def match_any(cells: pa.Array, pattern: str) -> bool:
    """Return whether any of `cells` matches the RE2 `pattern`."""
    parts = cells[HEAD], cells[HEAD.stop :]
    return any(pc.any(pc.match_substring_regex(part, pattern)).as_py() for part in parts)


def match_all(cells: pa.Array, pattern: str) -> bool:
    """Return whether `cells` is non-empty and every cell matches the RE2 `pattern`."""
    parts = cells[:1], cells
    return all(pc.all(pc.match_substring_regex(part, pattern)).as_py() for part in parts)


def has_decimal_mark(cells: pa.Array, mark: str) -> bool:
    """Return whether a number in `cells` has `mark` where it cannot be a thousands separator."""
    grouped = f"[0-9]+(([{OTHER_MARK[mark]}]|{GROUPING_SPACE})[0-9]{{3}})+"
    by_integer_part = f"(0[0-9]*|[0-9]{{4,}}|{grouped})?[{mark}][0-9]+"
    by_fraction = f"[0-9]+[{mark}]([0-9]{{0,2}}|[0-9]{{4,}}|[0-9]+[eE][-+]?[0-9]+)"
    return match_any(cells, f"^[-+−]?({by_integer_part}|{by_fraction})$")

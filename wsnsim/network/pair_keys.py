"""Unordered pairs of sensor indices as integer keys, for the vectorized rejection of loops and duplicate links."""

import numpy as np


def encode_pairs(pairs: np.ndarray) -> np.ndarray:
    """Return a key for each row of the int64 `pairs` that does not depend on the order of its two indices."""
    first, second = pairs.T
    return np.minimum(first, second) << 32 | np.maximum(first, second)


def find_simple_pairs(pairs: np.ndarray) -> np.ndarray:
    """Return a mask of the `pairs` that are neither loops nor duplicates of an earlier row."""
    keys = encode_pairs(pairs)
    ordered = np.sort(keys)
    repeated = np.flatnonzero(np.isin(keys, ordered[1:][ordered[1:] == ordered[:-1]]))
    is_simple = pairs[:, 0] != pairs[:, 1]
    is_simple[np.delete(repeated, np.unique(keys[repeated], return_index=True)[1])] = False
    return is_simple


def find_new_pairs(proposals: np.ndarray, existing: np.ndarray) -> np.ndarray:
    """Return a mask of the `proposals` that can all be added to the non-empty `existing` pairs of a simple graph."""
    keys, existing_keys = encode_pairs(proposals), np.sort(encode_pairs(existing))
    nearest = existing_keys[np.searchsorted(existing_keys, keys).clip(max=len(existing_keys) - 1)]
    return find_simple_pairs(proposals) & (nearest != keys)

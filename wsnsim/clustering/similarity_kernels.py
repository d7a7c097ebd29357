"""Compiled kernels for the entries of similarity matrices.

The wire format of a matrix is its lower triangle with the diagonal, row by row. Algorithm 1 sends one element per pair.
Algorithm 2 (`is_normalized`) sends the co-membership Z, then the indicator I.
"""

import numpy as np

from wsnsim.jit import compile_kernel


@compile_kernel
def _compute_entry(co_membership: float, evidence: float, is_normalized: bool, min_evidence: float) -> float:
    """Return eq. (7) or (15), clipped to [0, 1], which negative weights or noise can exceed."""
    if is_normalized:
        # The subtraction is a zero of the operands' precision.
        co_membership = co_membership / evidence if evidence >= min_evidence else co_membership - co_membership
    return min(max(co_membership, 0), 1)


@compile_kernel
def fill_block_from_labels(
    row_labels: np.ndarray,
    row_strength: np.ndarray,
    column_labels: np.ndarray,
    column_strength: np.ndarray,
    is_normalized: bool,
    min_evidence: float,
    out: np.ndarray,
) -> None:
    """Write a matrix block to `out`, from arrays by [source, row] and by [source, column]."""
    column_count = out.shape[1]
    co_membership, evidence = np.empty(column_count, out.dtype), np.empty(column_count, out.dtype)
    for row in range(len(out)):
        co_membership[:] = 0
        evidence[:] = 0
        for source in range(len(column_labels)):
            label, factor = row_labels[source, row], row_strength[source, row]
            if factor:
                labels, strength = column_labels[source], column_strength[source]
                for column in range(column_count):
                    indicator = factor * strength[column]
                    evidence[column] += indicator
                    co_membership[column] += indicator * np.float32(labels[column] == label)
        out_row = out[row]
        for column in range(column_count):
            out_row[column] = _compute_entry(co_membership[column], evidence[column], is_normalized, min_evidence)


@compile_kernel
def fill_block_from_vector(
    vector: np.ndarray, rows: np.ndarray, columns: np.ndarray, is_normalized: bool, min_evidence: float, out: np.ndarray
) -> None:
    """Write the block of `rows` and `columns` to `out`, from the wire-format `vector`."""
    for row_index, row in enumerate(rows):
        for column_index, column in enumerate(columns):
            high = max(row, column)
            offset = (high * (high + 1) // 2 + min(row, column)) * (1 + is_normalized)
            out[row_index, column_index] = _compute_entry(
                vector[offset], vector[offset + is_normalized], is_normalized, min_evidence
            )


@compile_kernel
def fill_vector(
    labels: np.ndarray,
    strength: np.ndarray,
    coefficients: np.ndarray,
    elements_per_frame: int,
    is_normalized: bool,
    out: np.ndarray,
) -> None:
    """Write the weighted sum of the sources' wire-format vectors to `out`.

    `labels` and `strength` are by [object, source], and `coefficients` by [frame, source].
    """
    index = 0
    for row in range(len(labels)):
        for column in range(row + 1):
            for is_indicator in range(1 + is_normalized):
                frame, total = index // elements_per_frame, 0.0
                for source in range(labels.shape[1]):
                    is_included = is_indicator | (labels[row, source] == labels[column, source])
                    indicator = strength[row, source] * strength[column, source]
                    total += coefficients[frame, source] * indicator * is_included
                out[index] = total
                index += 1

"""Fixed-radius neighbor search on a grid, for the link updates of moving sensors. This module loads Numba.

The grid covers the two longest axes. Its rows are at least one radius high, and its cells are narrower, so the
candidates for a sensor's links are three short runs of the sensors in grid order.
"""

from typing import Any

import numpy as np

from wsnsim.jit import compile_kernel
from wsnsim.network.graph import SpatialOrder

u32, u64 = np.uint32, np.uint64

_CELLS_PER_RADIUS, _MAX_CELLS_PER_POINT = 4, 16
_CELL_MARGIN = 1 + 1e-6
"""Exceeds the relative rounding error of a cell's index."""


def find_grid_links(
    points: np.ndarray, radius: float, max_candidates: int
) -> tuple[np.ndarray, np.ndarray, SpatialOrder] | None:
    """Return `link_offsets`, `source` and `spatial_order` of the `Network` of `points` at most `radius` apart.

    Return None if that would take more than `max_candidates` distance tests, as where a few points are far away.
    """
    order, coordinates, cells, cell_starts, column_count = _sort_into_cells(points, radius)
    runs, candidate_count = _find_candidate_runs(cells, cell_starts, column_count)
    if candidate_count > max_candidates:
        return None
    link_offsets, source = _transpose_links(*_select_neighbors(coordinates, runs, candidate_count, radius**2), order)
    return link_offsets, source, SpatialOrder(order, runs[:, 2, 1].astype(np.int32) - 1)


@compile_kernel
def _sort_into_cells(points: np.ndarray, radius: float) -> Any:
    """Return the grid order of `points`, their coordinates and cells in it, each cell's start, and the column count.

    A border of empty cells surrounds the grid.
    """
    point_count, axis_count = points.shape
    low, extent = np.zeros(3), np.zeros(3)
    for axis in range(axis_count):
        minimum = maximum = points[0, axis]
        for point in range(point_count):
            minimum, maximum = min(minimum, points[point, axis]), max(maximum, points[point, axis])
        low[axis], extent[axis] = minimum, maximum - minimum
    x, y = (0, 1) if axis_count == 2 or extent[2] <= min(extent[0], extent[1]) else (int(extent[0] < extent[1]), 2)
    height = max(radius * _CELL_MARGIN, max(extent[x], extent[y]) / point_count, 1e-150)
    height = max(height, np.sqrt(extent[x] * extent[y] * _CELLS_PER_RADIUS / (_MAX_CELLS_PER_POINT * point_count)))
    x_scale, y_scale = _CELLS_PER_RADIUS / height, 1 / height
    column_count = int(extent[x] * x_scale) + 2 * _CELLS_PER_RADIUS + 2
    cell_starts = np.zeros((int(extent[y] * y_scale) + 3) * column_count + 1, u32)
    unsorted_cells = np.empty(point_count, u32)
    for point in range(point_count):
        row, column = int((points[point, y] - low[y]) * y_scale), int((points[point, x] - low[x]) * x_scale)
        unsorted_cells[point] = (row + 1) * column_count + column + _CELLS_PER_RADIUS
        cell_starts[unsorted_cells[point]] += u32(1)
    total = u32(0)
    for cell in range(len(cell_starts)):
        total = cell_starts[cell] = u32(total + cell_starts[cell])
    order, cells, coordinates = (
        np.empty(point_count, np.int32),
        np.empty(point_count, u32),
        np.empty((axis_count, point_count)),
    )
    for point in range(point_count):
        cell = unsorted_cells[point]
        rank = cell_starts[cell] = u32(cell_starts[cell] - u32(1))
        order[rank], cells[rank] = point, cell
        for axis in range(axis_count):
            coordinates[axis, rank] = points[point, axis]
    return order, coordinates, cells, cell_starts, column_count


@compile_kernel
def _find_candidate_runs(cells: np.ndarray, cell_starts: np.ndarray, column_count: int) -> Any:
    """Return the ranks of the candidates, by [rank, row, start or end], and their total number."""
    runs, candidate_count = np.empty((len(cells), 3, 2), u32), 0
    for rank in range(len(cells)):
        for row in range(3):
            center = cells[rank] + (row - 1) * column_count
            start, end = cell_starts[u64(center - _CELLS_PER_RADIUS)], cell_starts[u64(center + _CELLS_PER_RADIUS + 1)]
            runs[rank, row, 0], runs[rank, row, 1] = start, end
            candidate_count += int(np.int64(end - start))
    return runs, candidate_count


@compile_kernel
def _select_neighbors(coordinates: np.ndarray, runs: np.ndarray, candidate_count: int, max_square: float) -> Any:
    """Return in CSR form, by rank, the other ranks of `runs` at a squared distance of at most `max_square`."""
    xs, ys, zs, has_z = coordinates[0], coordinates[1], coordinates[-1], len(coordinates) == 3
    offsets, neighbors, count = np.zeros(len(runs) + 1, u32), np.empty(candidate_count + 1, u32), u64(0)
    for rank in range(u64(len(runs))):
        x, y, z = xs[rank], ys[rank], zs[rank]
        xs[rank] = np.inf  # This excludes the point itself without a test in the inner loop.
        for row in range(3):
            for other in range(u64(runs[rank, row, 0]), u64(runs[rank, row, 1])):
                neighbors[count] = other
                square = (xs[other] - x) ** 2 + (ys[other] - y) ** 2
                if has_z:
                    square += (zs[other] - z) ** 2
                count += u64(square <= max_square)
        xs[rank], offsets[rank + u64(1)] = x, count
    return offsets, neighbors


@compile_kernel
def _transpose_links(offsets: np.ndarray, neighbors: np.ndarray, order: np.ndarray) -> Any:
    """Return the symmetric `neighbors` of each rank in CSR form by point. Transposing sorts each point's senders."""
    ranks, cursors, link_offsets = (
        np.empty(len(order), u32),
        np.empty(len(order), u32),
        np.zeros(len(order) + 1, np.int32),
    )
    for rank in range(len(order)):
        ranks[u32(order[rank])] = rank
    for point in range(len(order)):
        rank = ranks[point]
        cursors[rank] = link_offsets[point]
        link_offsets[point + 1] = link_offsets[point] + (offsets[rank + u32(1)] - offsets[rank])
    source = np.empty(link_offsets[-1], np.int32)
    for point in range(len(order)):
        for index in range(u64(offsets[ranks[point]]), u64(offsets[ranks[point] + u32(1)])):
            link = cursors[neighbors[index]]
            source[link], cursors[neighbors[index]] = point, link + u32(1)
    return link_offsets, source

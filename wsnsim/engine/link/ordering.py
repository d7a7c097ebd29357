"""The order in which kernels keep sensors and links in memory.

A sensor's index in that order is its *position*, and a link's is its *cell*. Neighbors lie close together (in the
network's `spatial_order`, or by reverse Cuthill-McKee), and sensors of similar degree form blocks of four whose links
are interleaved, so that a kernel runs four independent sums at once. Cells that pad a block link a sensor to itself,
with no weight. Blocks form tiles, and sensors are sorted by degree only within a window of their tile.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import chain, pairwise, starmap

import numpy as np
from scipy.sparse import csgraph

from wsnsim.jit import compile_setup_kernel, get_thread_count, run_in_parallel
from wsnsim.network.graph import Network, SpatialOrder
from wsnsim.radio import sampling
from wsnsim.randomness import compute_id_keys

LANES = 4
_SORT_WINDOW, _MIN_TILE_SIZE = 1024, 256
"""In sensors."""
_MIN_PARALLEL_SIZE, _SPAN_BYTES, _MIN_SPAN_CELLS = 800_000, 2**18, 2**13


class SensorOrdering:
    """`source` and `target` hold the positions at the two ends of each cell."""

    def __init__(self, network: Network) -> None:
        self._ids, sensor_count, links = network.ids, network.sensor_count, (network.link_offsets, network.source)
        self.position_count = -(-sensor_count // LANES) * LANES
        if sensor_count <= _MIN_TILE_SIZE:
            order, bounds = np.arange(sensor_count, dtype=np.int32), np.array([0, self.position_count])
        else:
            order, max_linked = network.spatial_order or _compute_spatial_order(network)
            bounds = _split_tiles(max_linked, _MIN_TILE_SIZE)
        self.tile_bounds = bounds // LANES
        """The block at which each tile begins, and the end. A tile has links only from the tiles beside it."""
        self.sensor_indices, self.positions = _sort_by_degree(network.degree, order, bounds)
        self.block_start, self.padding_start = _locate_blocks(network.degree, self.sensor_indices)
        """Up to the cell `padding_start` of a block, all four sensors have links."""
        self.cell_count = int(self.block_start[-1])
        self.source, self.link_cells = np.empty(self.cell_count, np.uint32), np.empty(network.link_count, np.int32)
        _fill_targets(self.block_start, self.padding_start, self.source)
        _assign_cells(*links, self.positions, self.block_start, self.link_cells, self.source)

    @cached_property
    def target(self) -> np.ndarray:
        return _fill_targets(self.block_start, self.block_start, np.empty(self.cell_count, np.uint32))

    def mask_absent_sources(self, is_present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return `padding_start` and `source`, with the links from sensors not `is_present` as padding."""
        if is_present.all():
            return self.padding_start, self.source
        is_present = self.to_position_order(is_present)
        is_masked = is_present[self.target] & ~is_present[self.source]
        padding_start, blocks = self.padding_start.copy(), self.target[is_masked] // LANES
        padding_start[blocks] = self.block_start[blocks]
        return padding_start, np.where(is_masked, self.target, self.source)

    def to_position_order(self, per_sensor: np.ndarray) -> np.ndarray:
        """Return `per_sensor` with its last axis by position, padded with zeros."""
        ordered = np.zeros((*per_sensor.shape[:-1], self.position_count), per_sensor.dtype)
        ordered[..., : len(self.positions)] = per_sensor.take(self.sensor_indices, axis=-1)
        return ordered

    def to_cell_order(self, per_link: np.ndarray) -> np.ndarray:
        """Return `per_link` by cell, padded with zeros."""
        ordered = np.zeros(self.cell_count, per_link.dtype)
        ordered[self.link_cells] = per_link
        return ordered

    def arrange_weights(self, network: Network, link_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the `link_weights` of `network` by cell, and the sum of each sender's by position."""
        by_cell, totals = np.zeros(self.cell_count), np.zeros(network.sensor_count)
        _scatter_weights(link_weights, self.link_cells, network.source, by_cell, totals)
        return by_cell, self.to_position_order(totals)

    def compute_cell_keys(self, purpose_key: np.uint64, dtype: type) -> np.ndarray:
        """Return a random key of `dtype` for each cell, from `purpose_key` and the ids at its two ends."""
        keys: np.ndarray = np.empty(self.cell_count, dtype)
        id_keys = self.to_position_order(compute_id_keys(self._ids))
        sampling.fill_link_keys(purpose_key, id_keys, self.source, self.target, keys)
        return keys


def map_cell_spans[T](function: Callable[[slice], T], array: np.ndarray) -> list[T]:
    """Return `function` of spans of cells that cover the last axis of `array` and fit in cache, on several threads."""
    cell_count, thread_count = array.shape[-1], get_thread_count() if array.size > _MIN_PARALLEL_SIZE else 1
    span_count = max(min(array.nbytes // _SPAN_BYTES, cell_count // _MIN_SPAN_CELLS), thread_count)
    if span_count == 1:
        return [function(slice(0, cell_count))]
    bounds = [cell_count // LANES * index // span_count * LANES for index in range(span_count + 1)]
    spans = iter(list(starmap(slice, pairwise(bounds))))  # Each thread takes the next span that is left.
    return list(chain(*run_in_parallel(lambda _: list(map(function, spans)), thread_count)))


def _compute_spatial_order(network: Network) -> SpatialOrder:
    order = csgraph.reverse_cuthill_mckee(network.to_matrix(np.ones(network.link_count, bool)), True)
    return SpatialOrder(order, _find_max_linked(network.link_offsets, network.source, order))


@compile_setup_kernel
def _find_max_linked(link_offsets: np.ndarray, senders: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Return the `SpatialOrder.max_linked` of `order`."""
    sensor_count = len(order)
    positions, max_linked = np.empty(sensor_count, np.int32), np.zeros(sensor_count, np.int32)
    for position in range(sensor_count):
        positions[np.uint32(order[position])] = position
    for sensor in range(sensor_count):
        receiver = low = high = positions[sensor]
        for link in range(np.uint64(link_offsets[sensor]), np.uint64(link_offsets[sensor + 1])):
            sender = positions[np.uint32(senders[link])]
            low, high = min(low, sender), max(high, sender)
        max_linked[low], max_linked[receiver] = max(max_linked[low], receiver), max(max_linked[receiver], high)
    return max_linked


@compile_setup_kernel
def _split_tiles(max_linked: np.ndarray, min_size: int) -> np.ndarray:
    """Return the bounds of as many tiles of `min_size` as are possible without a link that skips one."""
    sensor_count = len(max_linked)
    bounds, tile, max_reached = np.zeros(sensor_count // min_size + 2, np.int64), 0, 0
    for position in range(sensor_count):
        if position == bounds[tile]:
            tile += 1
            bounds[tile] = -(-min(max(position + min_size, max_reached + 1), sensor_count) // LANES) * LANES
        max_reached = max(max_reached, max_linked[position])
    return bounds[: tile + 1]


@compile_setup_kernel
def _sort_by_degree(degree: np.ndarray, order: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `order`, stably sorted by descending `degree` in each window of the tiles at `bounds`, and its inverse."""
    sensor_indices, positions = np.empty(len(order), np.int32), np.empty(len(order), np.uint32)
    for tile in range(len(bounds) - 1):
        for start in range(bounds[tile], bounds[tile + 1], _SORT_WINDOW):
            window, max_degree = order[start : min(start + _SORT_WINDOW, bounds[tile + 1])], 0
            for sensor in window:
                max_degree = max(max_degree, degree[sensor])
            cursors = np.zeros(max_degree + 2, np.int64)
            for sensor in window:
                cursors[max_degree - degree[sensor] + 1] += 1
            for key in range(max_degree):
                cursors[key + 1] += cursors[key]
            for sensor in window:
                key = max_degree - degree[sensor]
                sensor_indices[start + cursors[key]], positions[sensor] = sensor, start + cursors[key]
                cursors[key] += 1
    return sensor_indices, positions


@compile_setup_kernel
def _locate_blocks(degree: np.ndarray, sensor_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `block_start` and `padding_start`, for `sensor_indices` of descending `degree` within each block."""
    block_count = -(-len(degree) // LANES)
    block_start, padding_start, cell = np.zeros(block_count + 1, np.uint64), np.empty(block_count, np.uint64), 0
    for block in range(block_count):
        last = LANES * block + LANES - 1
        padding_start[block] = cell + LANES * (degree[sensor_indices[last]] if last < len(degree) else 0)
        cell += LANES * degree[sensor_indices[LANES * block]]
        block_start[block + 1] = cell
    return block_start, padding_start


@compile_setup_kernel
def _fill_targets(block_start: np.ndarray, first_cells: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return `positions`, with the receiver's position in each block's cells from its entry of `first_cells` on."""
    for block in range(len(block_start) - 1):
        for cell in range(first_cells[block], block_start[block + 1]):
            positions[cell] = np.uint64(LANES * block) + cell % np.uint64(LANES)
    return positions


@compile_setup_kernel
def _scatter_weights(
    link_weights: np.ndarray, link_cells: np.ndarray, senders: np.ndarray, by_cell: np.ndarray, totals: np.ndarray
) -> None:
    """Store each of `link_weights` in `by_cell` at its `link_cells`, and add it to the `totals` of its `senders`."""
    for link in range(len(link_weights)):
        by_cell[np.uint32(link_cells[link])] = link_weights[link]
        totals[np.uint32(senders[link])] += link_weights[link]


@compile_setup_kernel
def _assign_cells(
    link_offsets: np.ndarray,
    senders: np.ndarray,
    positions: np.ndarray,
    block_start: np.ndarray,
    link_cells: np.ndarray,
    source: np.ndarray,
) -> None:
    """Fill each link's cell into `link_cells`, and that cell's sender position into `source`."""
    for sensor in range(len(positions)):
        position, lanes = np.uint64(positions[sensor]), np.uint64(LANES)
        cell = block_start[position // lanes] + position % lanes
        for link in range(np.uint64(link_offsets[sensor]), np.uint64(link_offsets[sensor + 1])):
            link_cells[link], source[cell] = cell, positions[np.uint32(senders[link])]
            cell += lanes

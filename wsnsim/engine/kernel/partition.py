"""The partition of consensus rounds among kernel calls, threads and tiles.

No result depends on the partition. Work is counted in elements sent over links.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wsnsim import jit
from wsnsim.engine.link.layer import LinkLayer

_WORK_PER_BATCH = 250_000_000
_WORK_PER_THREAD = 400_000
_PRIVATE_CACHE_WORK, _SHARED_CACHE_WORK = 36_000, 720_000
_MIN_TILED_WORK = 90_000
_CACHED_SAMPLE_BYTES, _MAX_SAMPLE_BYTES = 6 * 2**20, 2**27
"""Limits on the delivery masks and noise that are sampled for one kernel call."""
_ROUNDS_PER_FRAME, _MAX_PACKED_ROUNDS = 32, 256
_MIN_DEPTH, _MAX_DEPTH = 4, 32


class ThreadAssignment(NamedTuple):
    """One thread's work: a half-open range of frames, and the tiles to traverse in order."""

    frame_range: tuple[int, int]
    tile_order: np.ndarray


class WorkPartition:
    """Divides the frames of a long vector, or the tiles of a single frame, among threads."""

    def __init__(self, link_layer: LinkLayer, frame_count: int, column_count: int, is_noisy: bool) -> None:
        self._frame_count, ordering, channel = frame_count, link_layer.ordering, link_layer.channel
        self._work = work = column_count * max(ordering.cell_count, ordering.position_count)
        tileable_work, block_count = work if frame_count == 1 else 0, ordering.tile_bounds[-1]
        thread_count = max(1, min(jit.get_thread_count(), tileable_work // _WORK_PER_THREAD))
        self.tile_bounds = thread_bounds = np.arange(thread_count + 1) * block_count // thread_count
        """The first block of each tile, followed by the block count."""
        self.halo_tiles = thread_count
        """The largest distance between two tiles that share a link."""
        self.depth = 1
        """The rounds in one traversal, and so the tiles that each thread keeps in cache."""
        is_tiled = (
            tileable_work > _MIN_TILED_WORK and np.diff(ordering.tile_bounds).max() * 2 * thread_count <= block_count
        )
        is_large = is_tiled and work > _SHARED_CACHE_WORK
        if is_tiled:
            self.tile_bounds, self.halo_tiles = ordering.tile_bounds, 1
            # A wavefront fits in a core's private cache. A network that overflows the shared cache
            # gains more from deep wavefronts, which use up to half of it and reload less often.
            budget = _SHARED_CACHE_WORK // max(thread_count, 2) if is_large else _PRIVATE_CACHE_WORK
            self.depth = min(max(budget * len(self.tile_bounds) // work, _MIN_DEPTH), _MAX_DEPTH)
        self._tile_orders = _build_tile_orders(np.searchsorted(self.tile_bounds, thread_bounds))

        mask_bytes = frame_count * ordering.cell_count * (channel.is_lossy or channel.can_fail)
        self.is_packed = bool(is_tiled and mask_bytes and link_layer.can_pack)
        """Whether delivery masks hold one bit per frame, which reduces memory traffic."""
        sample_bytes = mask_bytes // (8 if self.is_packed else 1) + 8 * work * is_noisy
        self.batch_rounds = max(self._choose_batch_rounds(max(sample_bytes, 64), thread_count, is_large), 1)
        """The preferred number of rounds per kernel call."""

    def _choose_batch_rounds(self, sample_bytes: int, thread_count: int, is_large: bool) -> int:
        """Return the rounds per kernel call, if each round samples `sample_bytes`."""
        batch_rounds = _WORK_PER_BATCH * thread_count // self._work
        if self.is_packed:
            batch_rounds = min(batch_rounds, _MAX_PACKED_ROUNDS)
        max_batch_rounds = _MAX_SAMPLE_BYTES // sample_bytes
        if is_large:
            return min(max(batch_rounds, 2 * self.depth), max_batch_rounds)
        min_batch_rounds = min(8, 3 * _CACHED_SAMPLE_BYTES // sample_bytes)
        batch_rounds = min(batch_rounds, max(_CACHED_SAMPLE_BYTES // sample_bytes, min_batch_rounds))
        return max(batch_rounds, min(_ROUNDS_PER_FRAME, max_batch_rounds)) if self._frame_count > 1 else batch_rounds

    def assign_threads(self, round_count: int) -> list[ThreadAssignment]:
        """Return one assignment per thread, for a kernel call of `round_count` rounds."""
        if self._frame_count == 1:
            return [ThreadAssignment((0, 1), order) for order in self._tile_orders]
        useful_threads = 1 + round_count * self._work // _WORK_PER_THREAD
        thread_count = min(jit.get_thread_count(), self._frame_count, useful_threads)
        bounds = [self._frame_count * index // thread_count for index in range(thread_count + 1)]
        return [ThreadAssignment(frames, self._tile_orders[0]) for frames in pairwise(bounds)]


def _build_tile_orders(first_tiles: np.ndarray) -> list[np.ndarray]:
    """Return each thread's tile order. `first_tiles` has each thread's first tile, and the end.

    Two threads traverse their combined tiles from opposite ends, so the faster one takes more. Both threads at the
    boundary between two pairs start there, so neither waits for a traversal.
    """
    orders = []
    for thread in range(0, len(first_tiles) - 1, 2):
        bounds = first_tiles[thread : thread + 3]
        tiles = np.arange(bounds[0], bounds[-1])
        orders += [tiles, tiles[::-1].copy()][: len(bounds) - 1]
    return orders

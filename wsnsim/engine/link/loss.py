"""Channel losses: which frames each link would deliver if no other sensor were sending."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wsnsim.clock import NS_PER_US
from wsnsim.engine.link.ordering import SensorOrdering
from wsnsim.radio import link_budget, sampling
from wsnsim.radio.adjacency import Adjacency
from wsnsim.radio.channel import Channel, PerLink
from wsnsim.radio.frames import ACK_BYTES, FULL_FRAME_BYTES
from wsnsim.radio.mac import Load

type Thresholds = tuple[np.ndarray, ...]
"""Each cell's probability of delivery. Under bursts there are two: after a delivery, and after a loss."""


class FrameLosses(NamedTuple):
    """The arguments of `sampling.sample_frame_losses` for all links."""

    keys: np.ndarray
    was_delivered: np.ndarray
    """Empty without bursts."""
    tables: np.ndarray
    """As [table, cell or threshold, link in sender order]. The first table is for acknowledgments, and the last for
    the data frames of the size that `load_frame_thresholds` was last given. They are one if size does not matter."""


NO_FRAME_LOSSES = FrameLosses(np.zeros(0, np.uint32), np.zeros(0, np.uint8), np.zeros((0, 2, 0), np.uint32))


class LossModel:
    """Arrays are by cell of the `SensorOrdering`. The frames of one message count as equally long."""

    def __init__(self, channel: Channel, ordering: SensorOrdering) -> None:
        self._channel, self._ordering = channel, ordering
        self._keys = ordering.compute_cell_keys(channel.seed.key("loss"), np.uint32)
        self._is_uniform = not (np.ndim(channel.link_delivery) or channel.radio.burst)
        times_s = channel.measured.times_s
        self._trace_us = None if times_s is None else times_s * 1e6
        self._period: int | None = None
        self._frame_bytes = np.zeros(0)
        self._thresholds: Thresholds = ()
        self._base_delivery: PerLink | None = None
        self._frame_tables: np.ndarray | None = None
        self._loaded_sizes: dict[int, int] | None = None
        """The frame size of each sender's thresholds in `_frame_tables`. None if all thresholds are outdated."""
        self._sender_thresholds: dict[tuple[int, int], np.ndarray] = {}
        """By sender and frame size."""

    def set_load(self, load: Load) -> None:
        """Take the frame sizes of the coming rounds from `load`."""
        if self._channel.snr is not None:
            frame_bytes = self._ordering.to_position_order(load.wire_bytes / np.maximum(load.frame_counts, 1))
            if not np.array_equal(frame_bytes, self._frame_bytes):
                self._frame_bytes, self._thresholds = frame_bytes, ()

    def inherit_bursts(self, previous: LossModel, update_count: int) -> None:
        """Continue the bursts of the links that `previous` has too. Those of link update `update_count` are new."""
        network, self._was_delivered = self._channel.network, self._sample_steady_state(2**30 + update_count)
        links = previous._channel.network.find_links(network.source, network.target)
        previous_cells = previous._ordering.link_cells[links[links >= 0]]
        self._was_delivered[self._ordering.link_cells[links >= 0]] = previous._was_delivered[previous_cells]

    def seek_trace(self, now_ns: int) -> float:
        """Select the period of a replayed trace at `now_ns`, and return the microseconds for which it still holds."""
        if self._trace_us is None:
            return math.inf
        offset_us = now_ns / NS_PER_US % self._trace_us[-1]
        period = int(np.searchsorted(self._trace_us, offset_us, "right")) - 1
        if period != self._period:
            self._period, self._thresholds, self._base_delivery = period, (), None
            self._loaded_sizes, self._sender_thresholds = None, {}
        return self._trace_us[period + 1] - offset_us

    def prepare_rounds(self) -> None:
        """Compute what `sample_rounds` needs, before several threads call it."""
        if not (self._is_uniform or self._thresholds):
            frame_bytes = self._frame_bytes[self._ordering.source] if len(self._frame_bytes) else 0
            self._thresholds = self._compute_thresholds(slice(None), frame_bytes)
            if self._channel.radio.burst:
                self._thresholds += (self._was_delivered,)

    def sample_rounds(
        self, first_round: int, cells: slice, offered: np.ndarray, mask: np.ndarray, first_cell: int
    ) -> None:
        """Fill `mask[round, frame, first_cell:]` for the frames `offered` on `cells`, from `first_round` on."""
        if not self._is_uniform:
            sample = sampling.sample_burst_losses if self._channel.radio.burst else sampling.sample_link_losses
            state = (array[cells] for array in self._thresholds)
            sample(self._keys[cells], first_round, *state, offered, mask, first_cell)
        elif loss := self._channel.radio.loss:
            sampling.sample_uniform_losses(self._keys[cells], first_round, loss, offered, mask, first_cell)
        else:
            frames = np.arange(mask.shape[1], dtype=np.int32)[:, None]
            np.less(frames, offered, out=mask[..., first_cell : first_cell + len(offered)])

    def prepare_single_frames(self, adjacency: Adjacency, sender_cells: np.ndarray, now_ns: int) -> FrameLosses:
        """Return the losses on the links of `adjacency`, which have `sender_cells` in sender order, at `now_ns`."""
        self.seek_trace(now_ns)
        has_bursts = bool(self._channel.radio.burst)
        was_delivered = self._was_delivered if has_bursts else NO_FRAME_LOSSES.was_delivered
        if self._frame_tables is None:
            self._adjacency, shape = adjacency, (1 + bool(self._frame_errors), 2 + has_bursts, len(sender_cells))
            self._frame_tables = np.empty(shape, np.uint32)
            self._frame_tables[:, 0] = sender_cells
            self.load_frame_thresholds(0, ACK_BYTES, now_ns)
        return FrameLosses(self._keys, was_delivered, self._frame_tables)

    def load_frame_thresholds(self, sender: int, size: int, start_ns: int) -> None:
        """Update `FrameLosses.tables` for a frame of `size` bytes from `sender`, which starts at `start_ns`."""
        self.seek_trace(start_ns)
        tables = self._frame_tables
        assert tables is not None
        if self._loaded_sizes is None:
            tables[0, 1:], self._loaded_sizes = self._compute_thresholds(tables[0, 0], ACK_BYTES), {}
        if len(tables) > 1 and size != ACK_BYTES and size != self._loaded_sizes.get(sender):
            links, self._loaded_sizes[sender] = self._adjacency.get_links(sender), size
            if (thresholds := self._sender_thresholds.get((sender, size))) is None:
                thresholds = np.array(self._compute_thresholds(tables[0, 0, links], size))
            tables[1, 1:, links] = self._sender_thresholds[sender, size] = thresholds

    def _compute_thresholds(self, cells: np.ndarray | slice, frame_bytes: np.ndarray | int) -> Thresholds:
        delivery = self._compute_delivery(cells, frame_bytes)
        probabilities: tuple[PerLink, ...] = (delivery,)
        if self._channel.radio.burst:
            # In the steady state, as many bursts begin as end.
            recovery = 1 - self._channel.compute_repeat_loss(delivery)
            probabilities = (
                1 - np.where(delivery, recovery * (1 - delivery) / np.maximum(delivery, 1e-300), 1),
                recovery,
            )
        return tuple(sampling.compute_thresholds(np.full(len(self._keys[cells]), value)) for value in probabilities)

    def _compute_delivery(self, cells: np.ndarray | slice, frame_bytes: np.ndarray | int) -> PerLink:
        if self._base_delivery is None:
            by_link = self._channel.compute_base_delivery(self._period)
            self._base_delivery = self._ordering.to_cell_order(by_link) if isinstance(by_link, np.ndarray) else by_link
        delivery = self._base_delivery[cells] if isinstance(self._base_delivery, np.ndarray) else self._base_delivery
        return delivery * self._frame_errors.compute_success(frame_bytes, cells) if self._frame_errors else delivery

    @cached_property
    def _was_delivered(self) -> np.ndarray:
        """Under bursts, whether each cell's previous frame was delivered. It starts in the steady state."""
        return self._sample_steady_state(0)

    def _sample_steady_state(self, frame_number: int) -> np.ndarray:
        cells = np.arange(self._ordering.cell_count)
        delivery = np.full(len(cells), self._compute_delivery(slice(None), FULL_FRAME_BYTES))
        mask, offered = np.empty((1, 1, len(cells)), np.uint8), np.ones(len(cells), np.int32)
        sampling.sample_link_losses(self._keys, -frame_number, sampling.compute_thresholds(delivery), offered, mask, 0)
        return mask.ravel()

    @cached_property
    def _frame_errors(self) -> link_budget.FrameErrors | None:
        errors = self._channel.frame_errors
        return errors and link_budget.FrameErrors(*map(self._ordering.to_cell_order, errors))

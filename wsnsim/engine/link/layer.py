"""The link layer. Every frame of every kind of call, on both engines, passes through it.

A frame's outcome at a receiver has two independent parts: the channel's (`LossModel`) and the MAC's (`Mac`).
`decide_outcome` combines them, for rounds in `_transmit_batch` and for single frames in `settle_frame`.
`Accounting` counts the result.
"""

import math
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from wsnsim.clock import NEVER, NS_PER_US, Clock
from wsnsim.engine.api.counters import TIME_S
from wsnsim.engine.lifecycle import Lifecycle
from wsnsim.engine.link import masks
from wsnsim.engine.link.accounting import Accounting
from wsnsim.engine.link.loss import LossModel
from wsnsim.engine.link.mobility import PositionTracker
from wsnsim.engine.link.ordering import SensorOrdering, map_cell_spans
from wsnsim.engine.link.tracer import TracedRounds, Tracer
from wsnsim.errors import RunError
from wsnsim.radio import sampling
from wsnsim.radio.channel import Channel
from wsnsim.radio.frames import count_wire_bytes
from wsnsim.radio.mac import Load, RadioStates, RoundUsage


class LinkLayer:
    """For rounds, call `set_offered_load` and then `transmit_rounds`. For single frames, call `create_frame_link`."""

    def __init__(self, channel: Channel) -> None:
        sensor_count = channel.network.sensor_count
        self.radio, self.clock, self.radios = channel.radio, Clock(), RadioStates(sensor_count)
        self.lifecycle = Lifecycle(channel, self.clock)
        self.tracker = PositionTracker(movement, self.clock) if (movement := channel.network.movement) else None
        self.accounting = Accounting(channel, self.clock, self.lifecycle, self.radios)
        self.running_totals = self.accounting.totals
        """The counters after each round of the latest `transmit_rounds`."""
        self.tracer: Tracer | None = None
        self._message_numbers, self._channel_count = [0] * sensor_count, 0
        self._mask_buffer, self._noise_buffer = _ReusableBuffer(np.uint8), _ReusableBuffer(np.float64)
        self._cell_message_counts = np.zeros(0, np.uint32)
        self._latest_mask: np.ndarray | None = None
        self.set_channel(channel)

    def set_channel(self, channel: Channel) -> None:
        """Use the links of `channel`, between the same sensors, from the next round or frame on.

        No frame may be pending, and the offered load must be set again.
        """
        self._flush_cell_counts()
        self.channel, self.network = channel, channel.network
        self.ordering = SensorOrdering(self.network)
        self.mac = channel.create_mac(f"backoff {self._channel_count or ''}".strip(), self.radios)
        if self._channel_count and not channel.is_collision_free:
            for sensor, wake_ns in enumerate(self.radios.awake_from_ns):
                if self.clock.now_ns < wake_ns < NEVER:
                    self.mac.update_radio(sensor, False, self.clock.now_ns)
        self._channel_count += 1
        self.has_replay = channel.measured.times_s is not None
        self._cell_message_counts = np.zeros(self.ordering.cell_count, np.uint32)
        self._offer: tuple[np.ndarray, ...] = ()
        self.can_pack = channel.is_collision_free and not self.has_replay
        """Whether `transmit_rounds` can return its mask as bits."""
        previous_model, *_ = (vars(self).pop(name, None) for name in ("loss_model", "_noise_keys", "sender_cells"))
        if previous_model and self.radio.burst:
            self.loss_model.inherit_bursts(previous_model, self._channel_count)

    @property
    def has_outdated_links(self) -> bool:
        """Whether the sensors move, and `update_links` is due."""
        return self.tracker is not None and self.clock.now_ns >= self.tracker.update_ns

    def update_links(self) -> None:
        """Use the links of the sensors' current positions, if those `has_outdated_links`. See `set_channel`."""
        if self.tracker and self.has_outdated_links:
            self.flush_frame_counts()
            self.set_channel(replace(self.channel, network=self.tracker.build_network()))

    @property
    def alive(self) -> np.ndarray:
        """Which sensors are alive in the coming round. The others neither send nor receive, whatever is offered."""
        return self.lifecycle.alive

    @property
    def round_index(self) -> int:
        return self.clock.round_index

    @property
    def is_lossless(self) -> bool:
        """Whether every offered frame reaches every listening neighbor."""
        return not (self.channel.is_lossy or self.lifecycle.failed)

    def set_offered_load(self, frame_counts: np.ndarray, payload_bytes: np.ndarray, is_listening: np.ndarray) -> None:
        """Set each sensor's `frame_counts` (0 is silence) and `payload_bytes`, and whether it `is_listening`."""
        if self.channel.can_fail:
            self._offer = tuple(array * self.alive for array in (frame_counts, payload_bytes, is_listening))
            frame_counts, payload_bytes, is_listening = self._offer
        load = self._load = Load(frame_counts, count_wire_bytes(frame_counts, payload_bytes), is_listening)
        self._profile, self._max_frame_count = self.mac.set_load(load), int(frame_counts.max())
        if self.radio.round_period_s:
            self._profile = self._profile._replace(max_duration_us=self.radio.pad_round(self._profile.max_duration_us))
        incoming = self.mac.receivers.sum_incoming(frame_counts > 0, frame_counts) * is_listening
        self.accounting.set_round_load(load, incoming, self._profile, self.is_lossless)
        if not self.is_lossless:
            ordering = self.ordering
            by_position = map(ordering.to_position_order, (frame_counts, is_listening))
            self._offered = masks.count_offered_frames(*by_position, ordering.source, ordering.target)
            self.loss_model.set_load(load)

    def transmit_rounds(self, round_count: int, is_packed: bool = False) -> np.ndarray | None:
        """Run `round_count` rounds, and return the delivery `mask[round, frame, cell]`, or None if `is_lossless`.

        The next call reuses the array. If it `is_packed`, round r is bit r % 8 of `mask[r // 8]`.
        """
        if self.is_lossless:
            self.running_totals, self._latest_mask = self._record_rounds(round_count, None, None), None
            return None
        row_count = -(-round_count // 8) if is_packed else round_count
        mask = self._mask_buffer.get_array(row_count, self._max_frame_count, self.ordering.cell_count)
        self._latest_mask = mask
        if not self.has_replay:
            self.running_totals = self._transmit_batch(round_count, mask)
            return mask
        batches, remaining = [], mask
        while len(remaining):  # All rounds of a batch begin in one period of the trace.
            period_rounds = self.loss_model.seek_trace(self.clock.now_ns) / max(self._profile.max_duration_us, 1)
            batch, remaining = np.split(remaining, [max(1, int(min(period_rounds, len(remaining))))])
            batches.append(self._transmit_batch(len(batch), batch))
        self.running_totals = np.concatenate(batches)
        return mask

    def find_active_cells(self) -> np.ndarray | bool:
        """Return which cells delivered a frame in the latest `transmit_rounds`, or True if that was lossless."""
        return True if self._latest_mask is None else self._latest_mask.max(axis=(0, 1), initial=0) > 0

    def _transmit_batch(self, round_count: int, mask: np.ndarray) -> np.ndarray:
        """Decide the outcomes of `round_count` rounds into `mask`, and return the counters after each round."""
        first_round, loss_model, offered, usage = self.clock.round_index + 1, self.loss_model, self._offered, None
        outcomes, passed_channel = None, mask
        loss_model.prepare_rounds()
        if self._profile.radio_us is None:
            map_cell_spans(
                lambda cells: loss_model.sample_rounds(first_round, cells, offered[cells], mask, cells.start), mask
            )
            outcomes = np.zeros((*mask.shape[:2], self.network.link_count), np.uint8)
            if self.tracer:
                self.mac.records_starts, passed_channel = True, mask.copy()
            usage = self.mac.run_rounds(first_round, outcomes)
            masks.apply_mac_outcomes(outcomes, self.sender_cells, offered, mask, self.accounting.outcome_counts)

        def process_span(cells: slice) -> np.ndarray:
            # Without contention, a span is sampled, packed and counted while it is in cache.
            span_mask, first_cell, span_offered = mask, cells.start, offered[cells]
            if len(mask) < round_count:
                span_mask, first_cell = np.empty((round_count, mask.shape[1], len(span_offered)), np.uint8), 0
            if usage is None:
                loss_model.sample_rounds(first_round, cells, span_offered, span_mask, first_cell)
            if span_mask is not mask:
                masks.pack_mask(span_mask, mask, cells.start)
            return masks.count_receptions(span_mask, span_offered, self._cell_message_counts[cells], first_cell)

        received = reduce(np.add, map_cell_spans(process_span, mask))
        return self._record_rounds(round_count, received, usage, outcomes, passed_channel)

    def _record_rounds(
        self,
        round_count: int,
        received: np.ndarray | None,
        usage: RoundUsage | None,
        mac_outcomes: np.ndarray | None = None,
        passed_channel: np.ndarray | None = None,
    ) -> np.ndarray:
        """As `Accounting.record_rounds`. The trace gets the rounds too, with `mac_outcomes` and `passed_channel`."""
        start_s = self.clock.now_s if self.tracer else 0.0
        totals = self.accounting.record_rounds(round_count, received, usage)
        if self.tracer and self.tracer.truncated_s is None:
            frame_starts_us = usage.start_us if usage else self.mac.compute_frame_starts_us(self._load)
            if frame_starts_us is None:
                raise RunError(f"record.trace needs the frames' start times, which the MAC {self.radio.mac!r} omits")
            if passed_channel is not None and len(passed_channel) < round_count:
                passed_channel = np.unpackbits(passed_channel, 0, round_count, "little")
            round_starts_s = np.append(start_s, totals[:-1, TIME_S])
            outcomes = mac_outcomes, passed_channel, self.sender_cells
            rounds = TracedRounds(self._load, self.mac.receivers, round_starts_s, frame_starts_us, *outcomes)
            self.tracer.record_rounds(rounds)
        return totals

    def transmit_messages(self) -> np.ndarray | None:
        """Run one round, and return which links delivered a complete message, or None if `is_lossless`."""
        if self.is_lossless:
            return self.transmit_rounds(1)
        previous_counts = self._cell_message_counts.copy()
        self.transmit_rounds(1)
        return masks.find_changed_links(previous_counts, self._cell_message_counts, self.ordering.link_cells)

    def switch_off_radio(self, sensor: int, until_ns: int) -> None:
        """Switch off the radio of `sensor` from now to `until_ns`, which is `NEVER` if it has returned or failed."""
        self.accounting.record_awake_time(sensor)
        self.radios.awake_from_ns[sensor] = until_ns
        if until_ns == NEVER:
            self.radios.terminated_ns[sensor] = min(self.radios.terminated_ns[sensor], self.clock.now_ns)
        self.mac.update_radio(sensor, False, self.clock.now_ns)

    def switch_on_radio(self, sensor: int) -> None:
        """Switch on the radio of `sensor`, whose program starts again."""
        self.accounting.record_awake_time(sensor)
        self.radios.awake_from_ns[sensor], self.radios.terminated_ns[sensor] = self.clock.now_ns, NEVER
        self.mac.update_radio(sensor, True, self.clock.now_ns)

    def flush_frame_counts(self) -> None:
        """Bring the accounting up to the clock, after single frames and timers."""
        if self.accounting.has_pending_counts:
            self.accounting.flush_frame_counts(self.mac.drain_receive_us())

    def sample_noise(self, round_count: int, element_count: int) -> np.ndarray:
        """Return `noise[round, element, cell]` for the latest `round_count` rounds. The next call reuses the array."""
        noise = self._noise_buffer.get_array(round_count, element_count, self.ordering.cell_count)
        keys, first_round, deviation = self._noise_keys, self.round_index - round_count + 1, self.radio.noise
        map_cell_spans(
            lambda cells: sampling.sample_noise(keys[cells], first_round, deviation, noise, cells.start), noise
        )
        return noise

    def sample_message_noise(self, sender: int, element_count: int) -> np.ndarray:
        """Return `noise[receiver, element]` for the next single message of `sender`."""
        keys = self._noise_keys[self.get_cells(sender)]
        noise = np.empty((1, element_count, len(keys)))
        self._message_numbers[sender] += 1
        sampling.sample_noise(keys, -self._message_numbers[sender], self.radio.noise, noise, 0)
        return noise[0].T

    def get_rssi_dbm(self, sender: int) -> dict[int, float]:
        """Return the power at which each receiver of `sender` gets its frames. The links must have gains."""
        adjacency, rssi_dbm = self.mac.receivers, self.channel.rssi_dbm
        assert rssi_dbm is not None
        return dict(
            zip(adjacency[sender], rssi_dbm[adjacency.sender_order[adjacency.get_links(sender)]].tolist(), strict=True)
        )

    def compute_reception_keys(self) -> np.ndarray:
        """Return each cell's key for `sampling.sample_normal` in the latest round."""
        return sampling.compute_reception_keys(self._noise_keys, self.round_index)

    def apply_failures(self) -> bool:
        """Fail the sensors whose failure is due or whose battery is depleted, and return whether any failed."""
        if not self.channel.can_fail:
            return False
        has_failed = self.lifecycle.apply_failures(
            self.accounting.meter.find_depleted() if self.radio.battery_j else ()
        )
        if has_failed and self._offer:
            self.set_offered_load(*self._offer)
        return has_failed

    def count_stable_rounds(self, requested: int) -> int:
        """Return how many of the `requested` rounds of the load, at least 1, pass before a failure or link update."""
        if requested == 1 or not (self.channel.can_fail or self.tracker):
            return requested
        failures, now_ns = self.lifecycle.failures, self.clock.now_ns
        limits: list[float] = [requested, failures.next_round - 1 - self.round_index]
        if duration_ns := self._profile.max_duration_us * NS_PER_US:
            limits.append((failures.next_ns - now_ns) // duration_ns)
            limits.append(-((now_ns - self.tracker.update_ns) // duration_ns) if self.tracker else requested)
        if self.radio.battery_j:
            limits.append(self.accounting.meter.count_rounds_until_depletion(*self._profile))
        return max(1, int(min(limits)))

    def predict_lifecycle_ns(self) -> int:
        """Return a time before which no sensor fails or recovers outside rounds."""
        self.flush_frame_counts()
        depletion_ns = (
            self.accounting.meter.predict_depletion_ns(self.radios.awake_from_ns) if self.radio.battery_j else NEVER
        )
        return min(self.lifecycle.failures.next_ns, self.lifecycle.recoveries.next_ns, depletion_ns)

    def build_sensor_columns(self) -> dict[str, Any]:
        """Return the radio's columns of `sensors.csv`."""
        self._flush_cell_counts()
        return self.accounting.build_sensor_columns()

    def _flush_cell_counts(self) -> None:
        if self._cell_message_counts.any():
            counts = np.zeros(self.ordering.position_count, np.uint32)
            np.add.at(counts, self.ordering.target, self._cell_message_counts)
            self.accounting.message_counts[1] += counts[self.ordering.positions]
            self._cell_message_counts[:] = 0

    def get_cells(self, sender: int) -> np.ndarray:
        """Return the cells of the links of `sender`, in order of receiver."""
        return self.sender_cells[self.mac.receivers.get_links(sender)]

    @cached_property
    def loss_model(self) -> LossModel:
        return LossModel(self.channel, self.ordering)

    @cached_property
    def sender_cells(self) -> np.ndarray:
        """The cell of each link, in sender order."""
        return self.ordering.link_cells[self.mac.receivers.sender_order]

    @cached_property
    def _noise_keys(self) -> np.ndarray:
        return self.ordering.compute_cell_keys(self.channel.seed.key("noise"), np.uint64)


class _ReusableBuffer:
    """Memory that is kept between calls, since fresh pages cost more than filling them does."""

    def __init__(self, dtype: type) -> None:
        self._items: np.ndarray = np.empty(0, dtype)

    def get_array(self, *shape: int) -> np.ndarray:
        """Return an uninitialized array of `shape`, which overlaps the previous one."""
        if (size := math.prod(shape)) > len(self._items):
            self._items = np.empty(size, self._items.dtype)
        return self._items[:size].reshape(shape)

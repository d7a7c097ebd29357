"""The totals of messages, frames, bytes, time and energy: for rounds in bulk, from `masks`, or frame by frame."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wsnsim.clock import NS_PER_US, Clock
from wsnsim.engine.api import counters
from wsnsim.engine.lifecycle import Lifecycle
from wsnsim.engine.link.energy import EnergyMeter
from wsnsim.engine.link.masks import accumulate_totals
from wsnsim.radio.channel import Channel
from wsnsim.radio.frames import BYTE_US
from wsnsim.radio.mac import Load, RadioStates, RoundProfile, RoundUsage
from wsnsim.radio.outcomes import ABSENT, CHANNEL, COLLISION, LOSS_CAUSES, OUTCOME_COUNT, RECEIVED

ON_AIR, ACKS_SENT, ACKS_RECEIVED, RETRANSMISSIONS, DUPLICATES = range(OUTCOME_COUNT, OUTCOME_COUNT + 5)
"""The entries of `Accounting.frame_counts` that follow those of the outcomes."""
_ACK_KEYS = "acks_sent", "acks_received", "retransmissions", "duplicates"


class Accounting:
    """Per-sensor counts are deferred: those of equal rounds until `meter` is read, those of frames until a flush."""

    def __init__(self, channel: Channel, clock: Clock, lifecycle: Lifecycle, radios: RadioStates) -> None:
        self._channel, self._clock, self._lifecycle, self._radios = channel, clock, lifecycle, radios
        self._meter = EnergyMeter(channel.radio, lifecycle)
        sensor_count = channel.network.sensor_count
        self.totals = np.zeros((1, len(counters.COUNTERS)))
        """The run's `COUNTERS` so far, as one row. It is replaced, never modified."""
        self.message_counts = np.zeros((2, sensor_count))
        """As [sent or received, sensor]."""
        self.outcome_counts = np.zeros(OUTCOME_COUNT, np.int64)
        """The frames of each outcome. Only those that a MAC causes are complete."""
        self.frame_counts, self.sent_bytes = np.zeros(DUPLICATES + 1, np.int64), np.zeros(sensor_count, np.int64)
        """What `settle_frame` has counted since the previous flush. The counts from `ACKS_SENT` on are never reset."""
        self.frame_numbers = np.zeros(sensor_count, np.int64)
        """Each sensor's single frames over all programs of the run. They key the samples of channel loss."""
        self._round_rows = np.zeros((5, sensor_count))
        """What each round of the current load adds to `message_counts` and to the meter's `awake_us`."""
        self._deferred_rounds = 0
        self._awake_ns = [0] * sensor_count
        self._reset_frame_counts()

    @property
    def meter(self) -> EnergyMeter:
        """The energy meter, with all rounds so far applied."""
        if self._deferred_rounds:
            self.message_counts += self._deferred_rounds * self._round_rows[:2]
            self._meter.awake_us += self._deferred_rounds * self._round_rows[2:]
            self._deferred_rounds = 0
        return self._meter

    def set_round_load(self, load: Load, incoming: np.ndarray, profile: RoundProfile, is_lossless: bool) -> None:
        """Set the cost of the coming rounds. `incoming` holds the messages and the frames offered to each sensor."""
        meter, is_sending = self.meter, load.frame_counts > 0
        self._is_awake = is_sending | load.is_listening
        self._duration_us = 0 if profile.radio_us is None else profile.max_duration_us
        radio_us = profile.radio_us or np.zeros((3, len(is_sending)))
        self._round_rows = np.array([is_sending, incoming[0] * is_lossless, *radio_us])
        sent_count, _, *awake_us = self._round_rows.sum(axis=1).tolist()
        counts = sent_count, incoming[0].sum(), load.frame_counts.sum(), incoming[1].sum(), 0, load.wire_bytes.sum()
        self._round_counts = np.array(
            [[*counts, self._duration_us, meter.compute_network_j(awake_us, self._duration_us)]]
        )

    def record_rounds(self, round_count: int, received: np.ndarray | None, usage: RoundUsage | None) -> np.ndarray:
        """Count `round_count` rounds, advance the clock past them, and return the totals after each.

        `received` holds each round's frames and complete messages, unless all arrived. `usage` is that of contention.
        """
        rows, elapsed_us = self._round_counts.repeat(round_count, 0), round_count * self._duration_us
        if usage:
            duration_us, receive_us, dropped_frames, dropped_bytes = usage.per_round
            rows[:, counters.FRAMES_SENT] -= dropped_frames
            rows[:, counters.BYTES_SENT] -= dropped_bytes
            transmit_us, elapsed_us = rows[:, counters.BYTES_SENT] * BYTE_US, int(duration_us.sum())
            listen_us = np.count_nonzero(self._is_awake) * duration_us - transmit_us - receive_us
            duration_us = rows[:, counters.TIME_S] = self._channel.radio.pad_round(duration_us)
            rows[:, counters.ENERGY_J] = self._meter.compute_network_j(
                (transmit_us, receive_us, listen_us), duration_us
            )
            self._meter.awake_us += *usage.per_sensor_us, self._is_awake * elapsed_us - usage.per_sensor_us.sum(axis=0)
            elapsed_us = int(duration_us.sum())
        clock = self._clock
        accumulate_totals(rows, received, self.totals, float(clock.now_ns))
        self._meter.metered_ns = clock.now_ns = clock.now_ns + elapsed_us * NS_PER_US
        clock.round_index += round_count
        self._deferred_rounds += round_count
        self.totals = rows[-1:]
        return rows

    def record_overtime(self, sender: int) -> None:
        """If `sender` has failed with its frame on air, count it as alive until that frame's end, which is now."""
        if (overtime_ns := self._clock.now_ns - self._radios.terminated_ns[sender]) > 0:
            self._awake_ns[sender] += overtime_ns
            self._lifecycle.set_failure_time(sender)

    def record_message(self, sender: int, receivers: Sequence[int]) -> None:
        """Count a message of `sender` whose frames all reached the `receivers`."""
        self._sent_messages[sender] += 1
        received_messages = self._received_messages
        for receiver in receivers:
            received_messages[receiver] += 1

    def record_awake_time(self, sensor: int) -> None:
        """Count the time for which the radio of `sensor` has been on, before it is switched off."""
        self._awake_ns[sensor] += self._get_uncounted_awake_ns(sensor)

    def compute_current_j(self, sensor: int, receive_us: int) -> float:
        """Return the energy that the live `sensor` has spent until now, given the MAC's pending `receive_us`."""
        awake_us = (self._awake_ns[sensor] + self._get_uncounted_awake_ns(sensor)) / NS_PER_US
        transmit_us = self.sent_bytes.item(sensor) * BYTE_US
        pending_us = transmit_us, receive_us, awake_us - transmit_us - receive_us
        return self.meter.compute_single_j(sensor, pending_us, self._clock.now_ns)

    def _get_uncounted_awake_ns(self, sensor: int) -> int:
        return max(self._clock.now_ns - max(self._radios.awake_from_ns[sensor], self._meter.metered_ns), 0)

    @property
    def has_pending_counts(self) -> bool:
        return self._clock.now_ns != self._meter.metered_ns or any(self.frame_counts.data[:ACKS_SENT])

    def flush_frame_counts(self, receive_us: np.ndarray) -> None:
        """Add the single frames since the previous flush, and each radio's `receive_us`, to the totals."""
        meter, now_ns = self.meter, self._clock.now_ns
        interval_ns, wake_times_ns = now_ns - meter.metered_ns, self._radios.awake_from_ns
        awake_ns = [
            counted_ns + (interval_ns if wake_ns <= meter.metered_ns else max(now_ns - wake_ns, 0))
            for counted_ns, wake_ns in zip(self._awake_ns, wake_times_ns, strict=True)
        ]
        awake_times_ns = np.array(awake_ns, np.int64 if now_ns < 2**62 else object)
        awake_us, meter.listen_remainder_ns[:] = (awake_times_ns // NS_PER_US).astype(float), awake_times_ns % NS_PER_US
        self._awake_ns, meter.metered_ns = meter.listen_remainder_ns.tolist(), now_ns
        sent_bytes, message_counts = self.sent_bytes, np.array([self._sent_messages, self._received_messages])
        meter.awake_us += sent_bytes * BYTE_US, receive_us, awake_us - sent_bytes * BYTE_US - receive_us
        self.message_counts += message_counts
        outcomes = self.frame_counts[:OUTCOME_COUNT]
        self.outcome_counts += outcomes
        frame_counts = self.frame_counts[ON_AIR], outcomes[RECEIVED], outcomes[CHANNEL:ABSENT].sum()
        counts = self.totals[0, : counters.TIME_S] + [*np.sum(message_counts, axis=1), *frame_counts, sent_bytes.sum()]
        self.totals = np.array([[*counts, self._clock.now_s, meter.compute_sensor_j().sum()]])
        self._reset_frame_counts()

    def _reset_frame_counts(self) -> None:
        self._sent_messages, self._received_messages = [0] * len(self._awake_ns), [0] * len(self._awake_ns)
        self.frame_counts[:ACKS_SENT] = self.sent_bytes[:] = 0

    def build_sensor_columns(self) -> dict[str, np.ndarray]:
        """Return the radio's columns of `sensors.csv`."""
        meter, alive = self.meter, self._lifecycle.alive
        times_s = meter.compute_state_times_s()
        failures = {
            "died_round": self._lifecycle.failure_round,
            "died_s": np.where(alive, np.nan, times_s.pop("alive_s")),
        }
        messages = dict(zip(counters.COUNTERS[:2], self.message_counts.astype(np.int64), strict=True))
        return {
            "alive": alive,
            **(failures if self._channel.can_fail else {}),
            **messages,
            "energy_j": meter.compute_sensor_j(),
            **times_s,
        }

    def summarize_radio(self) -> dict[str, Any]:
        """Return the summary's lost frames by cause, acknowledgments, failed sensors and lifetimes."""
        mac_losses = self.outcome_counts[COLLISION:ABSENT].tolist()
        losses = zip(
            LOSS_CAUSES, [int(self.totals[0, counters.FRAMES_LOST]) - sum(mac_losses), *mac_losses], strict=True
        )
        failed_ids = self._channel.network.ids[self._lifecycle.failed].tolist()
        acknowledgments = dict(zip(_ACK_KEYS, self.frame_counts[ACKS_SENT:].tolist(), strict=True))
        lost = {f"lost_{cause}": count for cause, count in losses}
        restarts = {"restarts": self._lifecycle.restart_count} if self._channel.can_recover else {}
        return lost | acknowledgments | {"died": failed_ids} | restarts | self.meter.summarize_lifetime()

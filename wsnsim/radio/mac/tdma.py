"""TDMA: collision-free slots for rounds, and reservations for single frames."""

from typing import Any

import numpy as np

from wsnsim.clock import NEVER
from wsnsim.radio.frames import BYTE_US, SIFS_US, compute_spacing_us, split_wire_bytes
from wsnsim.radio.mac.base import Load, MacContext, RadioStates, RoundProfile
from wsnsim.radio.mac.compiled import NEVER_INT64, CompiledMac, FrameKernels

EMPTY_SLOT_US = 160 + SIFS_US
"""A listener waits for a preamble and delimiter (5 bytes), and the short spacing follows."""


class TdmaMac(CompiledMac, name="tdma"):
    """In a round, a radio is on for its own message, and for each neighbor's message or empty slot.

    A single frame waits for all earlier frames that it could meet at any radio, and for the spacing after them. If
    it requests an acknowledgment, it reserves the channel around its receiver too, until that would have ended.
    """

    is_collision_free = True

    def __init__(self, context: MacContext, radios: RadioStates) -> None:
        from wsnsim.radio.mac.slots import assign_slots

        super().__init__(context, radios)
        self.slots = assign_slots(self.network)
        self._radio_views: tuple[memoryview, memoryview] | None = None
        """The copies of `awake_from_ns` and `terminated_ns` in `frame_state`, once that exists."""

    def set_load(self, load: Load) -> RoundProfile:
        transmit_us, idle_us, slot_us = self._compute_slot_times_us(load)
        receive_us, incoming_idle_us = self.receivers.sum_incoming(transmit_us, idle_us) * load.is_listening
        listen_us = idle_us * (load.frame_counts > 0) + incoming_idle_us
        return RoundProfile(int(slot_us.sum()), (transmit_us, receive_us, listen_us))

    def compute_frame_starts_us(self, load: Load) -> np.ndarray:
        _, idle_us, slot_us = self._compute_slot_times_us(load)
        frame_counts, indices = np.maximum(load.frame_counts, 1), np.arange(load.frame_counts.max())[:, None]
        earlier_bytes = split_wire_bytes(load.wire_bytes, frame_counts, indices)[1]
        offsets_us = earlier_bytes * BYTE_US + indices * (idle_us // frame_counts)
        return ((slot_us.cumsum() - slot_us)[self.slots] + offsets_us)[None]

    def _compute_slot_times_us(self, load: Load) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each sensor's time on air and idle time in its slot under `load`, and the duration of each slot."""
        frame_counts, wire_bytes, _ = load
        spacing_us = frame_counts * compute_spacing_us(wire_bytes // np.maximum(frame_counts, 1))
        transmit_us, idle_us = BYTE_US * wire_bytes, np.where(frame_counts, spacing_us, EMPTY_SLOT_US)
        slot_us = np.zeros(self.slots.max() + 1, transmit_us.dtype)
        np.maximum.at(slot_us, self.slots, transmit_us + idle_us)  # A slot lasts as long as the longest message in it.
        return transmit_us, idle_us, slot_us

    @property
    def frame_kernels(self) -> FrameKernels:
        from wsnsim.radio.mac.tdma_kernel import FRAME_KERNELS

        return FRAME_KERNELS

    def _create_frame_state(self) -> Any:
        from wsnsim.radio.mac.tdma_kernel import create_state

        state = create_state(self.receivers, self.slots)
        self._radio_views = state.radios["awake_from_ns"].data, state.radios["terminated_ns"].data
        self._copy_radio_states(state.radios)
        return state

    def _copy_radio_states(self, radios: np.ndarray) -> None:
        radios["awake_from_ns"] = list(map(self._convert_time, self.radios.awake_from_ns))
        radios["terminated_ns"] = list(map(self._convert_time, self.radios.terminated_ns))

    def _convert_time(self, time_ns: int) -> int:
        """Return `time_ns` as a time of `frame_state`, clipped to its range."""
        return NEVER_INT64 if time_ns == NEVER else min(max(time_ns - self._origin_ns, 0), NEVER_INT64 - 1)

    def update_radio(self, sensor: int, is_awake: bool, now_ns: int) -> None:
        if self._radio_views:
            self._radio_views[0][sensor] = self._convert_time(self.radios.awake_from_ns[sensor])
            self._radio_views[1][sensor] = self._convert_time(self.radios.terminated_ns[sensor])

    def _advance_origin(self, now_ns: int) -> None:
        state = self.frame_state
        if not state.reservations[0]["value"]:  # With frames pending, the clock has not jumped, and there is time left.
            shift_ns, self._origin_ns = min(now_ns - self._origin_ns, NEVER_INT64), now_ns
            state.radios["idle_from_ns"] = np.maximum(state.radios["idle_from_ns"] - shift_ns, 0)
            self._copy_radio_states(state.radios)

    def drain_receive_us(self) -> np.ndarray:
        return super().drain_receive_us() if self._radio_views else np.zeros(self.network.sensor_count, np.int64)

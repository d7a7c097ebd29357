"""Unslotted CSMA/CA of IEEE 802.15.4. The state machine is in `csma_kernel`."""

from functools import cached_property
from typing import Any

import numpy as np

from wsnsim.clock import NEVER, NS_PER_S, NS_PER_US
from wsnsim.errors import RunError
from wsnsim.radio.frames import BYTE_US
from wsnsim.radio.mac.base import Load, MacContext, RadioStates, RoundProfile, RoundUsage
from wsnsim.radio.mac.compiled import CompiledMac, FrameKernels
from wsnsim.radio.outcomes import RECEIVED, TERMINATED_IN_FRAME


class CsmaMac(CompiledMac, name="csma"):
    """Each round has a state machine that starts at time 0. That of single frames follows the run's clock."""

    def __init__(self, context: MacContext, radios: RadioStates) -> None:
        from wsnsim.radio.mac import csma_kernel

        super().__init__(context, radios)
        self._kernel = csma_kernel

    @cached_property
    def _round_state(self) -> Any:
        return self._kernel.create_state(self.context)

    @property
    def frame_kernels(self) -> FrameKernels:
        return self._kernel.FRAME_KERNELS

    def _create_frame_state(self) -> Any:
        state = self._kernel.create_state(self.context)
        state.radios["is_awake"] = [terminated_ns == NEVER for terminated_ns in self.radios.terminated_ns]
        state.radios["has_departed"] = ~state.radios["is_awake"]
        return state

    def set_load(self, load: Load) -> RoundProfile:
        self._messages = frame_counts, wire_bytes = load.frame_counts.astype(np.int64), load.wire_bytes.astype(np.int64)
        self._round_state.radios["is_awake"] = load.is_listening | (frame_counts > 0)
        max_wait_us = self._kernel.MAX_WAIT_US + self._round_state.jitter_us
        return RoundProfile(int((frame_counts * max_wait_us + wire_bytes * BYTE_US).max()))

    def run_rounds(self, first_round: int, outcomes: np.ndarray) -> RoundUsage:
        radios = self._round_state.radios
        radios["transmit_us"] = radios["receive_us"] = 0
        start_us = np.zeros((*outcomes.shape[:2], len(radios) * self.records_starts), np.int64)
        per_round = self._kernel.run_rounds(self._round_state, first_round, *self._messages, outcomes, start_us)
        return RoundUsage(per_round, np.array([radios["transmit_us"], radios["receive_us"]]), start_us)

    def _advance_origin(self, now_ns: int) -> None:
        if 2 * -(-now_ns // NS_PER_US) > self._kernel.MAX_TIME_US:
            limit_s = self._kernel.MAX_TIME_US / 2e6
            raise RunError(f"under csma the clock ends at {limit_s:.3g} s, not {now_ns / NS_PER_S:g}")

    def update_radio(self, sensor: int, is_awake: bool, now_ns: int) -> None:
        radios, has_departed = self.frame_state.radios, self.radios.awake_from_ns[sensor] == NEVER
        radios["has_departed"][sensor] = has_departed
        if is_awake:
            radios["is_awake"][sensor] = True
            return
        if has_departed:
            offsets, outcomes = self.network.link_offsets, self.frame_outcomes
            incoming = self._sender_ranks[offsets[sensor] : offsets[sensor + 1]]
            outcomes[incoming[outcomes[incoming] == RECEIVED]] = TERMINATED_IN_FRAME
        self._kernel.switch_off(radios, sensor, min(now_ns // NS_PER_US, self._kernel.MAX_TIME_US), self.frame_outcomes)

    @cached_property
    def _sender_ranks(self) -> np.ndarray:
        """For each link of the network, its index in sender order."""
        return np.argsort(self.receivers.sender_order)

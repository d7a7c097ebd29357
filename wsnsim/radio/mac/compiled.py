"""MACs whose single frames are compiled, so that the link layer's kernel calls them without Python."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wsnsim.radio.mac.base import Mac, Transmission

NEVER_INT64 = 2**62
"""`NEVER` in a kernel, whose times are 64-bit integers."""
MAX_KERNEL_NS = 2**60
"""Up to this time, kernels can take the clock as it is: about 36 years."""
FRAME_REQUEST = np.dtype([("sender", "i8"), ("frame_bytes", "i8"), ("ack_sender", "i8")])
"""`ack_sender` is the receiver of a frame that requests an acknowledgment, and otherwise -1."""


class FrameKernels(NamedTuple):
    """The methods of `Mac` with the same names. Each takes the MAC's `frame_state` first, and does not allocate."""

    enqueue_frames: Callable[..., None]
    """Takes an array of `FRAME_REQUEST`, the number of its entries to use, and the time."""
    enqueue_ack: Callable[..., None]
    start_spacing: Callable[..., None]
    poll_frame: Callable[..., tuple[int, int, int, int]]
    """Returns the sender, the size or 0 if there is no frame, the start and the end. These two are equal if the frame
    was dropped, and -1 if its sender had failed. The MAC's outcomes are then in `frame_outcomes`."""


class CompiledMac(Mac, name=None):
    """Its methods for single frames call `frame_kernels`. A subclass may override them, at the cost of speed."""

    supports_acks = True
    _origin_ns = 0
    """The time that is 0 in `frame_state`. It changes only after `MAX_KERNEL_NS`."""

    @property
    @abstractmethod
    def frame_kernels(self) -> FrameKernels:
        """The compiled functions on `frame_state`."""

    @abstractmethod
    def _create_frame_state(self) -> Any:
        """Return the `frame_state`: a named tuple with `outcomes`, and `radios` that have a field `receive_us`."""

    @cached_property
    def frame_state(self) -> Any:
        """The arrays of single frames, which exist from the first use on."""
        return self._create_frame_state()

    @cached_property
    def frame_outcomes(self) -> np.ndarray:
        """The outcomes of each sender's latest frame, by link in sender order."""
        return self.frame_state.outcomes.ravel()

    @property
    def has_overrides(self) -> bool:
        """Whether a subclass has replaced a method that `frame_kernels` stand for."""
        return any(getattr(type(self), name) is not getattr(CompiledMac, name) for name in FrameKernels._fields)

    def enqueue_frames(self, frames: list[tuple[int, int]], now_ns: int) -> None:
        if now_ns - self._origin_ns > MAX_KERNEL_NS:
            self._advance_origin(now_ns)
        requests, ack_requests = self._requests, self.radios.ack_requests
        for index, (sender, size) in enumerate(frames):
            requests[index] = sender, size, ack_requests.get(sender, -1)
        self._bound_kernels.enqueue_frames(len(frames), now_ns - self._origin_ns)

    def enqueue_ack(self, sender: int, now_ns: int) -> None:
        self._bound_kernels.enqueue_ack(sender, now_ns - self._origin_ns)

    def start_spacing(self, sender: int, size: int, now_ns: int) -> None:
        self._bound_kernels.start_spacing(sender, size, now_ns - self._origin_ns)

    def poll_frame(self, until_ns: int) -> Transmission | None:
        origin_ns = self._origin_ns
        sender, size, start_ns, end_ns = self._bound_kernels.poll_frame(min(until_ns - origin_ns, NEVER_INT64))
        if not size:
            return None
        if end_ns < 0:
            return sender, size, False, 0, None, None
        outcomes = self.frame_outcomes.data[self.receivers.get_links(sender)]
        return sender, size, start_ns < end_ns, origin_ns + start_ns, origin_ns + end_ns, outcomes

    @abstractmethod
    def _advance_origin(self, now_ns: int) -> None:
        """Keep the times of `frame_state` within 64 bits, now that `now_ns` is over `MAX_KERNEL_NS` from its origin."""

    def get_receive_us(self, sensor: int) -> int:
        return int(self.frame_state.radios["receive_us"][sensor])

    def drain_receive_us(self) -> np.ndarray:
        radios = self.frame_state.radios
        receive_us, radios["receive_us"] = radios["receive_us"].copy(), 0
        return receive_us

    @cached_property
    def _requests(self) -> np.ndarray:
        return np.zeros(self.network.sensor_count, FRAME_REQUEST)

    @cached_property
    def _bound_kernels(self) -> FrameKernels:
        from wsnsim.jit.binding import bind_kernel

        kernels, state = self.frame_kernels, (self.frame_state,)
        return FrameKernels(
            bind_kernel(kernels.enqueue_frames, (*state, self._requests), (0, 0)),
            bind_kernel(kernels.enqueue_ack, state, (0, 0)),
            bind_kernel(kernels.start_spacing, state, (0, 0, 0)),
            bind_kernel(kernels.poll_frame, state, (0,)),
        )

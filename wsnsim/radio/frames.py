"""IEEE 802.15.4 frames at 2.4 GHz: how many a payload takes, and for how long."""

from dataclasses import dataclass
from typing import Any

import numpy as np

MAX_PAYLOAD_BYTES = 116
"""aMaxPHYPacketSize (127) less 9 bytes of MAC header with short addresses and 2 of checksum."""
OVERHEAD_BYTES = 17
"""Those 11 bytes, and 6 of preamble, delimiter and length."""
FULL_FRAME_BYTES = MAX_PAYLOAD_BYTES + OVERHEAD_BYTES
BYTE_US = 32
"""At 250 kbit/s."""
NUMBER_BYTES = 8
SIFS_US, LIFS_US = 192, 640
"""The short and the long inter-frame spacing: 12 and 40 symbols."""
MAX_SIFS_BYTES = 24
"""aMaxSIFSFrameSize (18 bytes of MAC frame), and 6 of preamble, delimiter and length."""
TURNAROUND_US = 192
"""aTurnaroundTime: from a clear channel assessment to the frame, and from a frame's end to its acknowledgment."""
ACK_BYTES = 11
"""An acknowledgment on air: 5 bytes of MAC frame. It is shorter than any data frame, so its size identifies it."""
ACK_TIMEOUT_US = 864
"""macAckWaitDuration: 54 symbols from the end of a frame."""


def count_frames(payload_bytes: Any) -> Any:
    """Return the frames that hold `payload_bytes`. An empty payload takes one."""
    return np.maximum(1, -(-payload_bytes // MAX_PAYLOAD_BYTES))


def count_wire_bytes(frame_count: Any, payload_bytes: Any) -> Any:
    """Return the bytes on air of `payload_bytes` in `frame_count` frames."""
    return payload_bytes + OVERHEAD_BYTES * frame_count


def split_wire_bytes(wire_bytes: Any, frame_count: Any, index: Any) -> tuple[Any, Any]:
    """Return the size of frame `index` of `wire_bytes` in `frame_count` frames, and the bytes before that frame.

    The frames differ by at most one byte, and the longer ones come last.
    """
    size, remainder = np.divmod(wire_bytes, frame_count)
    longer_count = index - (frame_count - remainder)
    return size + (longer_count >= 0), size * index + np.maximum(longer_count, 0)


def compute_spacing_us(wire_bytes: Any) -> Any:
    """Return the inter-frame spacing after a frame of `wire_bytes`, PHY header included.

    Takes an integer or an array, and `csma_kernel` compiles it.
    """
    return SIFS_US + (LIFS_US - SIFS_US) * (wire_bytes > MAX_SIFS_BYTES)


@dataclass(frozen=True)
class VectorFraming:
    """A vector split into self-contained frames: no element spans two, so each frame is usable alone."""

    width: int
    number_bytes: int = NUMBER_BYTES
    has_denominators: bool = False
    """Whether each frame carries one more number, which ratio consensus divides by."""

    @property
    def elements_per_frame(self) -> int:
        return MAX_PAYLOAD_BYTES // self.number_bytes - self.has_denominators

    @property
    def frame_count(self) -> int:
        return -(-self.width // self.elements_per_frame)

    @property
    def payload_bytes(self) -> int:
        return (self.width + self.has_denominators * self.frame_count) * self.number_bytes


FLOOD_HEADER_BYTES = 4
"""A flood fragment holds its origin's short address and its own index."""
FLOOD_FRAGMENT_BYTES = MAX_PAYLOAD_BYTES - FLOOD_HEADER_BYTES


def count_flood_fragments(payload_bytes: Any) -> Any:
    """Return the fragments into which a flood splits `payload_bytes`, so that each fits a frame."""
    return np.maximum(1, -(-payload_bytes // FLOOD_FRAGMENT_BYTES))

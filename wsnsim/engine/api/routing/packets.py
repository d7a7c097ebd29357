"""The routing tree's packets. Each fits one frame, and holds no real numbers, so noise does not affect it."""

import struct
from dataclasses import dataclass

from wsnsim.engine.api.types import SensorId
from wsnsim.radio.frames import MAX_PAYLOAD_BYTES

BEACON, SOLICIT, PROBE, JOIN, POLL, REPORT, REPLY, READING = range(8)
"""The message types. The first two are broadcasts, and the others are acknowledged unicasts."""
FIRST_FRAGMENT, LAST_FRAGMENT = 1, 2
UNFRAGMENTED = FIRST_FRAGMENT | LAST_FRAGMENT

HEADER_BYTES = 4
"""One byte each for the type with the fragment flags, the epoch, the call number and the link's sequence number."""
FRAGMENT_BYTES = MAX_PAYLOAD_BYTES - HEADER_BYTES
BEACON_BODY = struct.Struct("<fIB")
"""The sender's path cost, its depth, and the number of rebuilds in this call. Its parent's id may follow."""

OPERATOR_MASK, EXPECTS_RESULT, IS_CONFIRMATION, IS_DAMAGED = 0x07, 0x08, 0x10, 0x20
"""The first byte of a `REPORT`. A count of sensors and their combined data follow."""
IS_FINAL, IS_SCATTERED = 0x01, 0x02
"""The first byte of a `REPLY`. The result follows."""


@dataclass(slots=True)
class RoutingPacket:
    """A frame's payload, which all receivers share. It takes `HEADER_BYTES` and its `body` on air.

    The class stands for a dispatch value, by which `receive` tells it from users' messages.
    """

    sender: SensorId
    """From the MAC's header."""
    type: int
    epoch: int
    call_number: int
    body: bytes
    sequence_number: int = 0
    """With `epoch` and `call_number`, it is modulo 256."""
    fragment_flags: int = UNFRAGMENTED


def subtract_serial_numbers(first: int, second: int) -> int:
    """Return `first - second` for numbers modulo 256, from -128 to 127."""
    return (first - second + 128) % 256 - 128

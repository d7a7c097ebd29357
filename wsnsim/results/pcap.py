"""IEEE 802.15.4 frames as the records of a pcap file."""

import struct

import numpy as np

from wsnsim.engine.link.tracer import ACK, BROADCAST
from wsnsim.jit import compile_kernel

_PHY_HEADER_BYTES, _RECORD_HEADER_BYTES, _MAX_FRAME_BYTES = 6, 16, 127
_LINK_TYPE = 195
"""LINKTYPE_IEEE802_15_4_WITHFCS."""
FILE_HEADER = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, _MAX_FRAME_BYTES, _LINK_TYPE)
_DATA_CONTROL, _ACK_REQUEST, _ACK_CONTROL = 0x8841, 0x20, 0x0002
_PAN_ID, _BROADCAST_ADDRESS, _ADDRESS_COUNT = 0xABCD, 0xFFFF, 0xFFFE
_NOT_LOWPAN = 0x3F
"""The first byte of each payload, so that no dissector takes it for 6LoWPAN or ZigBee. The rest are zeros."""


def assign_addresses(ids: np.ndarray) -> np.ndarray:
    """Return each sensor's short address: its entry of `ids` if all are valid addresses, and else its index."""
    if ids.dtype.kind in "iu" and ids.min() >= 0 and ids.max() < _ADDRESS_COUNT:
        return ids.astype(np.int64)
    return np.arange(len(ids)) % _ADDRESS_COUNT


def encode_records(frames: np.ndarray, addresses: np.ndarray) -> np.ndarray:
    """Return the bytes of a record for each of `frames`, whose sensors have the short `addresses`."""
    times_us = np.rint(frames["time_s"] % 2**32 * 1e6).astype(np.int64)
    return _encode_records(frames, times_us, addresses, _CHECKSUM_TABLE)


def _build_checksum_table() -> np.ndarray:
    """Return the remainder of each byte by x¹⁶ + x¹² + x⁵ + 1, least significant bit first."""
    table = np.arange(256)
    for _ in range(8):
        table = table >> 1 ^ 0x8408 * (table & 1)
    return table


_CHECKSUM_TABLE = _build_checksum_table()


@compile_kernel
def _encode_records(frames: np.ndarray, times_us: np.ndarray, addresses: np.ndarray, table: np.ndarray) -> np.ndarray:
    data, offset = np.zeros(len(frames) * (_RECORD_HEADER_BYTES + _MAX_FRAME_BYTES), np.uint8), 0
    for index in range(len(frames)):
        frame = frames[index]
        length = frame["size"] - _PHY_HEADER_BYTES
        for value in (times_us[index] // 10**6, times_us[index] % 10**6, length, length):
            offset = _write_integer(data, offset, value, 4)
        start, checksum_offset = offset, offset + length - 2
        control = _ACK_CONTROL if frame.kind == ACK else _DATA_CONTROL | _ACK_REQUEST * frame.requests_ack
        offset = _write_integer(data, offset, control | np.int64(frame.sequence) << 16, 3)
        if frame.kind != ACK:
            destination = _BROADCAST_ADDRESS if frame.addressee == BROADCAST else addresses[frame.addressee]
            for value in (_PAN_ID, destination, addresses[frame.sender]):
                offset = _write_integer(data, offset, value, 2)
            data[offset] = _NOT_LOWPAN  # Without a payload, the checksum overwrites it.
        checksum = 0
        for position in range(start, checksum_offset):
            checksum = checksum >> 8 ^ table[(checksum ^ data[position]) & 255]
        offset = _write_integer(data, checksum_offset, checksum, 2)
    return data[:offset]


@compile_kernel
def _write_integer(data: np.ndarray, offset: int, value: int, byte_count: int) -> int:
    """Write `value` to `data` at `offset` in `byte_count` little-endian bytes, and return the offset after them."""
    for index in range(byte_count):
        data[offset + index] = value >> 8 * index & 255
    return offset + byte_count

"""The calls on the tree, as conversions between their arguments and the router's bytes.

The first three are the methods of `Sensor`. `reduce_all` and `scatter_results` join an upward call and its
`disseminate` in one, which halves the passes. Each takes the `Sensor`, and is used with `yield from`.
"""

from collections.abc import Callable, Mapping
from itertools import batched
from operator import itemgetter
from typing import Any

import numpy as np

from wsnsim.clock import NS_PER_S, convert_to_ns
from wsnsim.engine.api.payloads import freeze_payload
from wsnsim.engine.api.routing.operators import AGGREGATES, CONCATENATE, COUNT
from wsnsim.engine.api.routing.router import MAX_WAIT_NS, TreeCall
from wsnsim.engine.api.routing.serialization import decode_payload, encode_payload, iterate_payloads
from wsnsim.engine.api.types import SensorId, Steps
from wsnsim.errors import format_suggestion

_MAX_TIMEOUT_S = MAX_WAIT_NS / NS_PER_S / 10

type Collected = dict[SensorId, Any]
"""Payloads by their origin, in ascending id order."""


def collect_payloads(sensor: Any, payload: Any, timeout: float = 0.0) -> Steps[Collected | None]:
    """Return every sensor's `payload` that is not None at the sink, and None elsewhere."""
    data = b"" if payload is None else _encode_record(sensor, payload)
    total = yield from _run_call(sensor, TreeCall(CONCATENATE, data, timeout_ns=_convert_timeout(timeout)))
    return _sort_records(_decode_records(total)) if is_sink(sensor) else None


def aggregate_values(sensor: Any, value: np.ndarray, operator: str, timeout: float = 0.0) -> Steps[Any]:
    """Return every sensor's `value` combined by `operator` at the sink, and None elsewhere."""
    total = yield from _run_call(
        sensor, TreeCall(*_encode_operand(value, operator), timeout_ns=_convert_timeout(timeout))
    )
    return _decode_total(total) if is_sink(sensor) else None


def disseminate_payload(sensor: Any, payload: Any, timeout: float = 0.0) -> Steps[Any]:
    """Return the sink's `payload`. That of other sensors is ignored."""
    data = _encode(payload if is_sink(sensor) else None)
    call = TreeCall(COUNT, respond=lambda *_: data, timeout_ns=_convert_timeout(timeout))
    return decode_payload((yield from _run_call(sensor, call)))[0]


def reduce_all(sensor: Any, value: np.ndarray, operator: str, finish: Callable[[Any, int], Any]) -> Steps[Any]:
    """Return the sink's payload `finish(total, sensor_count)`, where `total` combines each `value` by `operator`."""
    call = TreeCall(
        *_encode_operand(value, operator), lambda total, count: _encode(finish(_decode_total(total), count))
    )
    return decode_payload((yield from _run_call(sensor, call)))[0]


def count_sensors(sensor: Any) -> Steps[int]:
    """Return the number of sensors, without using the configured one."""
    call = TreeCall(COUNT, respond=lambda _, count: encode_payload(count), knows_size=False)
    return decode_payload((yield from _run_call(sensor, call)))[0]


def scatter_results(sensor: Any, payload: Any, compute: Callable[[Collected], Mapping[SensorId, Any]]) -> Steps[Any]:
    """Return this sensor's entry of `compute(payloads)`, which the sink calls with every sensor's `payload`.

    Entries are padded to the length of the longest. The sink calls `compute` again after a repair.
    """

    def respond(total: bytes, count: int) -> bytes:
        records = _decode_records(total)
        results = compute(_sort_records(records))
        parts = [_encode(results[id_]) for id_, _ in records]
        size = max(map(len, parts))
        return b"".join(part.ljust(size, b"\0") for part in parts)

    call = TreeCall(CONCATENATE, _encode_record(sensor, payload), respond, is_scattered=True)
    return decode_payload((yield from _run_call(sensor, call)))[0]


def is_sink(sensor: Any) -> bool:
    """Return whether `sensor` is the root of the tree."""
    return sensor.id == sensor._requests.tree.get_sink()


def _run_call(sensor: Any, call: TreeCall) -> Steps[bytes]:
    return sensor._requests.tree.get_router(sensor, call.knows_size).run_call(call)


def _convert_timeout(timeout: float) -> int:
    if not 0 <= timeout <= _MAX_TIMEOUT_S:
        raise ValueError(f"a call on the tree takes a timeout from 0 to {_MAX_TIMEOUT_S:,.0f} seconds, not {timeout!r}")
    return convert_to_ns(timeout)


def _encode(payload: Any) -> bytes:
    return encode_payload(None if payload is None else freeze_payload(payload)[0])


def _encode_record(sensor: Any, payload: Any) -> bytes:
    return encode_payload(sensor.id) + _encode(payload)


def _decode_records(total: bytes) -> list[tuple[Any, ...]]:
    return list(batched(iterate_payloads(total), 2, strict=True))


def _sort_records(records: list[Any]) -> Collected:
    return dict(sorted(records, key=itemgetter(0)))


def _encode_operand(value: np.ndarray, operator: str) -> tuple[int, bytes]:
    """Return the code of `operator`, and `value` encoded. The terms of a sum are widened to 64 bits."""
    if not isinstance(operator, str) or operator not in AGGREGATES:
        raise ValueError(f"aggregate() has no operator {operator!r}; {format_suggestion(operator, AGGREGATES)}")
    if operator == "sum":
        if value.dtype.kind == "u" and value.max() >= 2**63:
            raise ValueError(f"aggregate() sums integers below 2**63, not {value.max()}; pass floats")
        value = value.astype(float if value.dtype.kind == "f" else np.int64, copy=False)
    return AGGREGATES[operator], encode_payload(value[()])


def _decode_total(total: bytes) -> Any:
    value = decode_payload(total)[0]
    return value.copy() if value.ndim else value.item()

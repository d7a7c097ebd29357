"""How a sensor combines its own data with that of its children. Data are encoded payloads."""

import numpy as np

from wsnsim.engine.api.routing.serialization import decode_payload, encode_payload
from wsnsim.errors import TreeError

COUNT, CONCATENATE, SUM, MINIMUM, MAXIMUM = range(5)
"""`COUNT` has no data: every report holds a count of sensors."""
AGGREGATES = {"sum": SUM, "min": MINIMUM, "max": MAXIMUM}
CALL_NAMES = ("disseminate()", "collect()", *(f"aggregate() with operator {name!r}" for name in AGGREGATES))
"""By operator."""
_UFUNCS = {SUM: np.add, MINIMUM: np.minimum, MAXIMUM: np.maximum}


def combine_data(operator: int, parts: list[bytes]) -> bytes:
    """Return `parts` combined by `operator`. Raises `TreeError` if their shapes differ or an integer sum overflows."""
    if operator <= CONCATENATE or len(parts) <= 1:
        return b"".join(parts)
    total = decode_payload(parts[0])[0]
    for part in parts[1:]:
        value = decode_payload(part)[0]
        if value.shape != total.shape:
            raise TreeError(f"aggregate() needs one shape at all sensors, but got {total.shape} and {value.shape}")
        with np.errstate(over="ignore", invalid="ignore"):
            previous, total = total, _UFUNCS[operator](total, value)
        if operator == SUM and total.dtype.kind == "i" and ((previous ^ total) & (value ^ total) < 0).any():
            raise TreeError("the sum of aggregate() overflows 64-bit integers; pass floats")
    return encode_payload(total)

"""The inputs and results of `average` and `maximum`. This module must not import Numba."""

from collections.abc import Callable
from typing import Any

import numpy as np

from wsnsim.engine.api.requests import PendingCollective
from wsnsim.engine.kernel.buffers import BufferPool
from wsnsim.errors import RunError
from wsnsim.network.graph import Network

MAX_REAL_MAGNITUDE = 1e150
_MAX_INTEGER_MAGNITUDE = 2**53


class VectorOperands:
    """The validated `inputs` of a call: a float64 row per member, in order of sensor index."""

    def __init__(self, call: PendingCollective, network: Network, round_index: int, pool: BufferPool) -> None:
        signature, member_count = call.signature, len(call.inputs)
        self._shape, self._sensor_count = signature.shape, network.sensor_count
        self._dtype = np.result_type(*call.dtypes if signature.integer_bytes else [float])
        rows = np.fromiter(call.inputs.values(), f"V{8 * signature.element_count}", member_count)
        order = np.fromiter(call.inputs, int, member_count).argsort(kind="stable")
        self.inputs = pool.allocate_array((member_count, signature.element_count))
        rows.take(order, out=self.inputs.view(rows.dtype)[:, 0], mode="clip")  # The default mode copies `out`.
        limit = _MAX_INTEGER_MAGNITUDE if signature.integer_bytes else MAX_REAL_MAGNITUDE
        is_valid = (self.inputs < limit) & (self.inputs > -limit)
        if signature.name == "maximum":
            is_valid |= self.inputs == -np.inf
        if not is_valid.all():
            row, column = np.argwhere(~is_valid)[0]
            raise RunError(
                f"sensor {network.ids[sorted(call.inputs)[row]]}, after round {round_index}: "
                f"{signature.name}() was given {self.inputs[row, column]:g}; "
                f"it needs finite numbers under {limit:.0e}"
            )

    def build_result_getter(self, sensors: np.ndarray, estimates: np.ndarray) -> Callable[[int], Any]:
        """Return a function from each of `sensors` to its `estimates`, typed like the input."""
        results = rows = np.ascontiguousarray(estimates, self._dtype).reshape(-1, *self._shape)
        if len(sensors) < self._sensor_count:
            results = np.zeros((self._sensor_count, *self._shape), self._dtype)
            results[sensors] = rows
        return (lambda index: results[index].copy()) if self._shape else results.item

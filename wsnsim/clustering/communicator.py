"""Collective operations of a clustering algorithm, in the style of an MPI communicator.

An algorithm is written once against `Communicator`. It then runs on sensors that hold one point each and communicate,
or on a single node that holds all points.
"""

from collections.abc import Generator
from typing import Any

import numpy as np

type Steps[T] = Generator[Any, Any, T]


class Communicator:
    """The communicator of a single node. A sensor's subclass makes consensus calls."""

    node_count = 1

    def reduce_max(self, integers: np.ndarray) -> Steps[np.ndarray]:
        """Return the element-wise maximum of all nodes' `integers`."""
        yield from ()
        return integers

    def broadcast_value(self, value: np.ndarray) -> Steps[np.ndarray]:
        """Return, for each element, the `value` of the one node that does not pass -inf."""
        yield from ()
        return value

    def reduce_mean(self, value: np.ndarray, bound: float | None = None) -> Steps[np.ndarray]:
        """Return the mean of all nodes' `value`, whose expected magnitude is up to `bound`."""
        yield from ()
        return value

    def reduce_sum(self, value: np.ndarray, bound: float) -> Steps[np.ndarray]:
        """Return the sum of all nodes' `value`, whose expected magnitude is up to `bound`."""
        mean = yield from self.reduce_mean(value, bound)
        with np.errstate(over="ignore"):
            return self.node_count * mean

    def reduce_all(self, condition: bool) -> Steps[bool]:
        """Return whether `condition` is true on all nodes."""
        return not (yield from self.reduce_max(np.array([not condition])))[0]


def run_locally[T](steps: Steps[T]) -> T:
    """Return the result of the generator `steps`, which uses a single-node `Communicator`."""
    try:
        raise RuntimeError(f"a single-node computation yielded the request {next(steps)!r}")
    except StopIteration as stop:
        return stop.value

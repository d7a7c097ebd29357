"""What sensors have asked of the scheduler, and wait for."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
import simpy

from wsnsim.clock import Clock
from wsnsim.engine.api.endpoint import Endpoint
from wsnsim.engine.api.reports import LogBuffers, ReportBuffer

SILENT, ABSENT = -1, -2
"""The payload sizes of a sensor that only listens in a round, and of one that takes no part."""


class CollectiveSignature(NamedTuple):
    """What sensors must have in common to be in the same collective call."""

    name: str
    shape: tuple[int, ...] = ()
    integer_bytes: int = 0
    """The size of each element if they are integers, which noise does not reach; else 0."""
    uses_planned_rounds: bool = False
    is_factored: bool = False
    bounds: tuple[float, float] | None = None
    """The configured lowest and highest input of an average."""

    @property
    def element_count(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        call = f"{self.name}()" + (f" with bounds {self.bounds}" if self.bounds else "")
        if self.shape:
            return f"{call} of {' x '.join(map(str, self.shape))} {'integers' if self.integer_bytes else 'reals'}"
        return f"{call} of {'an integer' if self.integer_bytes else 'a real'}" if self.name == "maximum" else call


@dataclass
class PendingCollective:
    """A collective call that some sensors have entered. They wait for its `barrier`."""

    signature: CollectiveSignature
    barrier: Any
    inputs: dict[int, Any] = field(default_factory=dict)
    """By sensor index. Numbers are the bytes of their float64, which take the least memory."""
    dtypes: set[np.dtype] = field(default_factory=set)
    """Of the inputs of a maximum."""
    get_result: Callable[[int], Any] = field(init=False)
    """Returns the result of a sensor index, once the call has ended."""


class Knowledge(Protocol):
    """What a sensor needs of `LocalKnowledge`. Each getter takes the sensor's index."""

    def get_neighbors(self, index: int) -> tuple[int | str, ...]: ...
    def get_weights(self, index: int) -> Mapping[int | str, float]: ...
    def get_network_size(self) -> int: ...
    def get_position(self, index: int) -> np.ndarray | None: ...
    def get_battery_j(self, index: int) -> float | None: ...
    def get_reading(self, index: int) -> np.ndarray: ...
    def move_sensor(self, index: int, position: Any, speed: float) -> None: ...


class RequestTable:
    """Every list is by sensor index, and a sensor accesses only its own entries."""

    tree: Any
    """The run's `TreeService`, which holds each sensor's router."""

    def __init__(
        self,
        sensor_count: int,
        clock: Clock,
        reports: ReportBuffer,
        logs: LogBuffers,
        knowledge: Knowledge,
        create_event: Callable[[], simpy.Event],
        get_endpoint: Callable[[int], Endpoint],
    ) -> None:
        self.clock, self.reports, self.get_endpoint, self._create_event = clock, reports, get_endpoint, create_event
        self.logs, self.knowledge = logs, knowledge
        self.exchange_barrier = create_event()
        """Sensors wait here for a round of `exchange`, and resume with its `Inboxes`."""
        self.outboxes: list[Any] = [None] * sensor_count
        """The payload that each sensor sent last."""
        self.payload_sizes = [ABSENT] * sensor_count
        """The bytes of each payload in the next round of `exchange`."""
        self.collectives: dict[tuple[Any, ...], PendingCollective] = {}

    def open_collective(self, fields: tuple[Any, ...]) -> PendingCollective:
        """Return a new call, whose `CollectiveSignature` has these `fields`."""
        signature = CollectiveSignature(*fields)
        call = self.collectives[signature] = PendingCollective(signature, self._create_event())
        return call

    def cancel_requests(self, indices: list[int]) -> None:
        """Remove the sensors `indices` from the next round and from every call."""
        for index in indices:
            self.payload_sizes[index], self.outboxes[index] = ABSENT, None
            for call in self.collectives.values():
                call.inputs.pop(index, None)
        self.collectives = {signature: call for signature, call in self.collectives.items() if call.inputs}

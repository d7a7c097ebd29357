"""One sensor, as its protocol sees it."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wsnsim.clock import NS_PER_S
from wsnsim.engine.api.diagnostics import UnawaitedCallError
from wsnsim.engine.api.endpoint import Endpoint, Message
from wsnsim.engine.api.factored import FactoredVector
from wsnsim.engine.api.payloads import freeze_payload
from wsnsim.engine.api.requests import SILENT, PendingCollective, RequestTable
from wsnsim.engine.api.routing import calls
from wsnsim.engine.api.routing.link import receive_user_message
from wsnsim.engine.api.routing.packets import RoutingPacket
from wsnsim.engine.api.steps import return_immediately, validate_iterate_input
from wsnsim.engine.api.types import SensorId as SensorId
from wsnsim.engine.api.types import Steps as Steps
from wsnsim.radio.frames import NUMBER_BYTES
from wsnsim.randomness import Seed

type Bounds = tuple[float, float]
type Program = Callable[[Sensor], Any]
_FLOAT64 = np.dtype(float)


class Sensor:
    """A sensor knows its `id`, its `reading` (a 1-D array) and what it has received.

    Setting `phase` to a name counts the following rounds under it.
    """

    # With a `cached_property` set, Python no longer optimizes access to the attributes in `__dict__`.
    __slots__ = "__dict__", "__weakref__", "_endpoint", "_index", "_requests", "_seed", "_unawaited", "id"

    objects: Any = None
    """In ensemble clustering, the objects that it observes."""

    def __init__(self, id: SensorId, reading: np.ndarray, index: int, requests: RequestTable, seed: Seed) -> None:
        self.id = id
        self.reading = reading
        self.phase: str | None = None
        self._index = index
        self._requests = requests
        self._seed = seed
        self._endpoint: Endpoint | None = None
        self._unawaited = ""
        """The name of the call that has been made, until `yield from` starts it."""

    def __repr__(self) -> str:
        return f"Sensor({self.id!r})"

    @cached_property
    def rng(self) -> np.random.Generator:
        """This sensor's own random stream."""
        return self._seed.stream("sensor", self.id)

    @property
    def now(self) -> float:
        """Simulated seconds since the start."""
        return self._requests.clock.now_ns / NS_PER_S

    @cached_property
    def neighbors(self) -> tuple[SensorId, ...]:
        """The ids that it could receive from at deployment, ascending."""
        return self._requests.knowledge.get_neighbors(self._index)

    @cached_property
    def weights(self) -> Mapping[SensorId, float]:
        """The weight of each of its `neighbors`, by `consensus.weights`."""
        return self._requests.knowledge.get_weights(self._index)

    @property
    def network_size(self) -> int:
        """The number of sensors with a reading at deployment."""
        return self._requests.knowledge.get_network_size()

    @property
    def position(self) -> np.ndarray | None:
        """Its current coordinates, or None if the network has none."""
        return self._requests.knowledge.get_position(self._index)

    @property
    def battery_j(self) -> float | None:
        """Its remaining energy, or None without `radio.battery_j`."""
        return self._requests.knowledge.get_battery_j(self._index)

    def read(self) -> np.ndarray:
        """Return its latest reading. It changes under `data.replay`, and with the position under `data: positions`."""
        return self._requests.knowledge.get_reading(self._index)

    def move_to(self, position: ArrayLike, speed: float) -> None:
        """Start a straight move to `position` at `speed`, in position units per second, and return at once."""
        self._requests.knowledge.move_sensor(self._index, position, speed)

    def exchange(self, payload: Any = None) -> Steps[dict[SensorId, Any]]:
        """Broadcast `payload` for one round (None only listens), and return `{sender id: payload}`."""
        if self._unawaited:
            raise UnawaitedCallError(self._unawaited)
        self._unawaited = "exchange"
        return self._await_exchange(payload)

    def _await_exchange(self, payload: Any) -> Steps[dict[SensorId, Any]]:
        self._unawaited = ""
        requests, index = self._requests, self._index
        if type(payload) is float:
            requests.outboxes[index] = payload
            requests.payload_sizes[index] = NUMBER_BYTES
        elif payload is None:
            requests.payload_sizes[index] = SILENT
        else:
            requests.outboxes[index], requests.payload_sizes[index] = freeze_payload(payload)
        inboxes, payloads, lost_senders, offsets = yield requests.exchange_barrier
        if payloads is None:
            return inboxes[index]
        # Copying a dict and filling it takes half as long as building one. Done here, it is still in cache when read.
        inbox = inboxes[index].copy()
        for sender in inbox:
            inbox[sender] = payloads[sender]
        if lost_senders:
            offset = offsets[index]
            while offset < offsets[index + 1]:
                del inbox[lost_senders[offset]]
                offset += 1
        return inbox

    def average(self, x: ArrayLike | FactoredVector, bounds: Bounds | None = None) -> Steps[Any]:
        """Return this sensor's estimate of the mean of all sensors' `x`, a number or an array.

        `bounds` is the expected `(low, high)` of `x`, equal at all sensors. It sets the number format on air, which
        sensors may otherwise have to agree on by counted frames.
        """
        if isinstance(x, FactoredVector):
            return self._await_result(self._join_call(("average", (x.element_count,), 0, False, True, (0.0, 1.0)), x))
        value = _convert_to_array(x, "average")
        signature = "average", value.shape, 0, False, False, None if bounds is None else _validate_bounds(bounds)
        return self._await_result(self._join_call(signature, np.asarray(value, float).tobytes()))

    def maximum(self, x: ArrayLike, assured: bool = False) -> Steps[Any]:
        """Return the largest `x` of all sensors, element by element. -inf stands for no value.

        Integers stay integers, and arrive without noise. An `assured` call takes the planned rounds even where
        `consensus.spread_rounds` is set.
        """
        value = _convert_to_array(x, "maximum")
        signature = "maximum", value.shape, 0 if value.dtype.kind == "f" else value.itemsize, assured, False, None
        call = self._join_call(signature, np.asarray(value, float).tobytes())
        call.dtypes.add(value.dtype)
        return self._await_result(call)

    def flood(self, payload: Any = None, assured: bool = False) -> Steps[Mapping[SensorId, Any]]:
        """Send `payload` to all sensors (None only relays), and return a read-only `{origin id: payload}`.

        It is in order of id, and includes this sensor's own. For `assured`, see `maximum`.
        """
        frozen = (None, SILENT) if payload is None else freeze_payload(payload)
        return self._await_result(self._join_call(("flood", (), 0, assured, False, None), frozen))

    def iterate(
        self, step: Callable[..., None], state: ArrayLike, rounds: int, args: tuple[Any, ...] = ()
    ) -> Steps[np.ndarray]:
        """Broadcast `state`, a 1-D array, in each of `rounds`, and return the final state.

        After each round, `step(state, mixed, *args)` writes the next state in place. `mixed` is the weighted mean of
        this sensor's state and those that it received. `step` may change the arrays in `args`.
        """
        entry = validate_iterate_input(step, state, rounds, args)
        if not entry.round_count:
            return return_immediately(entry.state)
        signature = "iterate", entry.state.shape, 0, False, False, None
        return self._await_result(self._join_call(signature, entry))

    def _join_call(self, signature: tuple[Any, ...], value: Any) -> PendingCollective:
        """Return the call with the fields `signature`, after giving it this sensor's input `value`."""
        if self._unawaited:
            raise UnawaitedCallError(self._unawaited)
        self._unawaited = signature[0]
        call = self._requests.collectives.get(signature) or self._requests.open_collective(signature)
        call.inputs[self._index] = value
        return call

    def _await_result(self, call: PendingCollective) -> Steps[Any]:
        self._unawaited = ""
        # The reference engine resumes the sensor with the rounds that it is to run itself.
        run_rounds = yield call.barrier
        if run_rounds is not None:
            yield from run_rounds(self._index)
        return call.get_result(self._index)

    def send(self, payload: Any, to: SensorId | None = None, ack: bool = False) -> Steps[bool]:
        """Transmit `payload` now, to all neighbors or `to` one, and return whether every frame went on air.

        With `ack`, each frame is retransmitted up to `radio.max_retries` times, and the result is whether `to`
        acknowledged all of them. It receives the message at most once, and may have it although the result is False.
        """
        if self._unawaited:
            raise UnawaitedCallError(self._unawaited)
        self._unawaited = "send"
        return self._await_send(payload, to, ack)

    def _await_send(self, payload: Any, to: SensorId | None, ack: bool) -> Steps[bool]:
        self._unawaited = ""
        endpoint = self._endpoint or self._get_endpoint()
        payload, size = (payload, NUMBER_BYTES) if type(payload) is float else freeze_payload(payload)
        self._requests.outboxes[self._index] = payload
        endpoint.transport.submit_message(endpoint, payload, size, to, ack)
        yield endpoint.wake_event
        return endpoint.is_sent

    def receive(self, timeout: float | None = None) -> Steps[Message | None]:
        """Return the oldest unread message, or the next to arrive; None after `timeout` seconds."""
        if self._unawaited:
            raise UnawaitedCallError(self._unawaited)
        self._unawaited = "receive"
        return self._await_message(timeout)

    def _await_message(self, timeout: float | None) -> Steps[Message | None]:
        self._unawaited = ""
        endpoint = self._endpoint or self._get_endpoint()
        inbox, start_ns = endpoint.inbox, self._requests.clock.now_ns
        if not inbox:
            yield endpoint.start_receive(start_ns, timeout)
            if not inbox:
                return None
        if type(inbox[0][1]) is RoutingPacket:
            return (yield from receive_user_message(endpoint, self._requests.clock, timeout, start_ns))
        return inbox.popleft()

    def sleep(self, seconds: float) -> Steps[None]:
        """Switch the radio off for `seconds`. Frames sent meanwhile are lost."""
        self._begin_call("sleep")
        return self._await_wakeup(seconds)

    def _await_wakeup(self, seconds: float) -> Steps[None]:
        self._unawaited = ""
        yield self._get_endpoint().start_sleep(self._requests.clock.now_ns, seconds)

    @property
    def is_sink(self) -> bool:
        """Whether it is the root of the routing tree, `network.sink`."""
        return calls.is_sink(self)

    def collect(self, payload: Any, timeout: float = 0.0) -> Steps[dict[SensorId, Any] | None]:
        """Send `payload` up the routing tree. Return `{id: payload}` of all sensors at the sink, and None elsewhere.

        A sensor whose `payload` is None has no entry. Where sensors can fail, the sink waits at least `timeout` seconds
        for one that has not entered the call.
        """
        self._begin_call("collect")
        return self._await_steps(calls.collect_payloads(self, payload, timeout))

    def aggregate(self, x: ArrayLike, operator: str = "sum", timeout: float = 0.0) -> Steps[Any]:
        """Return the element-wise `sum`, `min` or `max` of all sensors' `x` at the sink, and None elsewhere.

        Each sensor of the routing tree combines its children's values by `operator`. For `timeout`, see `collect`.
        """
        value = _convert_to_array(x, "aggregate")
        self._begin_call("aggregate")
        return self._await_steps(calls.aggregate_values(self, value, operator, timeout))

    def disseminate(self, payload: Any = None, timeout: float = 0.0) -> Steps[Any]:
        """Return the sink's `payload`, which travels down the routing tree. For `timeout`, see `collect`."""
        self._begin_call("disseminate")
        return self._await_steps(calls.disseminate_payload(self, payload, timeout))

    def _await_steps[T](self, steps: Steps[T]) -> Steps[T]:
        self._unawaited = ""
        return (yield from steps)

    def _get_endpoint(self) -> Endpoint:
        self._endpoint = self._endpoint or self._requests.get_endpoint(self._index)
        return self._endpoint

    def _begin_call(self, name: str) -> None:
        """Mark the call `name` as made. The most frequent calls do the same inline, for speed."""
        if self._unawaited:
            raise UnawaitedCallError(self._unawaited)
        self._unawaited = name

    def report(self, state: ArrayLike) -> None:
        """Record `state` as this sensor's, with the current round and time. It sends nothing."""
        reports = self._requests.reports
        if type(state) is float:
            return reports.add_report(self._index, state)
        if type(state) is not np.ndarray or state.dtype is not _FLOAT64 or not state.size:
            if isinstance(state, (float, int)):
                return self.report(float(state))
            state = _convert_to_array(state, "report").astype(float)
        if state.nbytes > reports.max_state_bytes:
            reports.reserve_state_bytes(state.nbytes)
        reports.add_report(self._index, state.tobytes())

    def log(self, **values: float) -> None:
        """Record each of the named `values`, with the current round and time. It sends nothing."""
        for name, value in values.items():
            if type(value) is not float:
                if (array := np.asarray(value)).size != 1 or array.dtype.kind not in "biuf":
                    raise TypeError(f"log() takes one real number for each name, not {name}={value!r:.60}")
                value = float(array.item())
            self._requests.logs[name].add_report(self._index, value)


def _validate_bounds(bounds: Bounds) -> Bounds:
    low, high = map(float, bounds)
    if not -math.inf < low <= high < math.inf:
        raise ValueError(f"average() takes finite bounds=(low, high) with low <= high, not {bounds}")
    return low, high


def _convert_to_array(x: ArrayLike, call_name: str) -> np.ndarray:
    value = np.asarray(x)
    if value.dtype.kind not in "biuf" or not value.size:
        raise TypeError(f"{call_name}() takes a number or an array of numbers, not {x!r:.60}")
    return value

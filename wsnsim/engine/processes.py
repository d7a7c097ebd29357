"""The sensors' SimPy processes. This is the only module that relies on more than SimPy's public interface.

It sets `Event._ok` and `Event._value`, and expects a process's start and end to pass through `Environment.schedule`.
tests/engine/test_processes.py checks each of these.
"""

from collections.abc import Callable, Sequence
from types import GeneratorType
from typing import Any, NoReturn

import numpy as np
import simpy
from simpy.events import NORMAL, EventPriority, Initialize

from wsnsim.clock import Clock
from wsnsim.data.source import Readings
from wsnsim.engine.api.diagnostics import UnawaitedCallError, describe_exception
from wsnsim.engine.api.requests import RequestTable
from wsnsim.engine.api.sensor import Program, Sensor, Steps
from wsnsim.errors import RunError
from wsnsim.randomness import Seed

_RESUME_BATCH_SIZE = 2**14
"""Processes that end are freed with their batch, and the next batch reuses the memory."""


class SensorProcess(simpy.Process):
    # SimPy sets `_ok` only at the end, when Python would allocate a dict for each process to hold it.
    __slots__ = "_ok", "generator", "sensor"
    sensor: Sensor
    generator: Any


class ProcessManager(simpy.Environment):
    """Processes start, resume and end outside SimPy's queue, which would double the cost of a short one."""

    def __init__(self, ids: np.ndarray, clock: Clock) -> None:
        super().__init__()
        self._ids, self._clock = ids, clock
        self.sensors: list[Any] = [None] * len(ids)
        self.outputs: list[Any] = [None] * len(ids)
        self.has_finished = np.zeros(len(ids), bool)
        self.running_count = 0
        self.on_return: Callable[[int], None] | None = None
        """Called with the index of each sensor that returns."""
        self._processes: list[SensorProcess | None] = [None] * len(ids)
        self._has_queued_events = False
        self._empty_event = self._create_triggered_event(None)

    @property
    def now(self) -> int:
        """The time of the run's clock, in nanoseconds."""
        return self._clock.now_ns

    def schedule(self, event: simpy.Event, priority: EventPriority = NORMAL, delay: float = 0) -> None:
        if type(event) is Initialize:
            self._start_event = event
        elif type(event) is SensorProcess:
            self._finish_process(event)
        else:
            self._has_queued_events = True
            super().schedule(event, priority, delay)

    def start_sensors(
        self, program: Program, readings: Readings, requests: RequestTable, seed: Seed, indices: list[int] | None = None
    ) -> None:
        """Run `program` on the sensors `indices`, by default all, until each first waits. A relay has no program."""
        selection = slice(None) if indices is None else indices
        rows, relays, objects = map(np.ndarray.copy, readings.values[selection]), readings.relays, readings.objects
        ids = self._ids[selection].tolist()
        self.running_count += len(ids)
        self.has_finished[selection] = False
        try:
            for index, id_ in zip(range(len(ids)) if indices is None else indices, ids, strict=True):
                sensor = self.sensors[index] = Sensor(id_, next(rows), index, requests, seed)
                if objects is not None:
                    sensor.objects = objects[index]
                try:
                    generator = None if relays is not None and relays[index] else program(sensor)
                except (Exception, SystemExit) as error:
                    raise self._build_error(describe_exception(error, None, bool(sensor._unawaited)), sensor) from error
                if type(generator) is not GeneratorType:
                    generator = _return_output(generator)
                process = self._processes[index] = SensorProcess(self, generator)
                process.sensor, process.generator = sensor, generator
                self._start_event.callbacks.pop()(self._start_event)
        except RuntimeError as error:
            self._raise_invalid_yield(error)

    def start_relay(self, generator: Steps[None]) -> None:
        """Run `generator` as a process for a relay, until it first waits."""
        self.process(generator)
        self._start_event.callbacks.pop()(self._start_event)

    def resume(self, barrier: simpy.Event, value: Any = None) -> None:
        """Resume the processes that wait for `barrier`, with `value`. The barrier can be used again."""
        callbacks, barrier.callbacks = barrier.callbacks, []
        while len(callbacks) > _RESUME_BATCH_SIZE:
            self.run_callbacks(callbacks[:_RESUME_BATCH_SIZE], value)
            del callbacks[:_RESUME_BATCH_SIZE]
        self.run_callbacks(callbacks, value)

    def run_callbacks(self, callbacks: Sequence[Any], value: Any = None) -> None:
        """Resume the processes of `callbacks` with `value`, from one event."""
        event = self._empty_event if value is None else self._create_triggered_event(value)
        try:
            for callback in callbacks:
                callback(event)
            if self._has_queued_events:
                self._has_queued_events = False
                self.run()
        except RuntimeError as error:
            self._raise_invalid_yield(error)

    def _create_triggered_event(self, value: Any) -> simpy.Event:
        event = simpy.Event(self)
        event._ok, event._value = True, value
        return event

    def terminate_sensors(self, indices: list[int]) -> None:
        """Detach the processes of the sensors `indices` from what they wait for, so that they never resume."""
        terminated = {process for index in indices if (process := self._processes[index])}
        for event in {process.target for process in terminated}:
            event.callbacks[:] = [call for call in event.callbacks if getattr(call, "__self__", None) not in terminated]
        self.running_count -= len(terminated)
        for index in indices:
            self._processes[index] = None

    def release_sensors(self) -> None:
        """Drop all references to the sensors, so that they are freed without the garbage collector."""
        self._processes.clear()
        self.sensors.clear()

    def _build_error(self, message: str, sensor: Sensor) -> RunError:
        """Return an error with `message`, the current round, and the id of `sensor`."""
        return RunError(f"sensor {sensor.id}, after round {self._clock.round_index}: {message}")

    def _finish_process(self, process: SensorProcess) -> None:
        sensor = process.sensor
        if not process.ok or sensor._unawaited:
            error: Any = UnawaitedCallError(sensor._unawaited) if process.ok else process.value
            if not isinstance(error, Exception | SystemExit):
                raise error
            message = describe_exception(error, process.generator.gi_code.co_filename, bool(sensor._unawaited))
            raise self._build_error(message, sensor) from error
        index = sensor._index
        self.outputs[index], self.has_finished[index], self._processes[index] = process.value, True, None
        self.running_count -= 1
        if self.on_return:
            self.on_return(index)

    def _raise_invalid_yield(self, error: RuntimeError) -> NoReturn:
        """If SimPy raised `error` for what a process yielded, that process is still the active one."""
        process = self.active_process
        if not isinstance(process, SensorProcess) or not process.is_alive:
            raise error
        message = "the protocol has a bare `yield`; write `yield from sensor.exchange(...)`"
        raise self._build_error(message, process.sensor) from None


def _return_output(output: Any) -> Steps[Any]:
    yield from ()
    return output

"""Byzantine sensors in `exchange` and `send`. The collective calls forge their own messages."""

from collections.abc import Mapping
from typing import Any

from wsnsim.engine.api.payloads import forge_payload
from wsnsim.engine.api.sensor import Program, Sensor, SensorId, Steps


class ByzantineSensor(Sensor):
    """A sensor that sends `_forged_value` in place of every real number."""

    _forged_value: float

    def _await_exchange(self, payload: Any) -> Steps[dict[SensorId, Any]]:
        return super()._await_exchange(forge_payload(payload, self._forged_value))

    def _await_send(self, payload: Any, *arguments: Any) -> Steps[bool]:
        return super()._await_send(forge_payload(payload, self._forged_value), *arguments)


def wrap_byzantine_program(program: Program, forged_values: Mapping[int, float]) -> Program:
    """Return a program that runs `program`, as a `ByzantineSensor` on the sensor indices in `forged_values`."""

    def start_program(sensor: Any) -> Any:
        if sensor._index in forged_values:
            sensor.__class__, sensor._forged_value = ByzantineSensor, forged_values[sensor._index]
        return program(sensor)

    return start_program if forged_values else program

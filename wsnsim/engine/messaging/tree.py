"""The simulator's side of the routing tree: it configures the routers, runs those of relays, and observes them."""

from functools import cached_property
from typing import Any

import numpy as np

from wsnsim.clock import NEVER, NS_PER_S
from wsnsim.engine.api.requests import RequestTable
from wsnsim.engine.api.routing.router import Router
from wsnsim.engine.api.routing.settings import TreeSettings, configure_tree, survey_links
from wsnsim.engine.api.routing.sink import SinkRouter
from wsnsim.engine.api.sensor import Sensor
from wsnsim.engine.api.types import SensorId, Steps
from wsnsim.engine.link.layer import LinkLayer
from wsnsim.engine.processes import ProcessManager
from wsnsim.errors import TreeError, format_list


class TreeService:
    """It does nothing until a sensor makes a call on the tree."""

    def __init__(
        self,
        link_layer: LinkLayer,
        processes: ProcessManager,
        sink: int | None,
        has_reading: np.ndarray,
        assumptions: set[str],
    ) -> None:
        """Root the tree at the index `sink`, or the first that `has_reading`. Add what it uses to `assumptions`."""
        self._link_layer, self._processes, self._has_reading = link_layer, processes, has_reading
        self._sink_index, self._assumptions = int(has_reading.argmax()) if sink is None else sink, assumptions
        self._ids = link_layer.network.ids
        self._sink = self._ids[self._sink_index : self._sink_index + 1].tolist()[0]
        self._routers: dict[int, Router] = {}

    def get_sink(self) -> SensorId:
        """Return the id of the sink."""
        self._assumptions.add("sink")
        return self._sink

    @cached_property
    def settings(self) -> TreeSettings:
        """What the deployer configures on every sensor."""
        channel = self._link_layer.channel
        self._assumptions |= {"sink", "depth_bound", *(["link_quality"] if channel.is_lossy else [])}
        survey = survey_links(channel, self._sink_index, self._has_reading)
        if survey.has_uniform_links:
            self._assumptions.add("link_symmetry")
        return configure_tree(channel, survey, self._sink_index, int(self._has_reading.sum()))

    def get_router(self, sensor: Sensor, uses_size: bool) -> Router:
        """Return the router of `sensor`, for a call that `uses_size`, the configured number of sensors, or not."""
        if uses_size:
            self._assumptions.add("network_size")
        if (router := self._routers.get(sensor._index)) is None:
            is_first, router_class = not self._routers, SinkRouter if sensor._index == self._sink_index else Router
            router = self._routers[sensor._index] = router_class(sensor, self.settings, self)
            if is_first:
                self._start_relays(sensor._requests, sensor)
        return router

    def _start_relays(self, requests: RequestTable, sensor: Sensor) -> None:
        """Switch on the radios of the live relays, which have no program, and run a router on each."""
        link_layer, processes, now_ns = self._link_layer, self._processes, self._link_layer.clock.now_ns
        if not (relays := np.flatnonzero(~self._has_reading & link_layer.alive).tolist()):
            return
        self._assumptions.add("relay_wakeup")
        remove_sensor = processes.on_return
        assert remove_sensor
        processes.on_return = lambda index: remove_sensor(index) if self._has_reading[index] else None
        for index in relays:
            link_layer.switch_off_radio(index, now_ns)
            link_layer.radios.terminated_ns[index] = NEVER
            link_layer.mac.update_radio(index, True, now_ns)
            relay = Sensor(requests.get_endpoint(index).id, sensor.reading[:0], index, requests, sensor._seed)
            router = self._routers[index] = Router(relay, self.settings, self)
            processes.start_relay(self._run_relay(router, index))

    def _run_relay(self, router: Router, index: int) -> Steps[None]:
        """Run `router` in one call after another, until the relay `index` fails."""
        while True:
            for event in router.run_call(None):
                yield event
                router.link.discard_user_messages()
                if not self._link_layer.alive[index]:
                    yield self._processes.event()

    def check_sink(self, call_count: int) -> None:
        """Raise `TreeError` if the sink has failed before it completed its call number `call_count`, from 0."""
        if self._link_layer.alive[self._sink_index]:
            return
        sink = self._routers.get(self._sink_index)
        if not isinstance(sink, SinkRouter) or sink.decided_count <= call_count:
            raise TreeError(
                f"the sink {self._sink} has failed, so the tree has no root (noticed at {self._format_time()}); "
                "set network.sink to a sensor that survives, or use a method without a root"
            )

    def check_coverage(self, count: int, problem: str | None = None) -> None:
        """Raise `TreeError` if the sink's `count` omits a live sensor, or else with `problem` if that is given."""
        is_expected = self._link_layer.alive & self._has_reading
        is_sufficient = count >= is_expected.sum() and problem is None
        if is_sufficient and not self._link_layer.lifecycle.failed:
            return
        sink, absent, unreached = self._routers.get(self._sink_index), [], []
        call_count = sink.call_count if sink else 0
        for index in np.flatnonzero(is_expected).tolist():
            router = self._routers.get(index)
            if router is None or not router.is_in_call or router.call_count != call_count:
                absent.append(index)
            elif sink and router is not sink and router.reported_epoch != sink.membership.epoch:
                unreached.append(index)
        if is_sufficient and not unreached:  # A contributor that has failed can hide a live sensor in the count.
            return
        if absent and not is_sufficient:
            hint = "; every sensor must make the same calls, and timeout= sets how long the sink waits for a late one"
            problem = f"{self._name_sensors(absent)} did not enter the call on the tree by {self._format_time()}{hint}"
        elif unreached:
            problem = f"no two-way tree exists: {self._name_sensors(unreached)} cannot reach the sink {self._sink}"
            if failed := self._link_layer.lifecycle.failed:
                problem += f" after the failure of {self._name_sensors(failed)}"
        raise TreeError(problem or f"the sink has counted only {count:,} of {is_expected.sum():,} live sensors")

    def build_sensor_columns(self) -> dict[str, Any]:
        """Return the columns `parent` and `depth` of `sensors.csv`, or none if no tree was built."""
        if not self._routers:
            return {}
        parents, depths = np.full((2, len(self._ids)), None)
        for index, router in self._routers.items():
            if router.membership.has_joined and self._link_layer.alive[index]:
                parents[index], depths[index] = router.membership.parent, router.membership.depth
        return {"parent": parents, "depth": depths}

    def _name_sensors(self, indices: list[int]) -> str:
        return f"sensor{'s' * (len(indices) > 1)} {format_list(self._ids[indices])}"

    def _format_time(self) -> str:
        return f"{self._link_layer.clock.now_ns / NS_PER_S:.3g} s"

"""Runs the protocol once on given readings, over the radio or centrally. A periodic scenario does so repeatedly."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from wsnsim.engine.api.counters import COUNTERS
from wsnsim.engine.link.layer import LinkLayer
from wsnsim.engine.observation.views import StateView
from wsnsim.engine.scheduler import ProgressCallback, Scheduler
from wsnsim.protocols.base import Evaluation, RepeatableProtocol
from wsnsim.results.recorder import Columns, Recorder
from wsnsim.results.trace import TraceWriter
from wsnsim.simulation.estimate import count_averaging_rounds
from wsnsim.simulation.evaluation import describe_non_finite, evaluate_run
from wsnsim.simulation.gossip import GossipRun
from wsnsim.simulation.setup import Setup
from wsnsim.simulation.tree import find_sink


class Outcome(NamedTuple):
    """The result of running the protocol once."""

    evaluation: Evaluation
    has_output: np.ndarray
    call_shortfalls: list[str]
    """Those of single collective calls, which a user's metric `converged` replaces."""
    was_checked: bool


class RadioReport(NamedTuple):
    """What the whole run has cost and used."""

    sensor_columns: Columns
    summary: dict[str, Any]
    assumptions: Collection[str]
    tables: Mapping[str, Any]


class Execution(ABC):
    @property
    @abstractmethod
    def now_ns(self) -> int: ...

    @abstractmethod
    def run_protocol(self, setup: Setup) -> Outcome:
        """Run the protocol on the readings of `setup`, from the current time."""

    @abstractmethod
    def sleep_until(self, time_ns: int) -> None:
        """Let time pass until `time_ns`."""

    @abstractmethod
    def finish_run(self) -> RadioReport:
        """End the run, and return its report."""


class DistributedExecution(Execution):
    def __init__(self, setup: Setup, recorder: Recorder, progress: ProgressCallback | None) -> None:
        scenario, plan, protocol = setup.scenario, setup.plan, setup.scenario.protocol
        if plan.settings.stop == "planned":
            # Rounds past the limit are refused before a million sensors have been started.
            count_averaging_rounds(plan, setup.workload or [])
        self._ids = setup.network.ids
        self._link_layer = link_layer = LinkLayer(plan.channel)
        self._trace = TraceWriter(setup.network.ids, scenario.record.max_trace_rows) if scenario.record.trace else None
        link_layer.tracer = self._trace.tracer if self._trace else None
        recorder.get_alive_mask = link_layer.lifecycle.get_alive_mask
        self._scheduler = Scheduler(
            link_layer,
            plan,
            recorder,
            scenario.engine == "events",
            scenario.max_rounds,
            progress,
            protocol.checks_outputs,
            find_sink(scenario, setup.readings),
            is_periodic=isinstance(protocol, RepeatableProtocol) and protocol.period_s is not None,
        )

    @property
    def now_ns(self) -> int:
        return self._link_layer.clock.now_ns

    def run_protocol(self, setup: Setup) -> Outcome:
        protocol, scheduler = setup.scenario.protocol, self._scheduler
        if protocol.uses_gossip:
            return self._run_gossip(setup)
        program, is_honest = protocol.build_program(setup.deployment), setup.plan.channel.is_honest
        outputs, has_finished = scheduler.run_program(program, setup.readings, setup.seed)
        evaluation, log = evaluate_run(setup, outputs, has_finished), scheduler.convergence
        if not protocol.checks_outputs:
            shortfalls = *evaluation.shortfalls, *describe_non_finite(setup.network.ids, outputs, is_honest)
            evaluation = replace(evaluation, shortfalls=shortfalls)
        has_output, was_checked = has_finished & setup.readings.has_reading, protocol.checks_outputs or log.call_count
        return Outcome(evaluation, has_output & is_honest, log.describe_shortfalls(), bool(was_checked))

    def _run_gossip(self, setup: Setup) -> Outcome:
        gossip, readings = GossipRun(setup, self._link_layer.clock.now_s), setup.readings
        self._scheduler.knowledge.assumptions |= gossip.assumptions
        outputs, has_finished = self._scheduler.run_program(
            gossip.run_sensor, readings, setup.seed, includes_relays=True
        )
        has_output = has_finished & np.array([output is not None for output in outputs]) & setup.plan.channel.is_honest
        contributors, shortfalls = gossip.check_agreement(has_output)
        return Outcome(evaluate_run(setup, outputs, has_output, contributors), has_output, shortfalls, True)

    def sleep_until(self, time_ns: int) -> None:
        self._scheduler.sleep_until(time_ns)

    def finish_run(self) -> RadioReport:
        link_layer, scheduler = self._link_layer, self._scheduler
        scheduler.finish_run()
        columns = link_layer.build_sensor_columns() | scheduler.tree.build_sensor_columns()
        summary = link_layer.accounting.summarize_radio()
        tables: dict[str, Any] = {"positions": link_layer.tracker.build_columns} if link_layer.tracker else {}
        if link_layer.lifecycle.restart_count:
            tables["outages"] = partial(link_layer.lifecycle.build_outage_columns, self._ids)
        if self._trace:
            tables |= self._trace.finish_files()
            summary |= self._trace.summarize_truncation()
        return RadioReport(columns, summary, scheduler.knowledge.assumptions, tables)


class CentralizedExecution(Execution):
    """It has no radio, and takes no time."""

    def __init__(self, setup: Setup, recorder: Recorder) -> None:
        self._recorder, self._now_ns, readings = recorder, 0, setup.readings
        initial_view = StateView.from_table(lambda: readings.values, readings.has_reading)
        recorder.record_rounds(np.array([0]), "start", np.zeros((1, len(COUNTERS))), initial_view, True)

    @property
    def now_ns(self) -> int:
        return self._now_ns

    def run_protocol(self, setup: Setup) -> Outcome:
        readings, has_reading, protocol = setup.readings, setup.readings.has_reading, setup.scenario.protocol

        def report_states(states: np.ndarray) -> None:
            table = np.full((len(has_reading), states.shape[1]), np.nan)
            table[has_reading] = states
            self._recorder.record_step(table)

        results = iter(protocol.run_centralized(readings.exclude_relays(), setup.deployment, report_states))
        outputs = [next(results) if is_included else None for is_included in has_reading.tolist()]
        return Outcome(evaluate_run(setup, outputs, has_reading), has_reading, [], protocol.checks_outputs)

    def sleep_until(self, time_ns: int) -> None:
        self._now_ns = time_ns

    def finish_run(self) -> RadioReport:
        columns = {"alive": True, "messages_sent": 0, "messages_received": 0, "energy_j": 0.0}
        return RadioReport(columns, {"died": []}, ("global_view",), {})

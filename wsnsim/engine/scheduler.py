"""The main loop: it serves whatever the sensors wait for, and ends a run that makes no progress.

A round has four stages, always in this order: sensors send, the link layer decides each frame's outcome, sensors
receive, and the observer records. Failures, recoveries and link updates fall between rounds.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wsnsim.clock import NEVER
from wsnsim.consensus.plan import Plan
from wsnsim.data.source import Readings
from wsnsim.engine.api.byzantine import wrap_byzantine_program
from wsnsim.engine.api.diagnostics import describe_waiting
from wsnsim.engine.api.requests import PendingCollective, RequestTable
from wsnsim.engine.api.sensor import Program
from wsnsim.engine.collectives.failure_detector import FailureDetector
from wsnsim.engine.collectives.runner import CollectiveRunner, ConvergenceLog
from wsnsim.engine.knowledge import LocalKnowledge
from wsnsim.engine.link.layer import LinkLayer
from wsnsim.engine.messaging.exchange import Exchange
from wsnsim.engine.messaging.transport import MessageTransport
from wsnsim.engine.messaging.tree import TreeService
from wsnsim.engine.observation.buffer import PayloadSnapshot
from wsnsim.engine.observation.sampler import RoundSampler
from wsnsim.engine.observation.views import Observer, StateView
from wsnsim.engine.processes import ProcessManager
from wsnsim.errors import DeadlockError
from wsnsim.randomness import Seed

_MAX_EXCHANGE_ROUNDS = _MAX_MESSAGES = 1_000_000
_MAX_COLLECTIVE_CALLS, _MAX_STALLED_ROUNDS = 100_000, 10_000
_LIMIT_HINT = "(set max_rounds if that is intended)"

type ProgressCallback = Callable[[int, str, int, int], None]
"""Takes the round, the phase, and the completed and planned rounds of the current call."""
type RoundView = tuple[str, StateView | PayloadSnapshot]
"""The phase and the states of the latest round."""


@dataclass
class Scheduler:
    link_layer: LinkLayer
    plan: Plan
    observer: Observer
    uses_reference_engine: bool = False
    """Whether collective calls go through the inboxes instead of the kernel."""
    max_rounds: int | None = None
    progress: ProgressCallback | None = None
    checks_outputs: bool = False
    """As `Protocol.checks_outputs`."""
    sink: int | None = None
    """The index of the routing tree's root. Default: the first sensor with a reading."""
    is_periodic: bool = False
    """Whether a sensor that recovers waits for the next `run_program`, instead of restarting the current one."""

    def __post_init__(self) -> None:
        self._clock, self._lifecycle = self.link_layer.clock, self.link_layer.lifecycle
        self._sampler = RoundSampler(self.observer, self.link_layer, not self.checks_outputs)
        self.knowledge = LocalKnowledge(self.link_layer, self.plan)
        self._latest: RoundView | None = None
        self._recorded_round = -1

    def run_program(
        self, program: Program, readings: Readings, seed: Seed, includes_relays: bool = False
    ) -> tuple[list[Any], np.ndarray]:
        """Run `program` on every live sensor of `readings`, and return their outputs and which of them finished.

        Relays run it only with `includes_relays`. `convergence` then describes its collective calls. Call
        `finish_run` after the last program.
        """
        link_layer, accounting, network = self.link_layer, self.link_layer.accounting, self.link_layer.network
        self._has_reading, self.knowledge.readings, self.convergence = readings.has_reading, readings, ConvergenceLog()
        self._is_observed = readings.has_reading & link_layer.channel.is_honest
        program = wrap_byzantine_program(program, link_layer.channel.forged_values)
        self._processes = processes = ProcessManager(network.ids, self._clock)
        self._requests = requests = RequestTable(
            network.sensor_count,
            self._clock,
            self._sampler.reports,
            self._sampler.logs,
            self.knowledge,
            processes.event,
            lambda index: self._get_transport().endpoints[index],
        )
        self.tree = self._requests.tree = TreeService(
            link_layer, processes, self.sink, self._has_reading, self.knowledge.assumptions
        )

        def start_sensors(indices: list[int] | None) -> None:
            current = self.knowledge.get_readings()
            current = replace(current, relays=None) if includes_relays else current
            processes.start_sensors(program, current, requests, seed, indices)

        self._start_sensors = start_sensors
        self._reset_collectives()
        self._exchange = Exchange(link_layer, requests)
        self._transport: MessageTransport | None = None
        self._exchange_rounds = self._message_rounds = self._stalled_rounds = self._collective_count = 0
        self._message_round_limit = self.max_rounds or max(_MAX_STALLED_ROUNDS, _MAX_MESSAGES // network.sensor_count)
        first_round = self._clock.round_index
        with _defer_garbage_collection(network.sensor_count):
            self._start_program()
            latest = self._latest or ("start", StateView.from_table(lambda: readings.values, self._is_observed))
            while True:
                if processes.running_count:
                    self._apply_lifecycle()
                # Idle time does not advance `round_index`: it counts with the next round, or the last.
                totals, transport = accounting.totals, self._transport
                is_sending = transport is not None and self._run_messages(transport, 0)
                call = next(filter(self._is_ready, requests.collectives.values()), None)
                if not (is_sending or call or requests.exchange_barrier.callbacks) and self._await_recovery():
                    continue
                if not (processes.running_count or is_sending):
                    break
                if call and call.signature.name == "iterate" and not self._clock.round_index:
                    latest = "start", self._build_initial_view(call)
                if self._recorded_round != self._clock.round_index:
                    self._sampler.record_round(*latest, totals)
                if transport and is_sending:
                    latest = self._run_message_round(transport)
                else:
                    latest = self._run_collective(call) if call else self._run_exchange_round()
            self._latest = latest
            self.knowledge.note_rounds(self._clock.round_index - first_round > self._message_rounds)
            processes.release_sensors()
            requests.collectives.clear()
        return processes.outputs, processes.has_finished

    def sleep_until(self, time_ns: int) -> None:
        """Advance the clock to `time_ns` with all radios off, between two programs."""
        assert self._latest
        if self._recorded_round != self._clock.round_index:
            self._sampler.record_round(*self._latest, self.link_layer.accounting.totals)
            self._recorded_round = self._clock.round_index
        for index in np.flatnonzero(self._lifecycle.alive).tolist():
            self.link_layer.switch_off_radio(index, NEVER)
        while self._clock.now_ns < time_ns:
            self._clock.now_ns = max(min(self.link_layer.predict_lifecycle_ns(), time_ns), self._clock.now_ns)
            self.link_layer.flush_frame_counts()
            self._apply_due_events()

    def finish_run(self) -> None:
        """Record the last round."""
        assert self._latest
        self._sampler.record_round(*self._latest, self.link_layer.accounting.totals, is_last=True)

    def _build_initial_view(self, call: PendingCollective) -> StateView:
        """Return the view of round 0 with the states that the sensors have passed to the `iterate` in `call`."""
        states = np.full((len(self._is_observed), call.signature.element_count), np.nan)
        states[list(call.inputs)] = [entry.state for entry in call.inputs.values()]
        return StateView.from_table(lambda: states, self._is_observed & ~np.isnan(states).all(axis=1))

    def _start_program(self) -> None:
        indices = None
        if self.is_periodic or self.link_layer.channel.can_recover:
            self._apply_due_events()
            indices = np.flatnonzero(self._lifecycle.alive).tolist()
            for index in indices if self._latest else ():
                self.link_layer.switch_on_radio(index)
        self._terminated_count = len(self._lifecycle.failed)
        self._start_sensors(indices)

    def _apply_due_events(self) -> None:
        """Apply the failures and recoveries that are due, while no program runs."""
        self.link_layer.apply_failures()
        self._lifecycle.end_outages()
        self._lifecycle.apply_recoveries(lambda index: True)

    def _reset_collectives(self) -> None:
        """Return to the initial plan, in which no sensor is suspected."""
        self._collectives = CollectiveRunner(
            FailureDetector(self.link_layer, self.plan),
            self._processes,
            self._sampler,
            self.convergence,
            self.uses_reference_engine,
            not self.checks_outputs,
            self._report_progress,
        )

    def _get_transport(self) -> MessageTransport:
        self._transport = self._transport or MessageTransport(self.link_layer, self._processes)
        return self._transport

    def _apply_lifecycle(self) -> None:
        """Terminate the sensors whose failure is due, and restart those whose recovery is."""
        if self.link_layer.channel.can_fail:
            self.link_layer.apply_failures()
            self._terminate_failed()
            if self.link_layer.channel.can_recover:
                self._restart_recovered()

    def _restart_recovered(self) -> None:
        self._lifecycle.end_outages()
        transport = self._transport
        if self.is_periodic or not (
            indices := self._lifecycle.apply_recoveries(lambda index: not transport or transport.is_idle(index))
        ):
            return
        self._terminated_count = len(self._lifecycle.failed)
        for index in indices:
            self.link_layer.switch_on_radio(index)
            if transport:
                transport.reset_endpoint(index)
        self._start_sensors(indices)

    def _await_recovery(self) -> bool:
        """While no sensor can proceed, advance to the next recovery, and return whether there was one to wait for."""
        lifecycle = self._lifecycle
        if self.is_periodic or not (self.link_layer.channel.can_recover and lifecycle.has_pending_recovery):
            return False
        self._get_transport()  # It switches off the radios of the sensors that have returned.
        restart_count, clock = lifecycle.restart_count, self._clock
        self._apply_lifecycle()
        if lifecycle.restart_count == restart_count and lifecycle.has_pending_recovery:
            if lifecycle.recoveries.next_ns < NEVER:
                clock.now_ns = max(self.link_layer.predict_lifecycle_ns(), clock.now_ns)
                self.link_layer.flush_frame_counts()
            else:
                clock.round_index = lifecycle.recoveries.next_round - 1  # Rounds without senders take no time.
            self._apply_lifecycle()
        return True

    def _terminate_failed(self) -> None:
        """Stop the processes of the sensors that have failed since the previous call."""
        if indices := self._lifecycle.failed[self._terminated_count :]:
            self._terminated_count += len(indices)
            self._processes.terminate_sensors(indices)
            self._requests.cancel_requests(indices)
            if self._transport:
                for index in indices:
                    self._transport.remove_sensor(index)

    def _run_messages(self, transport: MessageTransport, message_count: int) -> bool:
        """Run `transport` for `message_count` messages, and return whether a sensor is still sending."""
        if not transport.run_messages(message_count, self._message_round_limit, self._apply_lifecycle):
            wakes = f"a sensor has woken {self._message_round_limit:,} times while nobody sent anything"
            raise self._build_deadlock_error(f"the protocol seems never to end: {wakes} {_LIMIT_HINT}")
        return transport.is_sending

    def _run_message_round(self, transport: MessageTransport) -> RoundView:
        """Outside rounds, as many messages as there are sensors are recorded as one round."""
        self._check_limit(self._message_rounds, self._message_round_limit, "rounds")
        phase = self._get_phase(transport.latest_sender, "send")
        self._run_messages(transport, self.link_layer.network.sensor_count)
        self._clock.round_index += 1
        self._message_rounds, self._stalled_rounds = self._message_rounds + 1, 0
        self._report_progress(phase, self._message_rounds)
        is_compared = self.link_layer.alive & self._is_observed
        return phase, PayloadSnapshot(self._requests.outboxes.copy(), is_compared).to_view()

    def _run_exchange_round(self) -> RoundView:
        requests = self._requests
        if not requests.exchange_barrier.callbacks:
            raise self._build_deadlock_error("sensors wait on each other for ever")
        if self._stalled_rounds >= (self.max_rounds or _MAX_STALLED_ROUNDS):
            cause = "some waited for the rest" if requests.collectives else "nobody sent anything"
            stall = f"for {self._stalled_rounds:,} rounds {cause} {_LIMIT_HINT}"
            raise self._build_deadlock_error(f"sensors seem to wait on each other for ever: {stall}")
        self._check_limit(self._exchange_rounds, _MAX_EXCHANGE_ROUNDS, "rounds")
        self.link_layer.update_links()
        inboxes, snapshot = self._exchange.deliver_round()
        phase = self._get_phase(self._exchange.first_participant, "exchange")
        self._exchange_rounds += 1
        self._stalled_rounds = self._stalled_rounds + 1 if requests.collectives or self._exchange.is_silent else 0
        self._processes.resume(requests.exchange_barrier, inboxes)
        self._report_progress(phase, self._exchange_rounds)
        return phase, snapshot

    def _is_ready(self, call: PendingCollective) -> bool:
        """Return whether `call` has all its members, or all that a miss among moving sensors has left it."""
        if self.link_layer.tracker and self.convergence.miss_count:
            # Sensors with different results can go on to different calls, which then run in turn.
            return (
                sum(len(other.inputs) for other in self._requests.collectives.values()) >= self._processes.running_count
            )
        return self._collectives.is_ready(call, self._has_reading)

    def _run_collective(self, call: PendingCollective) -> RoundView:
        if not self.checks_outputs:
            self._check_limit(self._collective_count, _MAX_COLLECTIVE_CALLS, "collective calls")
        self._collective_count += 1
        del self._requests.collectives[call.signature]
        if self.link_layer.channel.can_recover and not self.is_periodic:
            self._reset_collectives()  # A sensor that has restarted knows of no earlier failure check.
        self.knowledge.note_collective(call.signature)
        latest = self._collectives.run_call(call, self._get_phase(min(call.inputs), call.signature.name))
        self._terminate_failed()
        self._stalled_rounds = 0
        self._processes.resume(call.barrier)
        return latest

    def _check_limit(self, count: int, default_limit: int, unit: str) -> None:
        if count >= (self.max_rounds or default_limit):
            raise self._build_deadlock_error(f"the protocol has not ended in {count:,} {unit} {_LIMIT_HINT}")

    def _build_deadlock_error(self, message: str) -> DeadlockError:
        groups = {"dead": sorted(self._lifecycle.failed)} | (self._transport.group_waiting() if self._transport else {})
        waiting = describe_waiting(self._requests, groups, self.link_layer.network.ids)
        hint = ""
        if self._lifecycle.outages and self._requests.collectives:
            restarted = self.link_layer.network.ids[self._lifecycle.outages[-1].sensor]
            hint = f"; sensor {restarted} has restarted, and repeats its collective calls from the first"
        return DeadlockError(f"after round {self._clock.round_index}: {message}: {waiting}{hint}")

    def _report_progress(self, phase: str, completed_rounds: int, planned_rounds: int = 0) -> None:
        if self.progress:
            self.progress(self._clock.round_index, phase, completed_rounds, planned_rounds)

    def _get_phase(self, index: int, default: str) -> str:
        return str(self._processes.sensors[index].phase or default)


@contextmanager
def _defer_garbage_collection(sensor_count: int) -> Iterator[None]:
    """Raise the collector's threshold within the block: it would scan every sensor's objects again and again."""
    thresholds = gc.get_threshold()
    gc.set_threshold(max(thresholds[0], 50 * sensor_count), *thresholds[1:])
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)

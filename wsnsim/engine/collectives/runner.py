"""Runs each collective call to its end, on either engine, and records its rounds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from wsnsim.engine.api.requests import PendingCollective
from wsnsim.engine.collectives.base import Collective
from wsnsim.engine.collectives.failure_detector import FailureDetector
from wsnsim.engine.collectives.failures.check import iterate_failure_check
from wsnsim.engine.collectives.flood import Flood, RelayedMaximum
from wsnsim.engine.collectives.probed import ProbedAverage
from wsnsim.engine.collectives.reference_engine import ReferenceEngine
from wsnsim.engine.collectives.spectral import SpectralAverage
from wsnsim.engine.collectives.vector import Maximum
from wsnsim.engine.observation.sampler import RoundSampler
from wsnsim.engine.observation.views import StateView
from wsnsim.engine.processes import ProcessManager


@dataclass
class ConvergenceLog:
    """Counts the collective calls, and those whose results missed the exact ones."""

    call_count: int = 0
    miss_count: int = 0
    first_miss: str = ""

    def add_call(self, shortfall: str | None) -> None:
        """Count a call, with its `shortfall` if it missed."""
        self.call_count += 1
        self.miss_count += bool(shortfall)
        self.first_miss = self.first_miss or shortfall or ""

    def describe_shortfalls(self) -> list[str]:
        """Return the first miss and the number of misses, or nothing."""
        counts = f" ({self.miss_count:,} of {self.call_count:,} calls missed)" if self.call_count > 1 else ""
        return [self.first_miss + counts] if self.miss_count else []


@dataclass
class CollectiveRunner:
    detector: FailureDetector
    processes: ProcessManager
    sampler: RoundSampler
    convergence: ConvergenceLog
    uses_reference_engine: bool
    caps_noise_error: bool
    """As `Collective.caps_noise_error`."""
    report_progress: Callable[[str, int, int], None]
    """Takes the phase, and the completed and planned rounds of the call."""

    def is_ready(self, call: PendingCollective, has_reading: np.ndarray) -> bool:
        """Return whether no sensor in `call` depends on one that `has_reading` and has not entered it."""
        link_layer = self.detector.link_layer
        if len(call.inputs) == link_layer.network.sensor_count:
            return True
        if link_layer.tracker:
            return np.count_nonzero(link_layer.alive & has_reading) == len(call.inputs)
        components = self.detector.get_groups()
        is_expected = np.isin(components, components[list(call.inputs)]) & has_reading
        return np.count_nonzero(is_expected) == len(call.inputs)

    def _create_collective(self, call: PendingCollective) -> Collective:
        signature, detector, caps_noise_error = call.signature, self.detector, self.caps_noise_error
        if signature.name == "average":
            average_class = ProbedAverage if signature.is_factored else SpectralAverage
            return average_class(call, detector, not self.uses_reference_engine, caps_noise_error)
        if signature.name == "iterate":
            from wsnsim.engine.collectives.iterate import Iterate  # Loads the compiler of steps.

            return Iterate(call, detector, not self.uses_reference_engine, caps_noise_error)
        if signature.name == "flood":
            return Flood(call, detector, caps_noise_error)
        is_relayed = detector.weight_plan.is_maximum_relayed and not signature.integer_bytes
        return (RelayedMaximum if is_relayed else Maximum)(call, detector, caps_noise_error)

    def run_call(self, call: PendingCollective, phase: str) -> tuple[str, StateView]:
        """Run `call` under `phase`, and return the phase and view of its last round, which is not yet recorded.

        No protocol runs meanwhile. The caller terminates the sensors that have failed, and resumes the others.
        """
        detector, link_layer = self.detector, self.detector.link_layer
        link_layer.update_links()
        detector.update_neighbors()
        collective = self._create_collective(call)
        call.inputs.clear()
        reference = ReferenceEngine(collective, self.processes, call.barrier) if self.uses_reference_engine else None
        latest = None
        for stage in _iterate_checked_stages(collective):
            if stage.completed_rounds == stage.stage_end:
                continue
            if latest:
                self.sampler.record_round(*latest, link_layer.accounting.totals)
            while stage.completed_rounds < stage.stage_end:
                link_layer.apply_failures()
                if not len(collective.live_members):
                    return phase, collective.get_view()
                if link_layer.tracker:
                    link_layer.update_links()
                    stage.follow_links()
                self._run_stage_rounds(stage, stage.phase or phase, reference)
            latest = stage.phase or phase, stage.get_view()
        shortfall, causes = None, [collective.describe_shortfall(), detector.disagreement]
        if any(causes):
            causes.append(detector.describe_partition())
            shortfall = f"after round {link_layer.round_index:,} ({phase}), {'; '.join(filter(None, causes))}"
        detector.disagreement = None
        if collective.is_checked:
            self.convergence.add_call(shortfall)
        call.get_result = collective.build_result_getter()
        assert latest
        return latest

    def _run_stage_rounds(self, stage: Collective, phase: str, reference: ReferenceEngine | None) -> None:
        """Run and record one batch of the rounds of `stage`. Its last round is left for `record_round`."""
        link_layer = stage.link_layer
        batch_rounds, remaining = stage.prepare_batch(), stage.stage_end - stage.completed_rounds
        round_count = 1 if reference else link_layer.count_stable_rounds(min(batch_rounds, remaining))
        final_round = link_layer.round_index - stage.completed_rounds + stage.round_count
        request = self.sampler.request_samples(min(round_count, remaining - 1), final_round, stage.observed_width)
        view = None
        if reference:
            reference.run_round(stage)
        else:
            view = stage.run_rounds(round_count, request)
        stage.completed_rounds += round_count
        if len(request.offsets):
            self.sampler.record_samples(phase, request, view or stage.get_view())
        stage.observe_rounds()
        self.report_progress(phase, stage.completed_rounds, stage.round_count)


def _iterate_checked_stages(collective: Collective) -> Iterator[Collective]:
    """Yield the stages of `collective`, each followed by those of its failure check if it needs one."""
    for stage in collective.iterate_stages():
        yield stage
        if stage.needs_failure_check:
            yield from iterate_failure_check(stage)

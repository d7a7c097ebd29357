"""Comparison of Metropolis averaging in wsnsim and in a peer, with both results verified.

A peer's time is its round loop. wsnsim's is the complete simulation of a prepared network: starting a process per
sensor, the rounds with the radio and accounting, and default recording. The two may run different numbers of rounds,
so times are given per round.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from benchmarks.measure import format_target
from benchmarks.peers.workload import PeerResult, Workload, measure_time_s

SENSOR_COUNTS = 100, 1_000, 10_000


class Implementation(NamedTuple):
    workload: Workload
    run: Callable[[Workload], PeerResult]

    def measure_round_s(self):
        """Run the workload, verify the result, and return the CPU seconds per round."""
        result = self.run(self.workload)
        check_values(self.workload, result.values)
        return result.cpu_s / self.workload.round_count


def build_workload(setup, round_count):
    """Return the `Workload` of `round_count` rounds on the network, weights and readings of `setup`."""
    pairs = list(zip(setup.network.source.tolist(), setup.plan.link_weights.tolist(), strict=True))
    weights = [pairs[start:end] for start, end in pairwise(setup.network.link_offsets.tolist())]
    return Workload(setup.readings.values[:, 0].tolist(), weights, round_count, setup.scenario.radio.loss)


def wrap_wsnsim_job(workload, job, timer=measure_time_s):
    """Return the `Implementation` of `workload` that times `job` with `timer`, after one warm-up run."""
    job()

    def run_job(_):
        results = []
        return PeerResult(timer(lambda: results.append(job())), results[0].sensors["output_0"])

    return Implementation(workload, run_job)


def check_values(workload, values):
    """Assert that `values` equal W^t x. Under loss they must be close to it, and differ from it until it converges."""
    links = [(receiver, *pair) for receiver, pairs in enumerate(workload.weights) for pair in pairs]
    target, source, weight = zip(*links, strict=True)
    matrix = sparse.csr_array((weight, (target, source)), shape=(len(workload.values),) * 2)
    matrix += sparse.diags_array(1 - matrix.sum(axis=1))
    expected = initial = np.array(workload.values)
    for _ in range(workload.round_count):
        expected = matrix @ expected
    displacement = np.linalg.norm(expected - initial)
    error = np.linalg.norm(values - expected) / displacement
    is_transient = np.linalg.norm(matrix @ expected - expected) / displacement > 1e-6
    if not (1e-9 * is_transient <= error < 0.25 if workload.loss else error < 1e-9):
        raise AssertionError(f"the error is {error:.3g} of the expected displacement, at a loss of {workload.loss}")


def compare_round_times(label, baseline, candidate, target=None, repeats=3):
    """Return a row with the CPU time per round of `baseline` and `candidate`, from the repeat with the median ratio.

    The machine's speed drifts, so only times of the same repeat are compared.
    """
    samples = [(1e3 * baseline.measure_round_s(), 1e3 * candidate.measure_round_s()) for _ in range(repeats)]
    baseline_ms, candidate_ms = sorted(samples, key=lambda sample: sample[0] / sample[1])[(repeats - 1) // 2]
    row = f"{label:<52} {baseline_ms:9.3f} ms / {candidate_ms:8.4f} ms = {baseline_ms / candidate_ms:7.2f}x"
    return row if target is None else f"{row}  {format_target(baseline_ms >= target * candidate_ms, f'{target}x')}"


def describe_workload(workload):
    return f"{len(workload.values):,} sensors, " + (f"{workload.loss:.0%} loss" if workload.loss else "lossless")

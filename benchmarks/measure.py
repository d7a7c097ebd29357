"""Time and memory measurement, and the formatting of result rows."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from benchmarks.peers.workload import measure_time_s
from wsnsim import api
from wsnsim.engine.collectives.runner import CollectiveRunner
from wsnsim.simulation.run import run_simulation
from wsnsim.simulation.setup import Setup


def measure_medians(*jobs, repeats=5, clock=time.process_time):
    """Return the median seconds of each of `jobs`. The `repeats` are interleaved, so that drift affects all equally."""
    samples = [[measure_time_s(job, clock) for job in jobs] for _ in range(repeats)]
    return list(map(statistics.median, zip(*samples, strict=True)))


def prepare_run(scenario, settings=None):
    """Return the `Setup` of `scenario` with `settings`, and a job that simulates it."""
    setup = Setup.from_scenario(api.validate_document(api.read_document(scenario, settings)))
    return setup, lambda: run_simulation(setup, {})


def measure_round_loop_s(job, clock=time.process_time):
    """Return the seconds that `job` spends in consensus rounds, including the radio, accounting and recording."""
    run_rounds, durations_s = CollectiveRunner._run_stage_rounds, []

    def run_timed(*arguments):
        durations_s.append(measure_time_s(lambda: run_rounds(*arguments), clock))

    with patch.object(CollectiveRunner, "_run_stage_rounds", run_timed):
        job()
    return sum(durations_s)


class ProcessCost(NamedTuple):
    wall_s: float
    peak_gib: float
    stdout: str


def measure_python(*arguments):
    """Return the `ProcessCost` of a new Python process with `arguments`."""
    # A forked child inherits its parent's peak memory, so a small intermediate process starts it.
    launcher = (
        "import resource as r, sys, subprocess as s; s.run(sys.argv[1:], check=True); "
        "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-S", "-c", launcher, sys.executable, *map(str, arguments)]
    start_s = time.perf_counter()
    stdout = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return ProcessCost(time.perf_counter() - start_s, int(stdout.split()[-1]) / 2**20, stdout)


def measure_command(subcommand, scenario, *options):
    """Return the `ProcessCost` of `wsnsim SUBCOMMAND` with `options` on the dict `scenario`, including its output."""
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, "case.yaml")).write_text(json.dumps(scenario))
        output_options = ("--out", Path(directory, "out")) if subcommand == "run" else ()
        return measure_python("-m", "wsnsim", subcommand, path, *output_options, *options)


def use_threads(thread_count):
    """Return a context manager in which kernels use `thread_count` threads."""
    return patch.dict(os.environ, OMP_NUM_THREADS=str(thread_count))


def format_ratio(label, numerator_s, denominator_s, target=None):
    """Return a row with `numerator_s / denominator_s`, and whether that reaches `target`."""
    ratio = numerator_s / denominator_s
    row = f"{label:<52} {numerator_s:9.3f} s / {denominator_s:8.3f} s = {ratio:7.2f}x"
    return row if target is None else f"{row}  {format_target(ratio >= target, f'{target}x')}"


def format_target(is_met, target):
    return f"(target {target}: {'met' if is_met else 'MISSED'})"

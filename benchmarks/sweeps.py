"""the wall-time overhead of a sweep, including worker startup, curves and file output"""

import sys
import tempfile
import time
from contextlib import suppress
from itertools import product

import psutil

import wsnsim
from benchmarks.measure import format_ratio, format_target, measure_medians, prepare_run
from wsnsim import api
from wsnsim.simulation.run import run_simulation
from wsnsim.simulation.setup import Setup

SMALL_SCENARIO = {"network": {"kind": "ring", "sensors": 8}, "protocol": {"kind": "average"}}
LONG_RUN_COUNT = 24


def measure_sweep_s(scenario, **options):
    """Return the wall seconds of a sweep of `scenario` with `options` into a new directory."""
    with tempfile.TemporaryDirectory() as directory:
        start_s = time.perf_counter()
        result = wsnsim.sweep(scenario, directory, plots=False, **options)
        assert not result.failed
        assert "error" in result.curve_file.list_metrics()
        return time.perf_counter() - start_s


def measure_overhead(point_count, replicates):
    """Return a row with the overhead per run, against a loop that builds and simulates the same networks."""
    seeds = {"seed": range(point_count)}
    sweep_s, loop_s = measure_sweep_s(SMALL_SCENARIO, vary=seeds, replicates=replicates, jobs=1), 0.0
    scenario = api.validate_document(api.read_document(SMALL_SCENARIO, {"record.every": 10**9}))
    for seed, replicate in product(range(point_count), range(replicates)):
        run_scenario = scenario.model_copy(update={"seed": seed, "replicate": replicate})
        start_s = time.perf_counter()
        run_simulation(Setup.from_scenario(run_scenario), {})
        loop_s += time.perf_counter() - start_s
    added_ms = 1000 * (sweep_s - loop_s) / (point_count * replicates)
    label = f"{point_count:,} points x {replicates} replicates, one worker"
    times = f"{sweep_s:9.3f} s - {loop_s:8.3f} s = {added_ms:.1f} ms a run"
    return f"{label:<52} {times}  {format_target(added_ms < 10, 'under 10 ms')}"


def build_long_scenario(round_count):
    network = {"kind": "geometric", "sensors": 1000, "degree": 14}
    sections = {"radio": {"loss": 0.1}, "consensus": {"rounds": round_count}}
    return SMALL_SCENARIO | {"network": network} | sections


def measure_speedup():
    trial = prepare_run(build_long_scenario(20_000))[1]
    trial()
    scenario = build_long_scenario(round(20_000 / measure_medians(trial, repeats=3)[0]))
    times_s = [measure_sweep_s(scenario, replicates=LONG_RUN_COUNT, jobs=jobs) for jobs in (1, 2)]
    return format_ratio(f"{LONG_RUN_COUNT} runs of a second, one worker / two", *times_s, target=1.7)


def measure_peak_mb(run_count):
    """Return the peak memory in MB of the parent process and of any worker, in a sweep of `run_count` runs."""
    code = f"from benchmarks.sweeps import *; measure_sweep_s(SMALL_SCENARIO, replicates={run_count}, jobs=2)"
    parent_bytes = worker_bytes = 0
    with psutil.Popen([sys.executable, "-c", code]) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                parent_bytes = max(parent_bytes, process.memory_info().rss)
                worker_bytes = max([worker_bytes, *(child.memory_info().rss for child in process.children())])
            time.sleep(0.03)
    assert process.returncode == 0
    return parent_bytes / 1e6, worker_bytes / 1e6


def generate_rows():
    prepare_run(SMALL_SCENARIO)[1]()
    yield measure_overhead(10, 100)
    yield measure_overhead(1000, 1)
    yield measure_speedup()
    for process_name, short_mb, long_mb in zip(
        ("the sweep", "a worker"), measure_peak_mb(1000), measure_peak_mb(10_000), strict=True
    ):
        label = f"peak memory of {process_name}, 1,000 and 10,000 curves"
        target = format_target(long_mb < 1.1 * short_mb, "within 10%")
        yield f"{label:<52} {short_mb:8.0f} MB, {long_mb:7.0f} MB  {target}"

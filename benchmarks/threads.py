"""one thread / two threads, in wall time

The target applies to complete runs. The ratio in brackets is for their rounds alone.
"""

import statistics
import time
from functools import partial

import numpy as np

from benchmarks.averaging import LOSS, build_scenario
from benchmarks.measure import format_ratio, measure_medians, measure_round_loop_s, prepare_run, use_threads
from wsnsim.jit import run_in_parallel
from wsnsim.radio import sampling

SENSOR_COUNT, ROUND_COUNT = 100_000, 10_000


def compare_thread_counts(label, scenario, target=None, repeats=9):
    job, results, loop_times_s = prepare_run(scenario)[1], {}, {1: [], 2: []}

    def run_with_threads(thread_count):
        def store_result():
            results[thread_count] = job()

        with use_threads(thread_count):
            loop_times_s[thread_count].append(measure_round_loop_s(store_result, time.perf_counter))

    times = measure_medians(
        lambda: run_with_threads(1), lambda: run_with_threads(2), repeats=repeats, clock=time.perf_counter
    )
    is_identical = results[1].summary == results[2].summary and results[1].state.equals(results[2].state)
    loop_speedup = statistics.median(loop_times_s[1]) / statistics.median(loop_times_s[2])
    row = f"{format_ratio(label, *times, target)}  [{loop_speedup:.2f}x]"
    return f"{row}, {'identical' if is_identical else 'DIFFERENT'} results"


def measure_max_speedup():
    """Return a row with the speedup of two threads that share no data, which varies from second to second."""
    keys = np.arange(4096, dtype=np.uint64)

    def sample_rounds(_):
        noise = np.empty((1, 16, len(keys)))
        for round_index in range(3000):
            sampling.sample_noise(keys, round_index, 1.0, noise, 0)

    jobs = partial(run_in_parallel, sample_rounds, 1), partial(run_in_parallel, sample_rounds, 2)
    speedups = [2 * np.divide(*measure_medians(*jobs, repeats=1, clock=time.perf_counter)) for _ in range(21)]
    low, median, high = np.quantile(speedups[1:], [0, 0.5, 1])
    return f"two independent loops, 20 times: {low:.2f}x to {high:.2f}x, median {median:.2f}x"


def generate_rows():
    yield measure_max_speedup()
    for loss, update in ((0, "ratio"), (LOSS, "plain"), (LOSS, "ratio")):
        prepare_run(build_scenario(40, 10, loss, update))[1]()
        label = f"{SENSOR_COUNT:,} sensors, {ROUND_COUNT:,} rounds, {loss:.0%} loss, {update}"
        yield compare_thread_counts(label, build_scenario(SENSOR_COUNT, ROUND_COUNT, loss, update), target=1.6)
    hk = {"network": {"kind": "geometric", "sensors": 200, "degree": 12}, "data": "positions"}
    hk |= {"radio": {"loss": LOSS}, "protocol": {"kind": "hk", "epsilon": 0.18}}
    prepare_run(hk, {"network.sensors": 20})[1]()
    yield compare_thread_counts(f"HK on 200 sensors, {LOSS:.0%} loss", hk, repeats=3)

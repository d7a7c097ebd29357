"""a SciPy CSR loop / wsnsim's rounds, with the radio, accounting and default recording

The ratio in brackets is against the complete run, which also starts and terminates the sensors.
"""

import statistics
from functools import partial

import numpy as np
from scipy import sparse

from benchmarks.measure import format_ratio, measure_medians, measure_round_loop_s, prepare_run

LOSS = 0.1
ROUNDS_BY_SENSOR_COUNT = {40: 20_000, 1_000: 10_000, 10_000: 5_000, 100_000: 3_000, 1_000_000: 1_000}


def build_scenario(sensor_count, round_count, loss, update):
    """Return a scenario that averages one value on a geometric network of mean degree 12."""
    return {
        "network": {"kind": "geometric", "sensors": sensor_count, "degree": 12, "disconnected": "keep"},
        "radio": {"loss": loss},
        "protocol": {"kind": "average"},
        "consensus": {"update": update, "rounds": round_count},
    }


def build_scipy_job(setup, round_count, loss):
    """Return a job that runs hand-written Metropolis averaging on the prebuilt matrix of `setup`."""
    weights = setup.plan.link_weights
    links = setup.network.to_matrix(weights.copy())
    ones = np.ones(setup.network.sensor_count)
    matrix = (links + sparse.diags_array(1 - links @ ones)).tocsr()
    rng = np.random.default_rng(0)

    def run_lossless():
        x = setup.readings.values[:, 0]
        for _ in range(round_count):
            x = matrix @ x

    def run_lossy():
        x = setup.readings.values[:, 0].copy()
        for _ in range(round_count):
            np.multiply(weights, rng.random(len(weights), np.float32) >= loss, out=links.data)
            x += links @ x - (links @ ones) * x

    return run_lossy if loss else run_lossless


def _record_loop_time(loop_times_s, job):
    loop_times_s.append(measure_round_loop_s(job))


def generate_rows():
    for loss, update, target in ((0, "ratio", 2), (LOSS, "plain", 5), (LOSS, "ratio", 2)):
        prepare_run(build_scenario(40, 10, loss, update))[1]()
        for sensor_count, round_count in ROUNDS_BY_SENSOR_COUNT.items():
            setup, job = prepare_run(build_scenario(sensor_count, round_count, loss, update))
            # SciPy's rounds all cost the same, so on large networks a tenth of them is timed.
            scale = 10 if sensor_count >= 100_000 else 1
            loop_times_s = []
            jobs = build_scipy_job(setup, round_count // scale, loss), partial(_record_loop_time, loop_times_s, job)
            scipy_s, total_s = measure_medians(*jobs, repeats=1 if scale > 1 else 9)
            label = f"{sensor_count:,} sensors, {round_count:,} rounds, {loss:.0%} loss, {update}"
            row = format_ratio(label, scipy_s * scale, statistics.median(loop_times_s), target)
            yield f"{row}  [{scipy_s * scale / total_s:.2f}x]"

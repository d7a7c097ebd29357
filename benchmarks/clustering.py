"""HK: a dense NumPy implementation / wsnsim, large runs, and the bytes of each method"""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import wsnsim
from benchmarks.measure import format_ratio, format_target, measure_medians, prepare_run


def build_hk_scenario(sensor_count, epsilon, method, network=None, **sections):
    return {
        "network": {"sensors": sensor_count} | (network or {"kind": "line"}),
        "data": {"kind": "uniform", "dimensions": 2},
        "protocol": {"kind": "hk", "epsilon": epsilon, "method": method},
        **sections,
    }


def run_dense_hk(x, epsilon, step_count):
    """Return the opinions `x` after `step_count` HK steps with dense matrix products."""
    for _ in range(step_count):
        squares = (x**2).sum(axis=1)
        is_near = (squares[:, None] - 2 * x @ x.T + squares <= epsilon**2).astype(float)
        x = is_near @ x / is_near.sum(axis=1, keepdims=True)
    return x


def compare_with_dense(epsilon):
    setup, job = prepare_run(build_hk_scenario(5_000, epsilon, "centralized"))
    result, dense_outputs = job(), []
    step_count = result.summary["metrics"]["steps"]
    times = measure_medians(
        lambda: dense_outputs.append(run_dense_hk(setup.readings.values, epsilon, step_count)), job, repeats=1
    )
    np.testing.assert_allclose(result.sensors[["output_0", "output_1"]], dense_outputs[0], atol=1e-6)
    return format_ratio(f"5,000 points, ε = {epsilon}, {step_count} steps", *times, target=10)


def _measure_run(settings):
    metrics = wsnsim.run(settings).summary["metrics"]
    return metrics, time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def measure_isolated(label, settings, max_gib=None):
    """Return a row with the CPU time and peak memory of a new process that runs `settings`."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        metrics, cpu_s, peak_gib = pool.submit(_measure_run, settings).result()
    row = f"{label:<52} {cpu_s:9.3f} s, {peak_gib:.2f} GiB, {metrics['steps']} steps"
    return f"{row}  {format_target(peak_gib < max_gib, f'{max_gib} GiB')}" if max_gib else row


def compare_bytes(loss):
    network, radio = {"kind": "geometric", "radius": 0.28}, {"loss": loss}
    consensus, flood = (
        wsnsim.run(build_hk_scenario(60, 0.2, method, network, radio=radio, data="positions", seed=1))
        for method in ("consensus", "flood")
    )
    assert consensus.sensors["cluster"].equals(flood.sensors["cluster"])
    consensus_bytes, flood_bytes = consensus.summary["bytes_sent"], flood.summary["bytes_sent"]
    label = f"bytes, Algorithm 1 / flood, 60 sensors, {loss:.0%} loss"
    saving = f"{consensus_bytes / flood_bytes:,.0f}x  {format_target(consensus_bytes >= 1000 * flood_bytes, '1,000x')}"
    return f"{label:<52} {consensus_bytes:,} / {flood_bytes:,} = {saving}"


def generate_rows():
    for epsilon in (0.02, 0.05):
        yield compare_with_dense(epsilon)
    for epsilon in (0.01, 0.05, 0.2):
        settings = build_hk_scenario(100_000, epsilon, "centralized")
        yield measure_isolated(f"100,000 points, ε = {epsilon}", settings, max_gib=1)
    network = {"kind": "geometric", "degree": 16}
    yield measure_isolated("flood, 10,000 sensors, ε = 0.1", build_hk_scenario(10_000, 0.1, "flood", network))
    yield from map(compare_bytes, (0, 0.1, 0.5))

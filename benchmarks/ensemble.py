"""literal matrices with scikit-learn's k-means / wsnsim on the digits; the digits under loss; and 100,000 objects"""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import yaml
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score

import wsnsim
from benchmarks.measure import format_ratio, format_target, measure_medians, prepare_run
from wsnsim.scenario import bundled

DIGITS = bundled.get_directory() / "ensemble-digits.yaml"


def partition_similarity(numerators, denominators, sensor_count):
    matrix = np.divide(
        numerators, denominators, out=np.zeros_like(denominators), where=denominators >= 0.01 / sensor_count
    )
    return KMeans(10, n_init=10, random_state=0).fit_predict(matrix.clip(0, 1))


def run_literal_algorithm(setup):
    """Return the mean NMI of Algorithm 2 with dense matrices, on the data shards of `setup`.

    Like wsnsim, it also partitions the centralised matrix.
    """
    shards = setup.readings.objects
    dataset, sensor_count = shards[0].dataset, len(shards)
    numerators, denominators = np.zeros((2, sensor_count, len(dataset.truth), len(dataset.truth)))
    for index, shard in enumerate(shards):
        pairs = np.ix_(shard.rows, shard.rows)
        labels = KMeans(10, n_init=10, random_state=index).fit_predict(shard.measure_features(None))
        numerators[index][pairs], denominators[index][pairs] = labels[:, None] == labels, 1
    weights = setup.network.to_matrix(setup.plan.link_weights).toarray()
    weights += np.diag(1 - weights.sum(axis=1))
    partition_similarity(numerators.mean(axis=0), denominators.mean(axis=0), sensor_count)
    for _ in range(setup.plan.averaging_rounds):
        numerators, denominators = np.tensordot(weights, numerators, 1), np.tensordot(weights, denominators, 1)
    partitions = [partition_similarity(*pair, sensor_count) for pair in zip(numerators, denominators, strict=True)]
    return np.mean([normalized_mutual_info_score(dataset.truth, labels) for labels in partitions])


def compare_on_digits():
    setup, job = prepare_run(DIGITS, {"protocol.checkpoints": None})
    nmi = job().summary["metrics"]["nmi"]
    start_s = time.process_time()
    literal_nmi = run_literal_algorithm(setup)
    cpu_s = time.process_time() - start_s
    yield format_ratio("digits, 10 sensors, 20 rounds", cpu_s, *measure_medians(job, repeats=3), target=20)
    yield f"NMI {literal_nmi:.3f} / {nmi:.3f}  {format_target(nmi > literal_nmi - 0.02, 'within 0.02')}"


def measure_blobs(object_count, method):
    """Return this process's CPU seconds and peak GiB, and the NMI, after a run on `object_count` objects."""
    result = wsnsim.run(
        {
            "network": {"kind": "ring", "sensors": 8},
            "data": {
                "kind": "blobs",
                "objects": object_count,
                "centers": 10,
                "dimensions": 16,
                "spread": 0.25,
            },
            "protocol": {"kind": "ensemble", "objects": 0.5, "features": 0.5, "method": method},
        }
    )
    return read_costs(result)


def measure_lossy_digits():
    """Return this process's CPU seconds and peak GiB, and the NMI, after the default consensus at 30 % loss."""
    scenario = yaml.safe_load(DIGITS.read_text()) | {"radio": {"loss": 0.3}, "consensus": {}}
    result = wsnsim.run(scenario, settings={"protocol.checkpoints": None})
    assert result.summary["converged"]
    return read_costs(result)


def read_costs(result):
    """Return this process's CPU seconds and peak GiB, and the NMI of `result`."""
    peak_gib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return time.process_time(), peak_gib, result.summary["metrics"]["nmi"]


def format_costs(label, costs, max_cpu_s, max_peak_gib):
    cpu_s, peak_gib, nmi = costs
    target = format_target(cpu_s < max_cpu_s and peak_gib < max_peak_gib, f"{max_cpu_s} s, {max_peak_gib} GiB")
    return f"{label:<52} {cpu_s:9.3f} s, {peak_gib:.2f} GiB, NMI {nmi:.3f}  {target}"


def measure_scaling():
    sizes = (10_000, 30_000, 100_000)
    cases = [*((object_count, "consensus") for object_count in sizes), (sizes[-1], "flood")]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        pool.submit(measure_blobs, 100, "consensus").result()
        for object_count, method in cases:
            costs = pool.submit(measure_blobs, object_count, method).result()
            yield format_costs(f"{object_count:,} objects on 8 sensors, {method}", costs, 15, 2)
        pool.submit(measure_lossy_digits).result()
        yield format_costs("digits, 10 sensors, 30% loss", pool.submit(measure_lossy_digits).result(), 7.6, 1)


def generate_rows():
    # On Linux a new process inherits its parent's peak memory, so the literal matrices come last.
    yield from measure_scaling()
    yield from compare_on_digits()

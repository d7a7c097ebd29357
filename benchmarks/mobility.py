"""a SciPy loop that rebuilds its Metropolis matrix with a k-d tree / a complete wsnsim run on moving sensors

Links are updated every 10 rounds. SciPy gets its positions precomputed, whereas wsnsim also moves the sensors, assigns
TDMA slots, accounts and records. As in all cases, no result table is built.
"""

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree

from benchmarks.measure import format_ratio, measure_medians, prepare_run

ROUNDS_PER_UPDATE, ROUND_PERIOD_S = 10, 0.5
UPDATES_BY_SENSOR_COUNT = {50: 2_000, 1_000: 500, 10_000: 500, 100_000: 50}


def build_scenario(sensor_count, update_count):
    """Return a scenario in which a sensor moves by up to a tenth of the radius between two link updates."""
    interval_s, radius = ROUNDS_PER_UPDATE * ROUND_PERIOD_S, (8 / np.pi / sensor_count) ** 0.5  # A mean degree of 12.
    speed = [0.02 * radius / interval_s, 0.1 * radius / interval_s]
    mobility = {"kind": "random_waypoint", "speed": speed, "update_interval_s": interval_s}
    return {
        "network": {"kind": "geometric", "sensors": sensor_count, "radius": radius, "mobility": mobility},
        "radio": {"round_period_s": ROUND_PERIOD_S},
        "protocol": {"kind": "average", "method": "consensus"},
        "consensus": {"rounds": ROUNDS_PER_UPDATE * update_count},
    }


def build_scipy_job(setup, update_count):
    """Return a job that returns the result of hand-written Metropolis averaging on the positions of `setup`."""
    movement, size = setup.network.movement, setup.network.sensor_count
    motion, diagonal = movement.create_motion(), np.arange(size)
    positions = [motion.get_positions(update * ROUNDS_PER_UPDATE * ROUND_PERIOD_S) for update in range(update_count)]

    def run_loop():
        x = setup.readings.values[:, 0]
        for points in positions:
            tree = cKDTree(points, balanced_tree=False, compact_nodes=False)
            i, j = tree.query_pairs(movement.radius, output_type="ndarray").T
            degree = np.bincount(i, minlength=size) + np.bincount(j, minlength=size)
            weights = 1 / (1 + np.maximum(degree[i], degree[j]))
            own = 1 - np.bincount(i, weights, size) - np.bincount(j, weights, size)
            ends = np.concatenate([i, j, diagonal]), np.concatenate([j, i, diagonal])
            matrix = sparse.csr_array((np.concatenate([weights, weights, own]), ends), shape=(size, size))
            for _ in range(ROUNDS_PER_UPDATE):
                x = matrix @ x
        return x

    return run_loop


def generate_rows():
    for sensor_count, update_count in UPDATES_BY_SENSOR_COUNT.items():
        setup, job = prepare_run(build_scenario(sensor_count, update_count))
        scipy_job = build_scipy_job(setup, update_count)
        np.testing.assert_allclose(job().sensors["output_0"], scipy_job(), rtol=0, atol=1e-9)
        label = f"{sensor_count:,} sensors, {update_count:,} link updates"
        yield format_ratio(label, *measure_medians(scipy_job, job), 2 if sensor_count == 10_000 else None)

"""A Kalman filter with consensus on measurements (Olfati-Saber, 2007), for a target on a planar random walk.

A sensor measures the position along one direction, which is its reading in radians, so none can locate it alone.
"""

from functools import cache

import numpy as np
from live_error import compute_error

import wsnsim


@cache
def simulate_target(target_seed, drift, step_count):
    """Return the true position at the steps 0 to `step_count`. Only the measurements and the metrics use it."""
    return np.random.default_rng(target_seed).normal(0, drift, (step_count + 1, 2)).cumsum(axis=0)


def compute_metrics(snapshot):
    target = simulate_target(*(snapshot.parameters[name] for name in ("target_seed", "drift", "step_count")))
    return {"error": compute_error(snapshot, lambda readings: target[int(np.nanmax(snapshot.states[:, 2]))])}


def keep_mixed(state, mixed):
    state[:] = mixed


@wsnsim.protocol("consensus_kalman", metrics=compute_metrics)
def track_target(
    sensor, exchange_count: int = 10, step_count: int = 50, drift: float = 0.1, noise: float = 0.2, target_seed: int = 0
):
    direction = np.array([np.cos(sensor.reading[0]), np.sin(sensor.reading[0])])
    x, covariance = np.zeros(2), drift**2 * np.eye(2)
    sensor.report([*x, 0])
    for step, position in enumerate(simulate_target(target_seed, drift, step_count)[1:], 1):
        measurement = direction @ position + sensor.rng.normal(0, noise)
        local = np.outer(direction, [*direction, measurement]) / noise**2  # The information matrix and vector.
        mean = yield from sensor.iterate(keep_mixed, local.ravel(), exchange_count)
        total = sensor.network_size * mean.reshape(2, 3)
        covariance = np.linalg.inv(np.linalg.inv(covariance + drift**2 * np.eye(2)) + total[:, :2])
        x = x + covariance @ (total[:, 2] - total[:, :2] @ x)
        sensor.report([*x, step])
    return {"position": x, "covariance": covariance}

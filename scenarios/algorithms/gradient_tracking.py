"""Gradient tracking (DIGing; Nedić, Olshevsky and Shi, 2017). The state is x and an estimate of the mean gradient."""

import numpy as np
from least_squares import compute_gradient, create_estimate, solve_centrally
from live_error import compute_error

import wsnsim


def compute_metrics(snapshot):
    error = compute_error(snapshot, solve_centrally)
    return {"error": error, "converged": error < 1e-6}


def apply_tracking_step(state, mixed, reading, step_size):
    size = len(state) // 2
    x = mixed[:size] - step_size * state[size:]
    state[size:] = mixed[size:] + compute_gradient(x, reading) - compute_gradient(state[:size], reading)
    state[:size] = x


@wsnsim.protocol("gradient_tracking", metrics=compute_metrics)
def track_gradient(sensor, step_size: float = 0.1, round_count: int = 1000):
    x = create_estimate(sensor.reading)
    state = np.concatenate([x, compute_gradient(x, sensor.reading)])
    state = yield from sensor.iterate(apply_tracking_step, state, round_count, args=(sensor.reading, step_size))
    return state[: len(x)]

"""Decentralized gradient descent (Nedić and Ozdaglar, 2009). A constant step size leaves an error of its order."""

from least_squares import compute_gradient, create_estimate, solve_centrally
from live_error import compute_error

import wsnsim


def compute_metrics(snapshot):
    return {"error": compute_error(snapshot, solve_centrally)}


def apply_gradient_step(state, mixed, reading, step_size):
    state[:] = mixed - step_size * compute_gradient(state, reading)


@wsnsim.protocol("dgd", metrics=compute_metrics)
def descend_gradient(sensor, step_size: float = 0.02, round_count: int = 1000):
    x = create_estimate(sensor.reading)
    return (yield from sensor.iterate(apply_gradient_step, x, round_count, args=(sensor.reading, step_size)))

"""NIDS (Li, Shi and Yan, 2019): x' = (I + W) / 2 @ (x + descent(x) - descent(previous x)).

descent(x) is a local gradient step from x. The state is the vector in parentheses, which has the same limit as x.
"""

from least_squares import compute_gradient, create_estimate, solve_centrally
from live_error import compute_error

import wsnsim


def compute_metrics(snapshot):
    error = compute_error(snapshot, solve_centrally)
    return {"error": error, "converged": error < 1e-6}


def apply_nids_step(state, mixed, x, previous_descent, reading, step_size):
    x[:] = (state + mixed) / 2
    descent = x - step_size * compute_gradient(x, reading)
    state[:] = x + descent - previous_descent
    previous_descent[:] = descent


@wsnsim.protocol("nids", metrics=compute_metrics)
def run_nids(sensor, step_size: float = 0.3, round_count: int = 1000):
    x = create_estimate(sensor.reading)
    descent = x - step_size * compute_gradient(x, sensor.reading)
    yield from sensor.iterate(apply_nids_step, descent, round_count, args=(x, descent, sensor.reading, step_size))
    return x

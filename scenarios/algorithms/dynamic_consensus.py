"""Dynamic average consensus (Zhu and Martínez, 2010): every sensor tracks the mean of inputs that keep changing."""

import numpy as np
from live_error import compute_error

import wsnsim


def compute_input(reading, round_index, period_rounds):
    """Return the input in `round_index`: `reading` plus a sinusoid, whose phase in radians is also `reading`."""
    return reading + np.sin(2 * np.pi * round_index / period_rounds + reading)


def compute_metrics(snapshot):
    def compute_mean_input(readings):
        return compute_input(readings, snapshot.round, snapshot.parameters["period_rounds"]).mean(axis=0)

    return {"error": compute_error(snapshot, compute_mean_input)}


def add_input_change(state, mixed, round_index, reading, period_rounds):
    previous_input = compute_input(reading, round_index - 1, period_rounds)
    state[:] = mixed + compute_input(reading, round_index, period_rounds) - previous_input


@wsnsim.protocol("dynamic_consensus", metrics=compute_metrics)
def track_average(sensor, period_rounds: float = 200.0, round_count: int = 600):
    first_input = compute_input(sensor.reading, 0, period_rounds)
    args = wsnsim.ROUND_INDEX, sensor.reading, period_rounds
    return (yield from sensor.iterate(add_input_change, first_input, round_count, args=args))

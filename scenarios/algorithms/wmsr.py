"""W-MSR (LeBlanc, Zhang, Koutsoukos and Sundaram, 2013): agreement despite `fault_count` Byzantine sensors."""

from statistics import fmean

import numpy as np
from live_error import compute_error
from pydantic import NonNegativeInt

import wsnsim


def compute_metrics(snapshot):
    """Return the error from the nearest valid agreement: a common value within the range of the honest readings."""
    values, inputs = snapshot.states[snapshot.alive, :1], snapshot.readings[:, 0]

    def find_agreement(readings):
        return [np.clip((np.nanmin(values) + np.nanmax(values)) / 2, np.nanmin(inputs), np.nanmax(inputs))]

    error = compute_error(snapshot, find_agreement)
    return {"error": error, "converged": error < 1e-6}


@wsnsim.protocol("wmsr", metrics=compute_metrics)
def run_wmsr(sensor, fault_count: NonNegativeInt = 2, round_count: int = 60):
    x = float(sensor.reading[0])
    for _ in range(round_count):
        received = (yield from sensor.exchange(x)).values()
        lower = sorted(value for value in received if value < x)
        higher = sorted((value for value in received if value > x), reverse=True)
        equal = [value for value in received if value == x]
        x = fmean([x, *equal, *lower[fault_count:], *higher[fault_count:]])
        sensor.report(x)
    return x

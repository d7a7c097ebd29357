"""The optimizers' problem. A reading is (features..., target), and its cost is (features @ x - target)² / 2."""

import numpy as np


def create_estimate(reading):
    """Return the initial estimate for `reading`: a zero for each feature."""
    if len(reading) < 2:
        raise ValueError("a reading needs at least one feature and a target; set data.dimensions to 2 or more")
    return np.zeros(len(reading) - 1)


def compute_gradient(x, reading):
    """Return the gradient at `x` of the cost of `reading`."""
    return reading[:-1] * (reading[:-1] @ x - reading[-1])


def solve_centrally(readings):
    """Return the x that minimizes the total cost of `readings`."""
    return np.linalg.lstsq(readings[:, :-1], readings[:, -1])[0]

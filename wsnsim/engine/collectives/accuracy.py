"""Comparison of estimates with their expected values. This module must not import Numba."""

import numpy as np

from wsnsim.consensus import noise
from wsnsim.consensus.plan import Plan


def compute_relay_tolerance(plan: Plan, inputs: np.ndarray, caps_noise_error: bool) -> np.ndarray | float:
    """Return the error allowed in a noisy maximum of `inputs`, capped by spread if `caps_noise_error`.

    An element that only one sensor supplies is measured against the spread of all elements.
    """
    has_value = inputs > -np.inf
    if not (caps_noise_error and has_value.any()):
        return plan.relay_error_bound
    spread = inputs.max(axis=0) - inputs.min(axis=0, where=has_value, initial=np.inf)
    spread = np.where(has_value.sum(axis=0) > 1, spread, np.ptp(inputs[has_value]))
    return noise.cap_allowance(plan, plan.relay_error_bound, spread)


def describe_maximum_error(
    estimates: np.ndarray, inputs: np.ndarray, is_alive: np.ndarray, tolerance: np.ndarray | float
) -> str | None:
    """Return `describe_error` of `estimates` against the maximum of `inputs`.

    A row that is not `is_alive` may count or not, provided that all survivors agree.
    """
    if is_alive.all():
        return describe_error(estimates, inputs.max(axis=0), tolerance)
    survivor_maximum = inputs[is_alive].max(axis=0)
    candidates = np.vstack([survivor_maximum, inputs[~is_alive]]).clip(min=survivor_maximum)
    with np.errstate(invalid="ignore"):
        nearest = np.nan_to_num(abs(candidates - estimates[0]), posinf=np.inf).argmin(axis=0)
    return describe_error(estimates, np.take_along_axis(candidates, nearest[None], 0)[0], tolerance)


def describe_error(estimates: np.ndarray, expected: np.ndarray, tolerance: np.ndarray | float) -> str | None:
    """Return how far `estimates` are from `expected`, or None if all are within `tolerance`."""
    extremes = np.array([estimates.min(axis=0), estimates.max(axis=0)])
    with np.errstate(all="ignore"):
        error = np.where(extremes == expected, 0.0, abs(extremes - expected)).max(axis=0)
    tolerance = np.broadcast_to(tolerance, error.shape)
    if (error <= tolerance).all():
        return None
    if not (np.isfinite(error) | np.isfinite(extremes).all(axis=0)).all():
        return "the estimates of some sensors are not finite"
    index = np.argmax(error - tolerance)
    return (
        f"the maximum absolute error {error[index]:.2g} in element {index} exceeds the tolerance {tolerance[index]:.2g}"
    )

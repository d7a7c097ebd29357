"""Diffusion LMS, combine-then-adapt (Lopes and Sayed, 2008): each sensor learns `taps` from one sample a round."""

import numpy as np
from live_error import compute_error

import wsnsim


def compute_metrics(snapshot):
    return {"error": compute_error(snapshot, lambda readings: np.array(snapshot.parameters["taps"]))}


def measure_sample(rng, taps, noise):
    """Return a white regressor, and the output of the unknown filter `taps` with noise of deviation `noise`."""
    regressor = rng.standard_normal(len(taps))
    return regressor, regressor @ taps + noise * rng.standard_normal()


def apply_lms_step(state, mixed, rng, taps, noise, step_size):
    regressor, output = measure_sample(rng, taps, noise)
    state[:] = mixed + step_size * (output - regressor @ mixed) * regressor


@wsnsim.protocol("diffusion_lms", metrics=compute_metrics)
def run_diffusion_lms(
    sensor,
    taps: tuple[float, ...] = (1.0, -0.5, 0.25, 0.1),
    noise: float = 0.1,
    step_size: float = 0.01,
    round_count: int = 1500,
):
    args = sensor.rng, np.array(taps), noise, step_size
    return (yield from sensor.iterate(apply_lms_step, np.zeros(len(taps)), round_count, args=args))

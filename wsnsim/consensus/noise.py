"""The error allowance for noise in a converged result, and the rounds needed to meet it."""

import math

import numpy as np

from wsnsim.consensus.plan import MIN_NOISY_WINDOW_ROUNDS, Plan

NOISE_FRACTION = 0.01
"""The largest default allowance for noise, as a fraction of the inputs' spread."""
_MAX_TAIL_ROUNDS = 100_000
_MAX_TAIL_RECEPTIONS = 2_000_000_000
"""The budget of one final window, in received vector elements."""
_MAX_BUDGET_EXCESS = 16
"""The final window is not extended if the target needs more than this many times the budget."""
TYPICAL_CALL_COUNT = 16
"""The typical number of averages in a run of a built-in clustering protocol."""


def cap_allowance(plan: Plan, allowance: np.ndarray | float, spread: np.ndarray) -> np.ndarray:
    """Return the allowed error under noise, given the statistical `allowance` and the `spread`."""
    return plan.tolerance * spread if plan.settings.tolerance else np.minimum(allowance, NOISE_FRACTION * spread)


def compute_extra_window_rounds(plan: Plan, spread: np.ndarray, call_count: int = 1) -> int:
    """Return the rounds to add to `plan.window_rounds` so that noise stays within the capped allowance.

    `spread` holds the range of each element of the averaged vector. The budget is shared by
    `call_count` such calls.
    """
    if not (plan.noise and plan.window_rounds and spread.any()) or plan.settings.rounds:
        return 0
    target = (plan.settings.tolerance or NOISE_FRACTION) * float(spread[spread > 0].min())
    round_cost = call_count * spread.size * plan.network.link_count + 1
    budget = min(_MAX_TAIL_ROUNDS, _MAX_TAIL_RECEPTIONS // round_cost)
    window = max(plan.window_rounds, MIN_NOISY_WINDOW_ROUNDS)
    if plan.residual_error > target * math.sqrt(_MAX_BUDGET_EXCESS * budget / window):
        return 0
    return max(min(math.ceil(window * (plan.residual_error / target) ** 2), budget) - plan.window_rounds, 0)

"""The number format of an average's frames: a common origin, and the unit of the denominators.

Both cancel from every estimate. Without them, ratio consensus loses a large offset's low digits in
its running totals, and a small denominator in noise.
"""

import numpy as np

from wsnsim.consensus.plan import Plan


def has_running_totals(plan: Plan) -> bool:
    """Return whether an average under `plan` needs running totals, and so a number format."""
    equals_plain = plan.channel.is_ideal and plan.relays is None and plan.is_balanced
    return plan.settings.update.rule.has_denominators and (plan.settings.is_fixed_point or not equals_plain)


def needs_range_measurement(plan: Plan) -> bool:
    """Return whether sensors first agree on the range of inputs that have no configured bounds."""
    is_allowed = not plan.settings.rounds or (plan.noise > 0 and plan.links.max_loss_probability < 1)
    return plan.settings.is_fixed_point or (is_allowed and has_running_totals(plan))


def choose_origin(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return for each element a number with few significant bits near `low` and `high`."""
    grid = _round_up_to_power_of_two(high - low)
    return np.where(high > low, np.round((low + high) / 2 / grid) * grid, low)


def choose_unit(width: float, noise: float) -> float:
    """Return the initial denominator for inputs within a range of `width` under `noise`."""
    return float(_round_up_to_power_of_two(np.array(max(width, 100 * noise)))) if noise else 1.0


def _round_up_to_power_of_two(values: np.ndarray) -> np.ndarray:
    return np.ldexp(1.0, np.frexp(values)[1])

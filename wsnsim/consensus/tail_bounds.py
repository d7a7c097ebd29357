"""Tail bounds on the number of rounds that frame losses can cost."""

import math

MAX_FAILURE_PROBABILITY = 1e-9
"""The accepted probability that losses keep any value from any sensor."""


def compute_loss_burst_bound(loss_probability: float, trial_count: int) -> int:
    """Return the smallest k with `trial_count * loss_probability**k <= MAX_FAILURE_PROBABILITY`, or 1 if none."""
    if not 0 < loss_probability < 1:
        return 1
    return math.ceil(math.log(MAX_FAILURE_PROBABILITY / trial_count) / math.log(loss_probability))


def compute_path_round_bound(hop_count: int, loss_probability: float, trial_count: int) -> int:
    """Return the rounds in which each of `trial_count` values crosses `hop_count` links with `loss_probability`."""
    hop_count = max(hop_count, 1)
    if not 0 < loss_probability < 1:
        return hop_count
    # The Chernoff bound on the probability of fewer than `hop_count` deliveries.
    min_exponent = math.log(trial_count / MAX_FAILURE_PROBABILITY)
    round_count = math.ceil(hop_count / (1 - loss_probability)) + 1
    while round_count * _compute_divergence(hop_count / round_count, loss_probability) < min_exponent:
        round_count += 1 + round_count // 100
    return round_count


def _compute_divergence(rate: float, loss_probability: float) -> float:
    """Return the Kullback-Leibler divergence of Bernoulli(`rate`) from Bernoulli(1 - `loss_probability`)."""
    return rate * math.log(rate / (1 - loss_probability)) + (1 - rate) * math.log((1 - rate) / loss_probability)

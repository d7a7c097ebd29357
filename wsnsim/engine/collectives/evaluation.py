"""The tolerance of an `average`, and its convergence check, which uses knowledge that no sensor has."""

import numpy as np

from wsnsim.consensus import noise
from wsnsim.engine.collectives.accuracy import describe_error
from wsnsim.engine.collectives.encoding import InputEncoding
from wsnsim.engine.collectives.vector import VectorCollective

_LARGE_OFFSET_SPREADS = 100


def compute_tolerance(average: VectorCollective, spread: np.ndarray) -> np.ndarray:
    """Return the error within which the elements of `average`, whose inputs have this `spread`, have converged."""
    plan = average.plan
    if plan.fixed_point and average.bounds:
        # The rounding error is proportional to the width of the bounds, however little of it the inputs use.
        allowance = plan.tolerance * np.maximum(spread, np.ptp(average.bounds))
        return np.where(spread * average.caps_noise_error > 0, noise.cap_allowance(plan, allowance, spread), allowance)
    if plan.noise and average.caps_noise_error:
        return noise.cap_allowance(plan, plan.compute_allowed_error(spread), spread)
    if plan.noise and average.bounds:
        spread = np.maximum(spread, np.ptp(average.bounds))
    return plan.compute_allowed_error(spread)


def describe_average_error(average: VectorCollective, encoding: InputEncoding, has_lost_mass: bool) -> str | None:
    """Return how the results of `average` miss the mean of the inputs in `encoding`, or None if they have converged.

    `has_lost_mass` is whether failed sensors may have absorbed mass.
    """
    if average.forged_values:
        return _describe_honest_error(average, encoding)
    tolerance = compute_tolerance(average, encoding.spread) + _compute_rounding_allowance(average, encoding)
    if (tolerance < 0).any():
        return (
            f"consensus.range or the call's bounds, {average.bounds}, are so far from the inputs that those lose digits"
        )
    state, expected = average.state, _compute_expected_value(average, encoding, has_lost_mass)
    message = describe_error(average.final_estimates, expected, tolerance)
    offset = abs(encoding.extremes - state.origin).min(axis=0)
    has_large_offset = (offset > _LARGE_OFFSET_SPREADS * encoding.spread).any()
    if message and average.plan.fixed_point:
        is_wide = average.bounds and (np.ptp(average.bounds) > 2 * encoding.spread).any()
        return f"{message}; raise consensus.bits{', or narrow consensus.range to the inputs' if is_wide else ''}"
    if message and state.rule.has_denominators and has_large_offset:
        message += "; the inputs have a large offset, so set consensus.range close around them"
    return message


def _describe_honest_error(average: VectorCollective, encoding: InputEncoding) -> str | None:
    """Return how the honest results of an `average` with Byzantine sensors miss, or None.

    A built-in rule must give the mean of the honest inputs. No rule can in general, so under a user's rule the results
    need only agree on a value within the range of those inputs.
    """
    if not len(estimates := average.select_honest(average.final_estimates)):
        return None
    inputs = encoding.centered_inputs[:, average.is_honest[average.members]]
    low, high = inputs.min(axis=1), inputs.max(axis=1)
    rounding = 64 * np.spacing(np.maximum(abs(low + average.state.origin), abs(high + average.state.origin)))
    if average.plan.settings.update.is_linear:
        expected, goal = inputs.mean(axis=1), "the mean"
    else:
        midrange = (estimates.min(axis=0) + estimates.max(axis=0)) / 2
        expected, goal = midrange.clip(low, high), "one value within the range"
    message = describe_error(estimates, expected, compute_tolerance(average, high - low) + rounding)
    return message and f"with Byzantine sensors, the honest ones missed {goal} of their inputs: {message}"


def _compute_rounding_allowance(average: VectorCollective, encoding: InputEncoding) -> np.ndarray:
    """Return the float rounding that is allowed on top of the tolerance, for each element."""
    magnitude, shifted = (abs(encoding.extremes - x).max(axis=0) for x in (0, average.state.origin))
    # An origin far from the inputs has rounded them already, which the comparison cannot detect.
    rounding = np.where(shifted > 4 * magnitude, -1, 2) * np.spacing(shifted)
    # Running totals grow with the rounds, which shows in an element that has no spread.
    scale = (
        np.ptp(average.bounds)
        if average.bounds and not average.caps_noise_error
        else magnitude * (encoding.spread == 0)
    )
    accumulated = 64 * average.completed_rounds * np.spacing(shifted)
    return rounding + np.minimum(accumulated, average.plan.tolerance * scale)


def _compute_expected_value(average: VectorCollective, encoding: InputEncoding, has_lost_mass: bool) -> np.ndarray:
    """Return the value that all estimates should have, relative to the state's origin."""
    inputs, members, state = encoding.centered_inputs, average.members, average.state
    reference = inputs[:, 0]
    total = np.subtract(inputs, reference[:, None], out=state.pool.allocate_array(inputs.shape)).sum(axis=1)
    mean = reference + total / len(members)
    if not has_lost_mass:
        return mean
    estimate, survivors = average.final_estimates[0], average.live_members
    if len(survivors) == 1:
        # A single sensor agrees trivially, so only the overall mean or its own input is accepted.
        survivor_input = inputs[:, np.searchsorted(members, survivors[0])]
        return min(mean, survivor_input, key=lambda candidate: abs(candidate - estimate).max())
    if average.plan.settings.update.is_robust:
        # Running totals conserve mass, but the failed sensors hold an unknown part of it.
        return estimate.clip(*encoding.extremes - state.origin)
    failed = state.compute_estimates(np.setdiff1d(members, survivors), average.completed_rounds)
    with np.errstate(all="ignore"):
        return reference + (total - (failed - reference).sum(axis=0)) / len(survivors)

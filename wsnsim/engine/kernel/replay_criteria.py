"""The conditions for replaying the frames of a factored average. This module must not import Numba."""

from wsnsim.consensus.plan import Plan
from wsnsim.consensus.settings import DEFAULT_TOLERANCE
from wsnsim.consensus.updates.plain import Plain

MIN_FRAMES = 10_000


def is_applicable(plan: Plan, frame_count: int, source_count: int) -> bool:
    """Return whether `plan` allows a replay for `source_count` factored vectors of `frame_count` frames."""
    channel = plan.channel
    return bool(
        frame_count >= MIN_FRAMES
        and (allows_probes(plan) or isinstance(plan.settings.update, Plain))
        and channel.is_lossy
        and not (channel.forged_values or channel.can_fail or plan.network.movement)
        # The masks take a bit per round, and the link states 64 bits per coefficient.
        and plan.averaging_rounds < 64 * source_count
    )


def allows_probes(plan: Plan) -> bool:
    """Return whether a frame that converges under `plan` has the exact coefficients, up to the default tolerance."""
    return plan.settings.update.is_robust and plan.tolerance == DEFAULT_TOLERANCE and not plan.settings.rounds

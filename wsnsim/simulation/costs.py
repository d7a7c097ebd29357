"""The rounds, traffic and memory of a protocol's collective calls, predicted from the plan."""

from typing import NamedTuple

from wsnsim.consensus import noise, number_format
from wsnsim.consensus.plan import Plan
from wsnsim.engine.collectives.flood_memory import check_announcement_memory, check_flood_memory, estimate_flood_bytes
from wsnsim.engine.kernel import replay_criteria
from wsnsim.protocols.base import CallEstimate
from wsnsim.radio import frames

_BASE_BYTES, _BYTES_PER_SENSOR, _BYTES_PER_LINK = 250e6, 1200, 60
_REPLAY_BYTES = 100e6
"""The buffers of a replayed average, in addition to its delivery masks and its coefficients."""


class CallCost(NamedTuple):
    """The cost of one collective call for one sensor."""

    round_count: int
    message_count: int
    bytes_sent: float
    values_per_link: float
    """The values that the simulator processes on each link, summed over the rounds."""


def estimate_call_cost(plan: Plan, call: CallEstimate) -> CallCost:
    """Return the cost per sensor of one `call` under `plan`."""
    sensor_count = plan.network.sensor_count
    if is_flooded(plan, call):
        payload_bytes = count_flooded_values(plan, call) * frames.NUMBER_BYTES
        fragment_count = sensor_count * int(frames.count_flood_fragments(payload_bytes))
        round_count = plan.compute_spread_rounds(fragment_count)
        repeat_count = min(plan.compute_repeat_count(fragment_count), round_count)
        total_bytes = repeat_count * (sensor_count * payload_bytes + fragment_count * frames.FLOOD_HEADER_BYTES)
        message_count = min(round_count, repeat_count + plan.links.network.diameter_bound)
        wire_bytes = frames.count_wire_bytes(message_count + total_bytes // frames.MAX_PAYLOAD_BYTES, total_bytes)
        return CallCost(round_count, message_count, wire_bytes, 2 * repeat_count * fragment_count)
    framing = _make_framing(plan, call)
    plan = plan.adapt_to_framing(framing)
    round_count = plan.averaging_rounds if call.call == "average" else plan.compute_spread_rounds(call.element_count)
    if call.spread is not None:
        round_count += noise.compute_extra_window_rounds(plan, call.spread)
    wire_bytes = frames.count_wire_bytes(framing.frame_count, framing.payload_bytes)
    return CallCost(round_count, round_count, round_count * wire_bytes, round_count * count_state_columns(plan, call))


def has_failure_check(plan: Plan, call: CallEstimate) -> bool:
    """Return whether a failure check follows the rounds of `call` under `plan`."""
    fixed_rounds = plan.settings.rounds if call.call == "average" else plan.settings.spread_rounds
    return plan.channel.detects_failures and not fixed_rounds


def estimate_failure_check_cost(plan: Plan) -> CallCost:
    """Return the cost per sensor of a failure check under `plan` that finds no failure."""
    plan = plan.adapt_to_framing(framing := frames.VectorFraming(1, number_bytes=1))
    round_count = plan.loss_burst_bound + plan.compute_spread_rounds(1, uses_planned_rounds=True)
    return CallCost(
        round_count, round_count, round_count * frames.count_wire_bytes(1, framing.payload_bytes), round_count
    )


def check_flood_limits(plan: Plan, workload: list[CallEstimate], sender_count: int) -> None:
    """Raise `InputError` if a flood from `sender_count` sensors in `workload` would exceed the memory limit.

    That includes the failure check, if it has to announce all scheduled failures at once.
    """
    if any(has_failure_check(plan, call) for call in workload):
        failing = {index for indices in plan.channel.failing_sensors for index in indices}
        check_announcement_memory(plan.network.sensor_count, len(failing))
    for call in workload:
        if is_flooded(plan, call) and (call.call == "flood" or call.real_count):
            fragment_count = sender_count * int(frames.count_flood_fragments(call.element_count * frames.NUMBER_BYTES))
            noisy_count = sender_count * call.real_count * bool(plan.noise)
            check_flood_memory(call.call, plan.network.sensor_count, fragment_count, noisy_count)


def estimate_memory_bytes(plan: Plan, workload: list[CallEstimate]) -> float:
    """Return the peak memory of the engine for the network of `plan` and the largest call in `workload`."""
    sensor_count, link_count = plan.network.sensor_count, plan.network.link_count
    peak_bytes = 0.0
    for call in workload:
        if is_flooded(plan, call):
            value_count = count_flooded_values(plan, call)
            fragment_count = sensor_count * int(frames.count_flood_fragments(value_count * frames.NUMBER_BYTES))
            noisy_count = sensor_count * value_count * bool(plan.noise)
            peak_bytes = max(peak_bytes, estimate_flood_bytes(sensor_count, fragment_count, noisy_count))
        if _is_replayed(plan, call):
            mask_bytes = estimate_call_cost(plan, call).round_count * link_count / 8
            table_bytes = 0 if replay_criteria.allows_probes(plan) else 8 * sensor_count**2
            frame_count = _make_framing(plan, call).frame_count
            peak_bytes = max(peak_bytes, _REPLAY_BYTES + frame_count * (mask_bytes + table_bytes))
        elif call.call != "flood":
            has_link_state = call.call == "average" and plan.settings.update.rule.remembers_links
            link_bytes = 8 * (has_link_state and number_format.has_running_totals(plan)) + 8 * bool(plan.noise)
            column_bytes = 80 * sensor_count + link_bytes * link_count
            peak_bytes = max(peak_bytes, count_state_columns(plan, call) * column_bytes)
    return _BASE_BYTES + _BYTES_PER_SENSOR * sensor_count + _BYTES_PER_LINK * link_count + peak_bytes


def is_flooded(plan: Plan, call: CallEstimate) -> bool:
    """Return whether `call` runs as a flood under `plan`."""
    return call.call == "flood" or (call.call == "maximum" and plan.is_maximum_relayed and not call.is_integer)


def count_flooded_values(plan: Plan, call: CallEstimate) -> int:
    """Return the values that each sensor floods in `call`: for a maximum, at least 1/n of the elements."""
    if call.call == "flood":
        return call.element_count
    return max(call.real_count, -(-call.element_count // plan.network.sensor_count))


def count_state_columns(plan: Plan, call: CallEstimate) -> int:
    """Return the number of values that the simulator stores per sensor during `call`."""
    framing, is_ideal = _make_framing(plan, call), plan.channel.is_ideal and not plan.fixed_point
    is_probed = _is_replayed(plan, call) and replay_criteria.allows_probes(plan)
    factor_count = (1 if is_probed else plan.network.sensor_count) * (1 if is_ideal else framing.frame_count)
    denominator_count = framing.frame_count * (framing.has_denominators and not is_ideal)
    return (factor_count if call.is_factored else framing.width) + denominator_count


def _is_replayed(plan: Plan, call: CallEstimate) -> bool:
    if not (call.is_factored and call.allows_shortcuts):
        return False
    framing, sensor_count = _make_framing(plan, call), plan.network.sensor_count
    return replay_criteria.is_applicable(plan.adapt_to_framing(framing), framing.frame_count, sensor_count)


def _make_framing(plan: Plan, call: CallEstimate) -> frames.VectorFraming:
    return (plan.make_average_framing if call.call == "average" else frames.VectorFraming)(call.element_count)

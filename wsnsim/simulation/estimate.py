"""The predicted rounds, traffic and run time of a whole run."""

import math
from dataclasses import dataclass

import numpy as np

from wsnsim.consensus import number_format
from wsnsim.consensus.plan import Plan
from wsnsim.engine.collectives import spectral_criteria
from wsnsim.protocols.base import CallEstimate, Protocol, RepeatableProtocol
from wsnsim.radio import frames
from wsnsim.radio.mac.tdma import EMPTY_SLOT_US
from wsnsim.simulation import costs
from wsnsim.simulation.setup import Setup
from wsnsim.simulation.tree import estimate_tree_calls

# Fitted on the machine of docs/speed.md; `python -m benchmarks estimates` compares them with runs.
STARTUP_S = 1.5
"""The time that a command takes to import libraries and load kernels."""
_CALL_S, _SENSOR_CALL_S, _SENSOR_VALUE_S = 5e-4, 7e-6, 3e-8
_LINK_VALUE_S = {"lossless": 0.3e-9, "lossy": 0.5e-9, "noisy": 1.4e-9, "events": 4e-7}
_CONTENDED_FRAME_S, _NOISY_COPY_S, _SPECTRAL_OPERATION_S, _SENSOR_EVENT_S = 6e-8, 1e-7, 2e-10, 2e-5
_TREE_MESSAGE_S = 6e-5
_SLOTS_PER_NEIGHBOR = 1.2
"""The TDMA slots of a round, relative to the size of the largest neighborhood. Fitted to runs."""
_CONTENDED_ROUND_S, _CONTENDED_ACCESS_S = 0.008, 0.012
"""In simulated time: the backoffs of the slowest sensor under CSMA, for each round and each frame. Fitted to runs."""


@dataclass(frozen=True)
class RunEstimate:
    """Predictions of the summary keys of the same names, and of the wall time."""

    rounds: int
    messages_sent: int
    bytes_sent: int
    time_s: float
    energy_j: float
    run_time_s: float
    period_time_s: float
    """The simulated time of one period, or of the run if it has no periods."""


def estimate_run(setup: Setup) -> RunEstimate:
    """Return the predicted cost of running `setup` in all of its periods, without simulating a round."""
    protocol, sensor_count = setup.scenario.protocol, setup.network.sensor_count
    totals = _estimate_tree(setup) if protocol.uses_tree else _estimate_rounds(setup)
    round_count, message_count, bytes_sent, time_s, energy_j, run_time_s = totals.tolist()
    run_time_s += sensor_count * _SENSOR_CALL_S
    run_time_s += protocol.estimate_compute_s(setup.readings.exclude_relays(), setup.deployment)
    repeat_count, end_s = 1, time_s
    if isinstance(protocol, RepeatableProtocol) and protocol.period_s:
        # A period is skipped while an earlier one runs.
        stride = max(math.ceil(time_s / protocol.period_s), 1)
        repeat_count = -(-protocol.period_count // stride)
        end_s += (repeat_count - 1) * stride * protocol.period_s
    sleep_j = (end_s - repeat_count * time_s) * sensor_count * setup.scenario.radio.chip_model.watts[-1]
    return RunEstimate(
        rounds=int(repeat_count * round_count),
        messages_sent=int(repeat_count * message_count),
        bytes_sent=int(repeat_count * bytes_sent),
        time_s=end_s,
        energy_j=repeat_count * energy_j + float(sleep_j),
        run_time_s=STARTUP_S + repeat_count * run_time_s,
        period_time_s=time_s,
    )


def count_periods(protocol: Protocol) -> int:
    """Return how often `protocol` is scheduled to run."""
    return protocol.period_count if isinstance(protocol, RepeatableProtocol) else 1


def _estimate_tree(setup: Setup) -> np.ndarray:
    """Return the rounds, messages, bytes, time, energy and wall time of one period of `setup` on the tree."""
    calls = setup.scenario.protocol.estimate_tree_workload(setup.readings.exclude_relays(), setup.deployment)
    cost = estimate_tree_calls(calls, setup.scenario, setup.plan.channel, setup.readings)
    return np.array([cost.messages_sent / setup.network.sensor_count, *cost, cost.messages_sent * _TREE_MESSAGE_S])


def _estimate_rounds(setup: Setup) -> np.ndarray:
    """Return the same values as `_estimate_tree` for the collective calls of `setup`."""
    plan, sensor_count, totals = setup.plan, setup.network.sensor_count, np.zeros(6)
    for call in _add_range_calls(plan, setup.workload or []):
        parts = [(call, costs.estimate_call_cost(plan, call))]
        if costs.has_failure_check(plan, call):
            parts.append((CallEstimate("maximum", 1, is_integer=True), costs.estimate_failure_check_cost(plan)))
        for part, cost in parts:
            traffic = cost.round_count, cost.message_count * sensor_count, cost.bytes_sent * sensor_count
            run_time_s = _estimate_call_time_s(plan, part, cost, setup.scenario.engine == "events")
            totals += call.call_count * np.array([*traffic, *_estimate_radio_use(plan, cost), run_time_s])
    return totals


def _estimate_radio_use(plan: Plan, cost: costs.CallCost) -> tuple[float, float]:
    """Return the simulated time of a call with `cost`, and the energy of all sensors."""
    network, radio = plan.network, plan.channel.radio
    if not cost.round_count:
        return 0.0, 0.0
    transmit_w, receive_w, listen_w, sleep_w = radio.chip_model.watts.tolist()
    frame_count = max(cost.message_count, cost.bytes_sent / frames.FULL_FRAME_BYTES)
    air_s, neighborhood_size = cost.bytes_sent * frames.BYTE_US / 1e6, int(network.degree.max(initial=0)) + 1
    idle_s = (frame_count * frames.LIFS_US + (cost.round_count - cost.message_count) * EMPTY_SLOT_US) / 1e6
    if plan.channel.is_collision_free:
        time_s = min(_SLOTS_PER_NEIGHBOR * neighborhood_size, network.sensor_count) * (air_s + idle_s)
        on_s = (network.sensor_count + network.link_count) * (air_s + idle_s)
    else:
        access_s = cost.round_count * _CONTENDED_ROUND_S + frame_count * (_CONTENDED_ACCESS_S + radio.jitter_s)
        time_s = air_s + access_s
        on_s = network.sensor_count * time_s
    if radio.round_period_s:
        time_s = cost.round_count * radio.pad_round(math.ceil(1e6 * time_s / cost.round_count)) / 1e6
    transmit_s = network.sensor_count * air_s
    receive_s = min(network.link_count * air_s, on_s - transmit_s)
    energy_j = transmit_s * transmit_w + receive_s * receive_w + (on_s - transmit_s - receive_s) * listen_w
    return time_s, energy_j + (network.sensor_count * time_s - on_s) * sleep_w


def count_averaging_rounds(plan: Plan, workload: list[CallEstimate]) -> int:
    """Return the rounds of the longest average in `workload` under `plan`, or 0 if it has none."""
    averages = (call for call in workload if call.call == "average")
    return max((costs.estimate_call_cost(plan, call).round_count for call in averages), default=0)


def _add_range_calls(plan: Plan, workload: list[CallEstimate]) -> list[CallEstimate]:
    """Return `workload` with the maxima that measure the range of averages without bounds."""
    unbounded = [call for call in workload if call.spread is not None]
    if not unbounded or plan.settings.range or not number_format.needs_range_measurement(plan):
        return workload
    return workload + [
        CallEstimate("maximum", 2 * call.element_count, call.call_count, is_integer=True) for call in unbounded
    ]


def _estimate_call_time_s(plan: Plan, call: CallEstimate, cost: costs.CallCost, uses_events: bool) -> float:
    """Return the wall time of one `call` with `cost`, on the reference engine if `uses_events`."""
    sensor_count, link_count, channel = plan.network.sensor_count, plan.network.link_count, plan.channel
    column_count = costs.count_state_columns(plan, call)
    time_s = _CALL_S + sensor_count * (_SENSOR_CALL_S + column_count * _SENSOR_VALUE_S)
    if uses_events:
        time_s += cost.round_count * sensor_count * _SENSOR_EVENT_S
    elif call.call == "average" and spectral_criteria.is_applicable(plan, column_count):
        return time_s + _SPECTRAL_OPERATION_S * sensor_count**2 * (column_count + sensor_count / call.call_count)
    if not channel.is_collision_free:
        time_s += max(cost.message_count, cost.bytes_sent / frames.FULL_FRAME_BYTES) * link_count * _CONTENDED_FRAME_S
    if plan.noise and costs.is_flooded(plan, call):
        time_s += sensor_count**2 * costs.count_flooded_values(plan, call) * _NOISY_COPY_S
    mode = "events" if uses_events else "noisy" if plan.noise else "lossless" if channel.is_ideal else "lossy"
    return time_s + cost.values_per_link * (link_count + 2 * sensor_count) * _LINK_VALUE_S[mode]

"""The estimated bytes, time and energy of each `protocol.method` of one scenario."""

from dataclasses import replace
from typing import NamedTuple, get_args

from pydantic import ValidationError

from wsnsim.errors import InputError
from wsnsim.protocols.plugins import Plugin
from wsnsim.simulation.costs import check_flood_limits
from wsnsim.simulation.estimate import RunEstimate, count_periods, estimate_run
from wsnsim.simulation.methods import check_method
from wsnsim.simulation.setup import Setup
from wsnsim.simulation.tree import check_tree

MIN_SAVING_FACTOR = 100
_MIN_BYTES_PER_SENSOR = 50
"""No method sends less in one period."""
_MAX_LINKS, _MAX_PLANNED_LINKS = 300_000, 30_000
"""Beyond these, the estimate of a method that is not selected would slow `wsnsim check`."""


class MethodEstimate(NamedTuple):
    method: str
    estimate: RunEstimate | None
    cause: str = ""
    """Why `estimate` is None."""


def list_methods(setup: Setup) -> list[str]:
    """Return the methods of the protocol of `setup` that use the radio. A user's protocol has none."""
    protocol = setup.scenario.protocol
    if isinstance(protocol, Plugin) or "method" not in type(protocol).model_fields:
        return []
    return [name for name in get_args(type(protocol).model_fields["method"].annotation) if name != "centralized"]


def compare_methods(setup: Setup, selected_estimate: RunEstimate | None) -> list[MethodEstimate]:
    """Return the estimate of each method for `setup`, where that of its own method is `selected_estimate`."""
    estimates = []
    for method in list_methods(setup):
        if selected_estimate and method == getattr(setup.scenario.protocol, "method", None):
            estimates.append(MethodEstimate(method, selected_estimate))
        elif condition := _describe_slow_estimate(setup, method):
            estimates.append(MethodEstimate(method, None, f"estimated only when selected, {condition}"))
        else:
            estimates.append(estimate_method(setup, method))
    return estimates


def _describe_slow_estimate(setup: Setup, method: str) -> str | None:
    """Return what in `setup` makes the estimate of `method` slow, or None if it is quick."""
    if method == "gossip":
        return None
    simulates_mac = method != "tree" and not setup.plan.channel.is_collision_free
    link_limit = _MAX_PLANNED_LINKS if method == "consensus" or simulates_mac else _MAX_LINKS
    if setup.network.link_count > link_limit:
        return f"above {link_limit:,} links"
    if simulates_mac and not setup.workload:
        return "as its rounds depend on a simulation of the MAC"
    if method == "consensus" and setup.scenario.consensus.model_dump(mode="json")["weights"] == "optimal":
        return "as it needs the optimal weights"
    return None


def find_cheaper_method(setup: Setup, bytes_sent: int) -> tuple[str, RunEstimate] | None:
    """Return the cheapest method for `setup` and its estimate, if `bytes_sent` is over `MIN_SAVING_FACTOR` times it."""
    limit_bytes, protocol = bytes_sent / MIN_SAVING_FACTOR, setup.scenario.protocol
    if protocol.uses_tree or limit_bytes < _MIN_BYTES_PER_SENSOR * setup.network.sensor_count * count_periods(protocol):
        return None
    candidates = [
        (method, estimate)
        for method in list_methods(setup)
        if method not in ("consensus", getattr(protocol, "method", None))
        and (estimate := estimate_method(setup, method).estimate)
        and 0 < estimate.bytes_sent < limit_bytes
    ]
    return min(candidates, key=lambda candidate: candidate[1].bytes_sent, default=None)


def estimate_method(setup: Setup, method: str) -> MethodEstimate:
    """Return the estimate for `setup` with `method`, or the cause for which it has none."""
    try:
        variant = _select_method(setup, method)
        if variant.workload is None:
            return MethodEstimate(method, None, "not estimated: it stops by what sensors receive")
        return MethodEstimate(method, estimate_run(variant))
    except ValidationError as error:
        details = error.errors()[0]
        cause = f"{'.'.join(['protocol', *map(str, details['loc'])])} {details['msg']}"
    except InputError as error:
        cause = str(error)
    return MethodEstimate(method, None, f"cannot run: {cause}")


def _select_method(setup: Setup, method: str) -> Setup:
    """Return `setup` with `method`, on the same network and plan. Raises as a scenario with that method would."""
    protocol, readings = setup.scenario.protocol, setup.readings.exclude_relays()
    protocol = protocol.model_validate(protocol.model_dump(exclude_unset=True) | {"method": method})
    scenario = setup.scenario.model_copy(update={"protocol": protocol})
    check_method(protocol, setup.plan)
    check_tree(scenario, setup.plan.channel, setup.readings)
    protocol.check_readings(readings, setup.deployment)
    workload = None if protocol.uses_gossip else protocol.estimate_workload(readings, setup.deployment)
    check_flood_limits(setup.plan, workload or [], setup.deployment.sensor_count)
    return replace(setup, scenario=scenario, workload=workload)

"""The default `protocol.method` where the network changes, and the methods that cannot run there."""

from collections.abc import Sequence

from wsnsim.consensus.plan import Plan
from wsnsim.consensus.settings import Consensus
from wsnsim.errors import InputError
from wsnsim.network.regular import Grid
from wsnsim.network.topology import Topology
from wsnsim.protocols.base import Protocol, RepeatableProtocol
from wsnsim.protocols.clustering.base import ClusteringProtocol
from wsnsim.protocols.gossip import MAX_SENSOR_COUNT
from wsnsim.radio.failures import Failure
from wsnsim.radio.settings import Radio

_KEY = "protocol.method"


def choose_default_method(
    protocol: RepeatableProtocol, network: Topology, radio: Radio, failures: Sequence[Failure], consensus: Consensus
) -> str:
    """Return the method of `protocol` that gives the right answer with these sections of a scenario.

    A setting that only consensus uses selects that method, so that it is not ignored.
    """
    if consensus.model_fields_set - {"tolerance"} or protocol.model_fields_set & {"schedule", "size"}:
        return "consensus"
    if getattr(network, "mobility", None) or any(failure.has_recovery for failure in failures):
        return "gossip"
    if not isinstance(protocol, ClusteringProtocol):
        return "consensus"
    grid_size = (network.rows or 0) * (network.columns or 0) if isinstance(network, Grid) else 0
    sensor_count = getattr(network, "sensors", None) or grid_size
    if failures and not _describe_gossip_obstacle(radio, sensor_count):
        return "gossip"
    # Consensus takes hours of simulated time for each clustering.
    return "flood" if protocol.period_s else "consensus"


def check_method(protocol: Protocol, plan: Plan) -> None:
    """Raise `InputError` if `protocol` cannot follow the mobility or the restarts in `plan`."""
    channel, is_moving = plan.channel, plan.network.movement is not None
    if is_moving and plan.settings.is_fixed_point:
        raise InputError("fixed-point totals need links that do not change; leave it out", "consensus.bits")
    if protocol.uses_tree and (is_moving or channel.can_recover):
        cause = "network.mobility" if is_moving else "sensors that restart"
        raise InputError(f"a routing tree does not work with {cause}", get_method_key(protocol))
    if protocol.reads_objects and protocol.uses_radio and channel.can_recover:
        raise InputError(f"the protocol {protocol.kind} cannot take in a sensor that restarts", "failures")
    if not isinstance(protocol, RepeatableProtocol):
        return
    if protocol.uses_gossip and (obstacle := _describe_gossip_obstacle(channel.radio, plan.network.sensor_count)):
        raise InputError(f"gossip, which follows a changing network, {obstacle}; set method: consensus", _KEY)
    if channel.can_recover and protocol.method in ("consensus", "flood") and not protocol.period_s:
        message = f"under {protocol.method} a sensor that restarts can join only the next period"
        raise InputError(f"{message}; set protocol.period_s, or use method: gossip without radio.noise", _KEY)


def get_method_key(protocol: Protocol) -> str:
    """Return the scenario key that selects how `protocol` communicates."""
    return _KEY if "method" in type(protocol).model_fields else "protocol.kind"


def _describe_gossip_obstacle(radio: Radio, sensor_count: int) -> str | None:
    if radio.noise:
        return "relays readings over any number of hops, so that their radio.noise has no bound"
    if sensor_count > MAX_SENSOR_COUNT:
        return f"gives every sensor every reading, for at most {MAX_SENSOR_COUNT:,} sensors, not {sensor_count:,}"
    return None

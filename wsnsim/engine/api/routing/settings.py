"""The timeouts and retry limits that a deployer configures on every sensor, and their derivation from a site survey."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from wsnsim.clock import NS_PER_S
from wsnsim.errors import TreeError, format_list
from wsnsim.radio.channel import Channel
from wsnsim.radio.mac import MACS

MIN_ROUND_TRIP = 0.002
"""The lowest probability that a frame and its acknowledgment both arrive, on a link that counts as two-way."""
MAX_BACKOFF_UNITS = 16
_FRAME_FAILURE, _BEACON_FAILURE, _LINGER_FAILURE = 1e-9, 0.01, 0.001
"""The probabilities of losing every attempt that the retry limit, the beacon count and the linger time allow."""
_MAX_BEACONS, _MAX_ATTEMPTS, _PROBE_COUNT = 40, 20_000, 4
_SHORT_UNICAST_S, _FULL_UNICAST_S = 0.002, 0.0055
"""The time of a frame with its acknowledgment and spacing."""
_CONTENDED_DELIVERY = 0.7
"""The fraction of frames that is assumed to escape collisions, on a MAC that has them."""


@dataclass(frozen=True)
class TreeSurvey:
    """The best two-way tree as a deployer would estimate it. Sensors get only the `TreeSettings` derived from it."""

    depths: np.ndarray
    """The hops from the sink of each sensor that it can reach."""
    transmission_count: float
    """The expected transmissions of an acknowledged frame, as a mean over the tree's links."""
    min_delivery: float
    min_round_trip: float
    degree: float
    """The mean number of neighbors of a link's receiver."""
    has_uniform_links: bool


@dataclass(frozen=True)
class TreeSettings:
    """The same few numbers on every sensor. They affect the time and the traffic of a call, but not its result."""

    sink: int | str
    sensor_count: int
    """Excluding relays."""
    depth_bound: int
    hop_ns: int
    """The expected time for the sensors of one neighborhood to join the tree."""
    frame_ns: int
    """The expected time to pass a full frame over one hop."""
    transmission_count: float
    """The expected transmissions of an acknowledged frame."""
    beacon_count: int
    send_limit: int
    """The calls of `send` for one fragment, after which its receiver counts as unreachable."""
    retry_ns: int
    """The time that those calls take."""
    probe_count: int
    """The acknowledged probes that a link needs to become a parent link. 0 if all links are alike."""
    has_long_probes: bool
    """Whether a link's delivery depends on the frame's length, so that probes must be full frames."""
    backoff_ns: int
    """The unit of the random wait after a failed `send`. 0 on a MAC without collisions."""
    linger_ns: int
    """How long a radio stays on after a call, to acknowledge retransmissions of the final reply."""
    needs_confirmation: bool
    """Whether a result can be lost on its way down."""
    can_fail: bool
    random_key: int

    @property
    def build_ns(self) -> int:
        """The time within which the tree is expected to reach every sensor."""
        return 2 * (self.depth_bound + 2) * self.hop_ns

    @property
    def grace_ns(self) -> int:
        """The time for which the sink waits for late reports, once all of its children have reported."""
        return self.build_ns + 8 * self.hop_ns

    @property
    def joins_by_beacon(self) -> bool:
        """Whether every frame arrives and every link is two-way, so that a beacon that names the parent is a join."""
        return not (self.needs_confirmation or self.probe_count)


def survey_links(channel: Channel, sink: int, has_reading: np.ndarray) -> TreeSurvey:
    """Return the survey of `channel` from the index `sink`.

    Raises `TreeError` if a sensor that `has_reading` has no path of two-way links to the sink, or if the tree does
    not support the channel.
    """
    network = channel.network
    if channel.forged_values:
        raise TreeError("the routing tree does not model byzantine sensors; use consensus or a flood")
    if network.movement:
        raise TreeError("the tree is not maintained while sensors move; remove network.mobility, or use another method")
    if channel.can_recover:
        raise TreeError("a restarted sensor cannot rejoin the tree; remove the recoveries, or use another method")
    if not MACS[channel.radio.mac].supports_acks:
        raise TreeError(f"the tree needs acknowledgments, which the MAC {channel.radio.mac!r} does not implement")
    delivery = np.broadcast_to(channel.link_delivery, network.link_count)
    has_uniform_links = network.is_symmetric and not np.ndim(channel.link_delivery)
    reverse = delivery if has_uniform_links else np.append(delivery, 0.0)[network.reverse_link]
    round_trip = delivery * reverse
    links = np.flatnonzero(round_trip >= MIN_ROUND_TRIP)
    ends = network.source[links], network.target[links]
    graph = sparse.csr_array((1 / round_trip[links], ends), shape=(network.sensor_count,) * 2)
    costs, parents = csgraph.dijkstra(graph, indices=sink, return_predecessors=True)
    if len(missing := network.ids[np.isinf(costs) & has_reading]):
        raise TreeError(
            f"no two-way tree exists: sensor{'s' * (len(missing) > 1)} {format_list(missing)} "
            f"cannot reach the sink {network.ids[sink]} over links that deliver a frame and its acknowledgment "
            f"with a probability of at least {MIN_ROUND_TRIP:g}"
        )
    tree_links = np.flatnonzero(parents[network.target] == network.source)
    depths = csgraph.dijkstra(network.select_links(tree_links).to_matrix().T, indices=sink, unweighted=True)
    return TreeSurvey(
        depths=depths[np.isfinite(depths)],
        transmission_count=float(np.mean(1 / round_trip[tree_links])) if len(tree_links) else 1.0,
        min_delivery=float(delivery[tree_links].min(initial=1.0)),
        min_round_trip=float(round_trip[tree_links].min(initial=1.0)),
        degree=float(network.degree[network.target].mean()) if network.link_count else 0.0,
        has_uniform_links=has_uniform_links,
    )


def configure_tree(channel: Channel, survey: TreeSurvey, sink: int, sensor_count: int) -> TreeSettings:
    """Return the settings for `sensor_count` sensors with the index `sink`, on `channel` with its `survey`."""
    radio, has_contention = channel.radio, not channel.is_collision_free
    collision_factor = _CONTENDED_DELIVERY if has_contention else 1.0
    transmission_count, jitter_s = survey.transmission_count / collision_factor**2, radio.jitter_s * has_contention
    probe_count, has_long_probes = _PROBE_COUNT * (not survey.has_uniform_links), channel.snr is not None
    join_s = _SHORT_UNICAST_S + probe_count * (_FULL_UNICAST_S if has_long_probes else _SHORT_UNICAST_S)
    hop_s = transmission_count * ((survey.degree + 1) * join_s + (1 + probe_count) * jitter_s)
    # After a failure, or with a poor estimate, a sensor can depend on a worse link than those of the survey's tree.
    round_trip = min(survey.min_round_trip * collision_factor**4, 1.0 if survey.has_uniform_links else 0.1)
    attempt_count = min(_count_attempts(round_trip, radio.burst and 2 * radio.burst, _FRAME_FAILURE), _MAX_ATTEMPTS)
    beacon_count = _count_attempts(survey.min_delivery * collision_factor, radio.burst, _BEACON_FAILURE)
    backoff_s = _FULL_UNICAST_S * has_contention
    attempt_s = 2 * _SHORT_UNICAST_S + jitter_s + backoff_s * MAX_BACKOFF_UNITS / 2 / (radio.max_retries + 1)
    linger_s = attempt_s * _count_attempts(1 / transmission_count, radio.burst, _LINGER_FAILURE)
    return TreeSettings(
        sink=channel.network.ids[sink : sink + 1].tolist()[0],
        sensor_count=sensor_count,
        depth_bound=int(survey.depths.max()),
        hop_ns=round(hop_s * NS_PER_S),
        frame_ns=round(transmission_count * (_FULL_UNICAST_S + jitter_s) * NS_PER_S),
        transmission_count=transmission_count,
        beacon_count=min(beacon_count, _MAX_BEACONS),
        send_limit=-(-attempt_count // (radio.max_retries + 1)),
        retry_ns=round(attempt_count * attempt_s * NS_PER_S),
        probe_count=probe_count,
        has_long_probes=has_long_probes,
        backoff_ns=round(backoff_s * NS_PER_S),
        linger_ns=round(linger_s * NS_PER_S) * channel.is_lossy,
        needs_confirmation=channel.is_lossy or channel.can_fail,
        can_fail=channel.can_fail,
        random_key=int(channel.seed.key("tree")),
    )


def _count_attempts(success: float, burst_length: float | None, failure: float) -> int:
    """Return how many attempts, each with probability `success`, all fail with at most the probability `failure`.

    Failures come in bursts of mean `burst_length`, or are independent if it is None.
    """
    if success >= 1:
        return 1
    repeat = max(1 - success, 1 - 1 / (burst_length or 1))
    return max(1, math.ceil(math.log(failure) / math.log(repeat) - 1e-9))

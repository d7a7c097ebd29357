"""The input and output of a peer, which are sent as JSON if it runs in its own virtual environment."""

import json
import sys
import time
from typing import NamedTuple


class Workload(NamedTuple):
    """In each round, every sensor broadcasts its value x, and adds weight * (received - x) for each reception."""

    values: list
    weights: list
    """For each sensor, a pair (neighbor, weight) for each of its links, which are bidirectional."""
    round_count: int
    loss: float


class PeerResult(NamedTuple):
    cpu_s: float
    values: list


def measure_time_s(function, clock=time.process_time):
    """Return the seconds of `clock` that a call of `function` takes."""
    start_s = clock()
    function()
    return clock() - start_s


def serve_stdio(peer):
    """Run `peer` on the workload from standard input, and write its result to standard output."""
    json.dump(peer(Workload(*json.load(sys.stdin))), sys.stdout)

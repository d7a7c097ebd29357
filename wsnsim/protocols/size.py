"""Leader election and network size: section 5.3 of "Distributed Data Clustering via Opinion Dynamics". The sensor with
the largest id holds a token, whose average over n sensors is 1/n."""

import math
from itertools import count
from typing import Any, Literal, NamedTuple

import numpy as np

from wsnsim.consensus.fixed_point import check_default_tolerance
from wsnsim.data.source import Readings
from wsnsim.engine.api.routing.calls import count_sensors
from wsnsim.engine.api.routing.costs import TreeCallEstimate
from wsnsim.engine.api.routing.serialization import encode_payload
from wsnsim.engine.api.sensor import Program, Sensor, SensorId, Steps
from wsnsim.protocols.base import PROTOCOLS, CallEstimate, DeploymentParameters, Evaluation, RepeatableProtocol, Report

_WORD_BYTES = 6
"""Id bytes compared per maximum. With their length appended, the integer stays below 2^53."""
_ID_BYTES, _ID_OFFSET = 9, 2**63
_MAX_ATTEMPTS = 10
_MAX_TOKEN_STEPS, _MAX_TOKEN_GROWTH = 5, 512


class SizeEstimate(NamedTuple):
    size: float
    """The unrounded sensor count, or NaN if the averaging failed."""
    is_leader: bool


@PROTOCOLS.add
class Size(RepeatableProtocol):
    """Every sensor outputs the number of sensors."""

    kind: Literal["size"] = "size"
    method: Literal["consensus", "tree", "gossip"] = "consensus"
    """The paper's election and average; a count on a routing tree, whose sink is the leader; or a count of the
    configured sensors that gossip reaches, which is the default under mobility or restarts."""

    def check_readings(self, readings: Readings, deployment: DeploymentParameters) -> None:
        if self.method == "consensus" and deployment.has_default_tolerance:
            # An error e in the mean 1/n of the token changes the size by about e n^2.
            check_default_tolerance(deployment.tolerance, 0.5 / deployment.sensor_count**2, self.kind)

    def build_program(self, deployment: DeploymentParameters) -> Program:
        return _count_on_tree if self.uses_tree else lambda sensor: estimate_size(sensor, deployment)

    def run_centralized(self, readings: Readings, deployment: DeploymentParameters, report: Report) -> list[Any]:
        count = len(readings.ids)
        return [SizeEstimate(float(count), index == count - 1) for index in range(count)]

    def get_initial_state(self, reading: np.ndarray) -> float:
        return 1.0

    def get_final_state(self, output: SizeEstimate, deployment: DeploymentParameters) -> float:
        return output.size

    def evaluate_outputs(
        self, readings: Readings, deployment: DeploymentParameters, outputs: list[SizeEstimate]
    ) -> Evaluation:
        estimates, is_leader = map(np.array, zip(*outputs, strict=True))
        sizes, true_size = estimates.round(), len(outputs)
        metrics = {
            name: float(abs(values - true_size).max())
            for name, values in (("error", sizes), ("estimate_error", estimates))
        }
        # A failure in the last rounds is not detected, so the size before it is also correct.
        expected = np.fmax(true_size, np.fmin(sizes[0], deployment.sensor_count))
        wrong_count = np.count_nonzero(sizes != expected)
        message = f"{wrong_count:,} of the {true_size:,} sensors output an incorrect network size"
        columns = {"output_0": sizes, "estimate": estimates, "leader": is_leader.astype(int)}
        return Evaluation(columns, metrics, (message,) if wrong_count else (), compute_errors=_compute_count_errors)

    def list_assumptions(self, readings: Readings, deployment: DeploymentParameters) -> list[str]:
        return ["noise_level"] if deployment.noise and not self.uses_tree else []

    def estimate_tree_workload(self, readings: Readings, deployment: DeploymentParameters) -> list[TreeCallEstimate]:
        return [TreeCallEstimate(down_bytes=len(encode_payload(deployment.sensor_count)), knows_size=False)]

    def estimate_workload(self, readings: Readings, deployment: DeploymentParameters) -> list[CallEstimate]:
        if self.uses_tree:
            return []
        word_count = len(max(map(_encode_id, readings.ids.tolist()))) // _WORD_BYTES + 1
        attempt_count = 1 + deployment.can_fail
        token_steps = 1 + math.ceil(math.log(deployment.sensor_count, _MAX_TOKEN_GROWTH))
        refinement_count = token_steps if deployment.noise else 0
        maximum_count = attempt_count * (word_count + attempt_count + refinement_count)
        return [
            CallEstimate("maximum", 1, maximum_count, is_integer=True),
            CallEstimate("average", 1, attempt_count * (1 + refinement_count)),
        ]


def _count_on_tree(sensor: Sensor) -> Steps[SizeEstimate]:
    """Return the network size as the sink counts it."""
    sensor.phase = "tree"
    sensor.report(1)
    size = yield from count_sensors(sensor)
    sensor.report(size)
    return SizeEstimate(float(size), sensor.is_sink)


def estimate_size(sensor: Sensor, deployment: DeploymentParameters) -> Steps[SizeEstimate]:
    """Return the network size as `sensor` estimates it.

    A failed sensor loses its part of the token, so where sensors can fail, two consecutive estimates must agree.
    """
    previous = math.nan
    for _ in range(_MAX_ATTEMPTS):
        estimate = yield from _estimate_size_once(sensor, deployment.noise)
        has_changed, previous = not abs(estimate.size - previous) < 0.5, estimate.size
        if not (deployment.can_fail and (yield from sensor.maximum(has_changed, assured=True))):
            break
    return estimate


def _estimate_size_once(sensor: Sensor, noise: float) -> Steps[SizeEstimate]:
    """Return the first estimate whose leader is still alive after the averaging."""
    while True:
        sensor.phase = "election"
        is_leader = yield from _elect_leader(sensor)
        sensor.phase = "size average"
        size = yield from _average_token(sensor, is_leader, noise)
        sensor.phase = "election"
        if (yield from sensor.maximum(is_leader, assured=True)):
            return SizeEstimate(size, is_leader)


def _average_token(sensor: Sensor, is_leader: bool, noise: float) -> Steps[float]:
    """Return the leader's token divided by its average over all sensors."""
    # No reading defines a scale for the token, so it is scaled by the noise.
    unit, token_count = max(1.0, 100 * noise), 1
    for _ in range(_MAX_TOKEN_STEPS):
        token = unit * token_count
        mean = yield from sensor.average(token * is_leader, (0, token))
        size = token / mean if 0 < mean < math.inf else math.nan
        if not noise:
            return size
        # Noise dominates 1/n as n grows. An exactly agreed token of about n has a mean of about 1.
        limit = _MAX_TOKEN_GROWTH * token_count
        proposal = max(round(size), 1) if size < limit else limit
        agreed_size = yield from sensor.maximum(proposal * is_leader, assured=True)
        if agreed_size <= 2 * token_count:
            break
        token_count = agreed_size
    # The sensors' errors are nearly independent, so the mean of their estimates is more accurate.
    sensor.phase = "size refinement"
    offset = unit * (size - agreed_size) if size < limit else 0.0
    return agreed_size + (yield from sensor.average(offset, (-unit, unit))) / unit


def _elect_leader(sensor: Sensor) -> Steps[bool]:
    """Return whether `sensor` has the largest id. Ids are compared one word at a time."""
    encoded, is_candidate = _encode_id(sensor.id), True
    for start in count(0, _WORD_BYTES):
        chunk = encoded[start : start + _WORD_BYTES]
        word = 8 * int.from_bytes(chunk.ljust(_WORD_BYTES, b"\0"), "big") + len(chunk)
        largest = yield from sensor.maximum(word if is_candidate else 0, assured=True)
        is_candidate &= word == largest
        if largest % 8 < _WORD_BYTES:
            break
    return is_candidate


def _encode_id(id_: SensorId) -> bytes:
    """Return an order-preserving byte encoding of `id_`."""
    return id_.encode() if isinstance(id_, str) else (id_ + _ID_OFFSET).to_bytes(_ID_BYTES, "big")


def _compute_count_errors(states: np.ndarray, phases: np.ndarray) -> np.ndarray:
    """Return the largest error of a sensor's count in each round that averages the token, whose sum is conserved."""
    shares = states[..., 0]
    errors = abs(shares.sum(axis=1, keepdims=True) / shares - shares.shape[1]).max(axis=1)
    return np.where((phases == "size average") & np.isfinite(errors), errors, np.nan)

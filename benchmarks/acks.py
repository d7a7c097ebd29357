"""acknowledged unicast under CSMA, as ns-3's lr-wpan (from Debian's libns3-dev, if present) / wsnsim"""

import statistics
import subprocess
import tempfile
from itertools import product
from typing import NamedTuple

import wsnsim
from benchmarks.averaging import build_scenario
from benchmarks.measure import format_target, measure_medians, prepare_run
from benchmarks.peers.launch import NS3_SKIP_MESSAGE, build_ns3_program
from benchmarks.radios import NS3_MODULES, NS3_NOISE_FLOOR_DBM, SENSOR_COUNT

PERIOD_S = 2


class Workload(NamedTuple):
    """In each trial, every linked sensor but 0 sends `message_count` frames to its neighbor of the lowest id."""

    network: dict
    trial_count: int
    payload_bytes: int
    jitter_s: float = 0
    message_count: int = 1


class Measurement(NamedTuple):
    delivered: float
    acknowledged: float
    completion_ms: float
    frames_per_message: float
    frames_per_cpu_s: float

    @classmethod
    def from_counts(cls, message_count, delivered_count, acknowledged_count, completion_s, frame_count, cpu_s):
        delivered, acknowledged = delivered_count / message_count, acknowledged_count / message_count
        return cls(delivered, acknowledged, 1000 * completion_s, frame_count / message_count, frame_count / cpu_s)


def prepare_wsnsim(workload):
    """Return the network of `workload`, and a function that returns wsnsim's `Measurement` of it."""
    completion_s, payload = [0] * workload.trial_count, bytes(workload.payload_bytes)

    @wsnsim.protocol("acknowledged_unicast")
    def send_each_period(sensor):
        delays_s = sensor.rng.uniform(0, workload.jitter_s, workload.trial_count).tolist()
        for trial, delay_s in enumerate([*delays_s, 0]):
            while (yield from sensor.receive(trial * PERIOD_S + delay_s - sensor.now)):
                pass
            if sensor.id and sensor.neighbors and trial < workload.trial_count:
                for _ in range(workload.message_count):
                    yield from sensor.send(payload, sensor.neighbors[0], ack=True)
                completion_s[trial] = sensor.now - trial * PERIOD_S

    radio = {"mac": "csma", "noise_floor_dbm": NS3_NOISE_FLOOR_DBM}
    setup, job = prepare_run({"network": workload.network, "radio": radio, "protocol": "acknowledged_unicast"})

    def measure_wsnsim(repeats):
        summary, cpu_s = job().summary, measure_medians(job, repeats=repeats)[0] if repeats else 1
        counts = (summary[key] for key in ("messages_sent", "messages_received", "acks_received"))
        return Measurement.from_counts(*counts, statistics.mean(completion_s), summary["frames_sent"], cpu_s)

    return setup.network, measure_wsnsim


def measure_ns3(program, workload, network):
    """Return the `Measurement` of the ns-3 `program` for `workload` on `network`."""
    neighbors = (network.source[network.target == index] for index in range(1, network.sensor_count))
    addressees = [-1, *(min(indices, default=-1) for indices in neighbors)]
    header = network.sensor_count, network.link_count, workload.trial_count, PERIOD_S, workload.jitter_s
    links = (f"{source} {target}" for source, target in zip(network.source, network.target, strict=True))
    text = " ".join(map(str, [*header, workload.payload_bytes, workload.message_count, *addressees, *links]))
    counts = map(float, subprocess.check_output(program, input=text, text=True).split())
    sender_count = sum(index >= 0 for index in addressees)
    return Measurement.from_counts(sender_count * workload.trial_count * workload.message_count, *counts)


def format_agreement(label, expected, actual):
    pairs = zip(Measurement._fields[:-1], expected, actual, strict=False)
    is_met = all(abs(actual[index] / expected[index] - 1) <= 0.1 for index in range(3))
    values = ", ".join(f"{name} {ns3_value:.3f} / {value:.3f}" for name, ns3_value, value in pairs)
    return f"{label:<44} {values}  {format_target(is_met, 'within 10 %')}"


def compare_contention(program):
    for payload_bytes, sender_count in product((20, 100), (2, 5, 10, 20)):
        workload = Workload({"kind": "complete", "sensors": sender_count + 1}, 10_000 // sender_count, payload_bytes)
        network, measure_wsnsim = prepare_wsnsim(workload)
        label = f"{sender_count} senders, {payload_bytes} bytes"
        yield format_agreement(label, measure_ns3(program, workload, network), measure_wsnsim(repeats=0))


def compare_speed(program):
    section = build_scenario(SENSOR_COUNT, 1, 0, "plain")["network"]
    workloads = {
        "10 frames each, back to back": Workload(section, 4, 20, message_count=10),
        "1 frame each, at once": Workload(section, 30, 20),
        "1 frame each, within 1 s": Workload(section, 30, 20, jitter_s=1),
    }
    for name, workload in workloads.items():
        network, measure_wsnsim = prepare_wsnsim(workload)
        actual, label = measure_wsnsim(repeats=3), f"{SENSOR_COUNT:,} sensors, {name}"
        if not program:
            yield f"{label:<44} {actual.frames_per_cpu_s:,.0f} frames per CPU second"
            continue
        expected = measure_ns3(program, workload, network)
        yield format_agreement(label, expected, actual)
        rates = f"{expected.frames_per_cpu_s:,.0f} / {actual.frames_per_cpu_s:,.0f} frames per CPU second"
        speedup = actual.frames_per_cpu_s / expected.frames_per_cpu_s
        yield f"{label:<44} {rates}: {speedup:.1f}x  {format_target(speedup >= 10, '10x')}"


def generate_rows():
    with tempfile.TemporaryDirectory() as directory:
        program = build_ns3_program("lr_wpan_acks", NS3_MODULES, directory)
        yield from compare_contention(program) if program else [NS3_SKIP_MESSAGE]
        yield from compare_speed(program)

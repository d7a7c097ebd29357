"""each radio / uniform loss, and CSMA against ns-3's lr-wpan (from Debian's libns3-dev, if present)"""

import statistics
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.averaging import LOSS, build_scenario
from benchmarks.measure import format_target, measure_medians, prepare_run
from benchmarks.peers.launch import NS3_SKIP_MESSAGE, build_ns3_program

SENSOR_COUNT = 1_000
RADIOS = {
    "bursts": {"radio.burst": 4},
    "path loss": {"radio": {"path_loss": {}}},
    "path loss and bursts": {"radio": {"path_loss": {}, "burst": 4}},
    "noise": {"radio.noise": 0.01},
    "batteries": {"radio.battery_j": 1e4},
    "a tenth fail at once": {"failures": [{"sensor": 10 * k, "at_round": 500} for k in range(100)]},
}
NS3_MODULES = ("lr-wpan", "spectrum", "network", "core")
NS3_ROUNDS, WSNSIM_ROUNDS = 30, 500
NS3_NOISE_FLOOR_DBM = -107


def write_trace(network, path):
    """Write to `path` a K7 trace of the links of `network`, whose deliveries change every 10 seconds."""
    rng = np.random.default_rng(0)
    rows = [
        f"2020-01-01T00:00:{second:02d},{source},{target},11,-70,{rng.uniform(0.8, 1):.2f},100"
        for second in range(0, 60, 10)
        for source, target in zip(network.source, network.target, strict=True)
    ]
    header = ['{"channels": [11]}', "datetime,src,dst,channel,mean_rssi,pdr,tx_count"]
    path.write_text("\n".join(header + rows))


def compare_with_uniform_loss(update):
    scenario, radios = build_scenario(SENSOR_COUNT, 5_000, LOSS, update), dict(RADIOS)
    with tempfile.TemporaryDirectory() as directory:
        write_trace(prepare_run(scenario)[0].network, trace := Path(directory, "links.k7"))
        for name, replay in (("measured links", False), ("a replayed trace", True)):
            network = {"kind": "measured", "path": str(trace), "disconnected": "keep"}
            radios[name] = {"radio": {}, "network": network | {"replay": replay}}
        jobs = [prepare_run(scenario, settings)[1] for settings in ({}, *radios.values())]
    for job in jobs:
        job()
    uniform_s, *other_times_s = measure_medians(*jobs)
    for name, cpu_s in zip(radios, other_times_s, strict=True):
        slowdown = cpu_s / uniform_s
        label = f"{SENSOR_COUNT:,} sensors, {update}, {name}"
        yield f"{label:<52} {cpu_s:9.3f} s / {uniform_s:8.3f} s = {slowdown:7.2f}x  " + format_target(
            slowdown <= 3, "at most 3x"
        )


def measure_ns3(program, setup):
    """Return the receptions per CPU second and the delivery ratio of the ns-3 `program` on the network of `setup`."""
    network = setup.network
    links = zip(network.source, network.target, setup.plan.link_weights, strict=True)
    lines = [f"{network.sensor_count} {network.link_count} {NS3_ROUNDS} {setup.scenario.radio.jitter_s}"]
    text = "\n".join(lines + [f"{source} {target} {weight}" for source, target, weight in links])
    runs = [subprocess.check_output(program, input=text, text=True).split() for _ in range(3)]
    reception_count = int(runs[0][0])
    cpu_s = statistics.median(float(cpu_s) for _, cpu_s in runs)
    return reception_count / cpu_s, reception_count / (NS3_ROUNDS * network.link_count)


def compare_with_ns3(program, jitter_s):
    radio = {"mac": "csma", "jitter_s": jitter_s, "noise_floor_dbm": NS3_NOISE_FLOOR_DBM}
    setup, job = prepare_run(build_scenario(SENSOR_COUNT, WSNSIM_ROUNDS, 0, "plain"), {"radio": radio})
    reception_count = job().summary["messages_received"]
    wsnsim_rate = reception_count / measure_medians(job, repeats=3)[0]
    template = "{:<52} {:12,.0f} receptions per CPU second, delivery {:.3f}"
    label = f"{SENSOR_COUNT:,} sensors, csma, jitter of {jitter_s} s"
    yield template.format(label, wsnsim_rate, reception_count / (WSNSIM_ROUNDS * setup.network.link_count))
    if program:
        ns3_rate, delivery = measure_ns3(program, setup)
        yield template.format("the same in ns-3, a channel per neighbourhood", ns3_rate, delivery)
        speedup = wsnsim_rate / ns3_rate
        yield f"{'wsnsim / ns-3':<52} {speedup:12.1f}x  {format_target(speedup >= 10, '10x')}"


def generate_rows():
    yield from compare_with_uniform_loss("ratio")
    yield from compare_with_uniform_loss("plain")
    with tempfile.TemporaryDirectory() as directory:
        program = build_ns3_program("lr_wpan", NS3_MODULES, directory)
        if not program:
            yield NS3_SKIP_MESSAGE
        # With little contention ns-3 is at its fastest.
        for jitter_s in (0, 1):
            yield from compare_with_ns3(program, jitter_s)

"""each feature, small and large: the CPU time of `wsnsim.run`, and the wall time of `wsnsim run` with plots"""

import time
import warnings

import wsnsim
from benchmarks.measure import measure_command

LOSS = {"radio": {"loss": 0.1}}
FIXED_ROUNDS = {"consensus": {"rounds": 500}}
WAYPOINT = {"mobility": {"kind": "random_waypoint", "speed": [0.01, 0.03]}}
FIFTH = {"fraction": 0.2, "at_s": 1}

FEATURES = {
    "average": (10_000, {}, {}),
    "small world": (100_000, {"kind": "small_world"}, {}),
    "scale-free": (100_000, {"kind": "scale_free"}, FIXED_ROUNDS),
    "random regular": (100_000, {"kind": "random_regular"}, {}),
    "16 bits": (3_000, {}, {"consensus": {"bits": 16}}),
    "packet trace": (1_000, {}, {"consensus": {"rounds": 200}, "record": {"trace": True}}),
    "Byzantine sensors": (10_000, {}, FIXED_ROUNDS | {"byzantine": [{"fraction": 0.01, "value": 9}]}),
    "batteries": (10_000, {}, {"radio": {"loss": 0.1, "battery_j": 1e6}}),
    "a fifth failing": (3_000, {}, {"failures": [FIFTH]}),
    "a fifth restarting, by gossip": (500, {}, {"failures": [FIFTH | {"recover_s": 5}]}),
    "random waypoint, by gossip": (500, WAYPOINT, {}),
    "random waypoint, by consensus": (10_000, WAYPOINT, FIXED_ROUNDS),
    "HK in 10 periods": (500, {}, {"protocol": {"kind": "hk", "epsilon": 0.1, "period_s": 1e4, "duration_s": 1e5}}),
    "HK by tree, epsilon auto": (3_000, {}, {"protocol": {"kind": "hk", "epsilon": "auto", "method": "tree"}}),
    "collection in 10 periods": (1_000, {}, {"protocol": {"kind": "collection", "period_s": 600, "duration_s": 6000}}),
}
"""By name: the sensors of the large network, the keys of `network`, and the other sections of a lossy average."""


def build_scenario(sensor_count, network, sections):
    network = {"kind": "geometric", "sensors": sensor_count, "degree": 16, **network}
    if network["kind"] == "geometric" and "mobility" not in network:
        network["disconnected"] = "largest"
    return {"network": network, "protocol": "average", "seed": 7, **LOSS, **sections}


def measure_run(scenario):
    """Return the summary of `scenario`, and the CPU seconds of its run."""
    start_s = time.process_time()
    with warnings.catch_warnings(action="ignore", category=wsnsim.NotConvergedWarning):
        return wsnsim.run(scenario).summary, time.process_time() - start_s


def generate_rows():
    for name, (large_count, *keys) in FEATURES.items():
        measure_run(build_scenario(50, *keys))
        for sensor_count in (50, large_count):
            summary, python_s = measure_run(scenario := build_scenario(sensor_count, *keys))
            command, label = measure_command("run", scenario), f"{name}, {sensor_count:,} sensors"
            rate = f"{1e9 * python_s / summary['frames_received']:8.1f} ns per reception"
            yield f"{label:<46} {python_s:7.2f} s {rate} {command.wall_s:7.1f} s {command.peak_gib:5.2f} GiB"

"""large runs through the command line, with their results written, on all cores"""

import os

from benchmarks.averaging import LOSS, build_scenario
from benchmarks.measure import format_target, measure_command, use_threads


def format_cost(label, cost):
    return f"{label:<64} {cost.wall_s:7.1f} s {cost.peak_gib:6.2f} GiB"


def build_hk_scenario(sensor_count, method, update):
    return {
        "network": {"kind": "geometric", "sensors": sensor_count, "degree": 16},
        "data": "positions",
        "protocol": {"kind": "hk", "epsilon": 0.15, "method": method},
        "consensus": {"update": update},
    }


def measure_averaging():
    measure_command("run", build_scenario(40, 10, LOSS, "ratio"))
    for sensor_count in (100_000, 1_000_000):
        scenario = build_scenario(sensor_count, 100, LOSS, "ratio")
        cost = measure_command("run", scenario, "--no-plots")
        targets = f"  {format_target(cost.peak_gib < 4, '4 GiB')} {format_target(cost.wall_s <= 20, '20 s')}"
        yield format_cost(f"{sensor_count:,} sensors, 100 lossy rounds", cost) + targets * (sensor_count == 1_000_000)
        yield format_cost("  the same with plots and report", measure_command("run", scenario))
        yield format_cost("  check, with its rounds planned", measure_command("check", scenario | {"consensus": {}}))
    for round_count in (10_000, 100_000):
        cost = measure_command("run", build_scenario(10_000, round_count, LOSS, "ratio"), "--no-plots")
        yield format_cost(f"10,000 sensors, {round_count:,} lossy rounds", cost)


def measure_clustering():
    for sensor_count, method, update in ((1_000, "consensus", "chebyshev"), (10_000, "flood", "ratio")):
        measure_command("run", build_hk_scenario(20, method, update), "--no-plots")
        cost = measure_command("run", build_hk_scenario(sensor_count, method, update), "--no-plots")
        headline = cost.stdout.splitlines()[0].removeprefix("case: hk, ")
        yield format_cost(f"HK on {sensor_count:,} sensors by {method}, {update}: {headline}", cost)


def generate_rows():
    with use_threads(os.cpu_count()):
        yield from measure_averaging()
        yield from measure_clustering()

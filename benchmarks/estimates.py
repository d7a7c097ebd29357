"""the estimates of `wsnsim check` / the measured costs of `wsnsim run --no-plots`"""

from benchmarks.measure import format_target, measure_command, prepare_run
from wsnsim.simulation.estimate import estimate_run

LOSS = {"radio": {"loss": 0.2}}
HK = {"data": "positions", "protocol": {"kind": "hk", "epsilon": 0.15}}
DIGITS = {"data": "digits", "protocol": {"kind": "ensemble", "clusters": 10}}
CASES = {
    "average, 50": (50, {}),
    "average, 20,000, loss": (20_000, LOSS | {"consensus": {"tolerance": 1e-2}}),
    "average, 2,000, noise": (2_000, {"radio": {"noise": 0.01}}),
    "average, 500, csma": (500, {"radio": {"mac": "csma"}}),
    "average, 200, events": (200, {"engine": "events"}),
    "maximum, 200,000": (200_000, {"protocol": "maximum"}),
    "maximum, 8,000, noise": (8_000, {"protocol": "maximum", "radio": {"noise": 0.01}}),
    "hk, 250": (250, HK),
    "hk, 120, loss": (120, HK | LOSS),
    "hk, 40, literal": (40, HK | {"protocol": HK["protocol"] | {"schedule": "literal"}}),
    "hk, 3,000, flood, loss": (
        3_000,
        HK | LOSS | {"protocol": HK["protocol"] | {"method": "flood"}},
    ),
    "kmeans, 1,000, loss": (
        1_000,
        LOSS | {"data": "blobs", "protocol": {"kind": "kmeans", "clusters": 3}},
    ),
    "ensemble, 10": (10, DIGITS),
    "ensemble, 10, loss": (10, DIGITS | LOSS),
}


def generate_rows():
    for label, (sensor_count, sections) in CASES.items():
        network = {"kind": "geometric", "sensors": sensor_count, "degree": 18}
        scenario = {"network": network, "protocol": "average"} | sections
        setup, job = prepare_run(scenario)
        estimate = estimate_run(setup)
        summary = job().summary
        cost = measure_command("run", scenario, "--no-plots")
        ratios = {
            "rounds": estimate.rounds / summary["rounds"],
            "bytes": estimate.bytes_sent / summary["bytes_sent"],
            "time": estimate.run_time_s / cost.wall_s,
            "memory": setup.memory_bytes / (cost.peak_gib * 2**30),
        }
        cells = "  ".join(f"{name} {value:5.2f}" for name, value in ratios.items())
        is_met = all(1 / 3 <= value <= 3 for value in ratios.values())
        yield f"{label:<26} {cost.wall_s:5.1f} s  {cells}  {format_target(is_met, 'within 3x')}"

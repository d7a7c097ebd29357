"""`average` by `method: tree` through the command line, with its results written, on one core"""

from benchmarks.measure import format_target, measure_command
from benchmarks.scale import format_cost

_TARGET_S = 60


def build_scenario(sensor_count, loss):
    return {
        "network": {"kind": "geometric", "sensors": sensor_count, "degree": 16, "disconnected": "largest"},
        "radio": {"loss": loss},
        "protocol": {"kind": "average", "method": "tree"},
    }


def generate_rows():
    for loss in (0, 0.1):
        measure_command("run", build_scenario(40, loss), "--no-plots")
        for sensor_count in (1_000, 10_000, 100_000):
            cost = measure_command("run", build_scenario(sensor_count, loss), "--no-plots")
            row = format_cost(f"{sensor_count:,} sensors, loss {loss:g}", cost)
            target = f"  {format_target(cost.wall_s <= _TARGET_S, f'{_TARGET_S} s')}" * (sensor_count == 100_000)
            yield f"{row} {cost.wall_s / sensor_count * 1e6:7.0f} µs per sensor{target}"

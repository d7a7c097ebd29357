"""a user's update rule / the built-in `plain`, on 10,000 sensors (less is better)"""

import wsnsim
from benchmarks.averaging import LOSS, build_scenario
from benchmarks.measure import format_ratio, format_target, measure_medians, prepare_run
from wsnsim.protocols import plugins
from wsnsim.scenario import bundled


def add_difference(accumulator, value, neighbor_value, weight, received, link_state):
    return accumulator + received * weight * (neighbor_value - value), link_state


def apply_half_step(value, memory, accumulator, outgoing_weight, gain):
    return value + 0.5 * accumulator, memory


def generate_rows():
    wsnsim.update_rule("lazy", hear=add_difference, update=apply_half_step)
    plugins.load_plugin(bundled.get_directory() / "trimmed.py")
    for loss in (0, LOSS):
        names = "plain", "lazy", "trimmed"
        jobs = [prepare_run(build_scenario(10_000, 5_000, loss, name))[1] for name in names]
        measure_medians(*jobs, repeats=1)
        builtin_s, *user_times_s = measure_medians(*jobs)
        for name, cpu_s in zip(names[1:], user_times_s, strict=True):
            row = format_ratio(f"{name}, {loss:.0%} loss", cpu_s, builtin_s)
            yield f"{row}  {format_target(cpu_s <= 1.5 * builtin_s, 'at most 1.5x')}"

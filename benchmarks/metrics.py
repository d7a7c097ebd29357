"""a user-defined `exchange` protocol with a cheap `metrics=` function on every round / without one"""

import wsnsim
from benchmarks.averaging import build_scenario
from benchmarks.measure import format_ratio, format_target, measure_medians, prepare_run

SENSOR_COUNT, ROUND_COUNT = 1000, 100


def compute_metrics(snapshot):
    return {"error": abs(snapshot.states - snapshot.readings.mean(axis=0)).max()}


def smooth_reading(sensor, has_reports: bool):
    x, weights = float(sensor.reading[0]), sensor.weights
    for _ in range(ROUND_COUNT):
        received = yield from sensor.exchange(x)
        x += sum(weights[sender] * (value - x) for sender, value in received.items())
        if has_reports:
            sensor.report(x)
    return x


def prepare_job(kind, has_reports):
    protocol = {"kind": kind, "has_reports": has_reports}
    job = prepare_run(build_scenario(SENSOR_COUNT, ROUND_COUNT, 0, "plain") | {"protocol": protocol})[1]
    job()
    return job


def generate_rows():
    wsnsim.protocol("observed", metrics=compute_metrics)(smooth_reading)
    wsnsim.protocol("unobserved")(smooth_reading)
    for has_reports, states in ((False, "payloads"), (True, "reported states")):
        jobs = (prepare_job(kind, has_reports) for kind in ("observed", "unobserved"))
        observed_s, unobserved_s = measure_medians(*jobs, repeats=9)
        row = format_ratio(f"{SENSOR_COUNT:,} sensors, a metric of the {states}", observed_s, unobserved_s)
        yield f"{row}  {format_target(observed_s <= 1.25 * unobserved_s, 'at most 1.25x')}"

"""`exchange` with each kind of payload / with one float, where sensors do nothing else"""

import numpy as np

import wsnsim
from benchmarks.averaging import LOSS, build_scenario
from benchmarks.measure import format_ratio, measure_medians, prepare_run

SENSOR_COUNT, ROUND_COUNT = 1_000, 30
PAYLOADS = {
    "a float": lambda step: 0.5,
    "a tuple of an int and two floats": lambda step: (step, 0.5, 1.5),
    "an array of four floats": lambda step: np.ones(4),
    "tuples of one to five floats": lambda step: (0.5,) * (1 + step % 5),
    "a float in one round of three": lambda step: None if step % 3 else 0.5,
}


def prepare_job(make_payload, noise):
    @wsnsim.protocol("user")
    def exchange_payloads(sensor):
        for step in range(sensor.id, sensor.id + ROUND_COUNT):
            yield from sensor.exchange(make_payload(step))

    scenario = build_scenario(SENSOR_COUNT, ROUND_COUNT, LOSS, "plain") | {"protocol": {"kind": "user"}}
    job = prepare_run(scenario, {"radio.noise": noise})[1]
    job()
    return job


def generate_rows():
    jobs = {
        name + " with noise" * bool(noise): prepare_job(make_payload, noise)
        for noise in (0, 0.01)
        for name, make_payload in PAYLOADS.items()
    }
    float_s, *other_times_s = measure_medians(*jobs.values(), repeats=3)
    for name, cpu_s in zip(list(jobs)[1:], other_times_s, strict=True):
        yield format_ratio(name, cpu_s, float_s)

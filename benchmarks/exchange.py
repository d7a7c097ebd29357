"""a round of bare SimPy with list inboxes / of a user-defined protocol with `exchange`"""

from itertools import product

import wsnsim
from benchmarks.averaging import LOSS, build_scenario
from benchmarks.comparison import (
    SENSOR_COUNTS,
    Implementation,
    build_workload,
    compare_round_times,
    describe_workload,
    wrap_wsnsim_job,
)
from benchmarks.measure import prepare_run
from benchmarks.peers import in_simpy


def average_by_exchange(sensor, weight, round_count):
    x = float(sensor.reading[0])
    for _ in range(round_count):
        received = yield from sensor.exchange(x)
        change = 0.0
        for sender, value in received.items():
            change += weight[sender] * (value - x)
        x += change
    return x


def prepare_user_protocol(program, sensor_count, round_count, loss, settings=None):
    """Return the `Implementation` that runs `program`. As in the peers, each sensor is given its link weights."""
    weights = {}
    wsnsim.protocol("user")(lambda sensor: program(sensor, weights[sensor.id], round_count))
    scenario = build_scenario(sensor_count, round_count, loss, "plain") | {"protocol": {"kind": "user"}}
    setup, job = prepare_run(scenario, settings)
    workload, ids = build_workload(setup, round_count), setup.network.ids.tolist()
    for sensor_id, pairs in zip(ids, workload.weights, strict=True):
        weights[sensor_id] = {ids[neighbor]: weight for neighbor, weight in pairs}
    return wrap_wsnsim_job(workload, job)


def choose_round_count(sensor_count):
    return max(30_000 // sensor_count, 10)


def choose_repeat_count(sensor_count):
    """Return more repeats for a small `sensor_count`, whose timings vary more."""
    return 21 if sensor_count < 10_000 else 3


def generate_rows():
    for sensor_count, loss in product(SENSOR_COUNTS, (0, LOSS)):
        candidate = prepare_user_protocol(average_by_exchange, sensor_count, choose_round_count(sensor_count), loss)
        baseline = Implementation(candidate.workload, in_simpy.average_with_lists)
        yield compare_round_times(
            describe_workload(candidate.workload),
            baseline,
            candidate,
            target=1,
            repeats=choose_repeat_count(sensor_count),
        )

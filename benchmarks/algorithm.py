"""HK's averaging rounds in hand-written SimPy, extrapolated from a sample / wsnsim's complete HK run

The SimPy version omits the other phases and each sensor's own arithmetic. It runs the same rounds
with a NumPy vector in each message, and then, for comparison, one round per element as in the
paper.
"""

import statistics

import numpy as np

from benchmarks.comparison import Implementation, build_workload
from benchmarks.measure import format_ratio, measure_medians, prepare_run
from benchmarks.peers import in_simpy

SENSOR_COUNT, TIMED_ROUNDS = 200, 100
SCENARIO = {
    "network": {"kind": "geometric", "sensors": SENSOR_COUNT, "degree": 12},
    "data": {"kind": "positions"},
    "protocol": {"kind": "hk", "epsilon": 0.2},
}


def generate_rows():
    setup, job = prepare_run(SCENARIO)
    summary = job().summary
    assert summary["metrics"]["ari_centralized"] == 1
    round_count, element_count = summary["phases"]["hk average"]["rounds"], 3 * SENSOR_COUNT
    scalar_workload = build_workload(setup, TIMED_ROUNDS)
    vector_workload = scalar_workload._replace(values=np.random.default_rng(0).random((SENSOR_COUNT, element_count)))
    peers = (
        Implementation(vector_workload, in_simpy.average_with_arrays),
        Implementation(scalar_workload, in_simpy.average_with_lists),
    )
    samples = [(*(peer.measure_round_s() for peer in peers), *measure_medians(job, repeats=1)) for _ in range(9)]
    vector_s, scalar_s, wsnsim_s = map(statistics.median, zip(*samples, strict=True))
    yield f"{SENSOR_COUNT} sensors, {round_count:,} of {summary['rounds']:,} rounds, timed on {TIMED_ROUNDS}"
    yield format_ratio(f"the same rounds, of {element_count} elements", round_count * vector_s, wsnsim_s, target=100)
    yield format_ratio("one round per element", round_count * element_count * scalar_s, wsnsim_s)

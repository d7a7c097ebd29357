"""a round of a packet-level peer / of `average` with the default update, `ratio`

The peers, SimPy with list inboxes and ns-3 on an ideal channel, run a sample of wsnsim's rounds.
A peer's time is its round loop. So are wsnsim's `rounds`, with radio, accounting and recording.
Its `complete` run also starts and terminates the sensors, so that ratio depends on the run's length.
"""

import tempfile

from benchmarks.averaging import LOSS, build_scenario
from benchmarks.comparison import (
    SENSOR_COUNTS,
    Implementation,
    build_workload,
    compare_round_times,
    describe_workload,
    wrap_wsnsim_job,
)
from benchmarks.exchange import choose_repeat_count, choose_round_count
from benchmarks.measure import measure_round_loop_s, prepare_run
from benchmarks.peers import in_simpy
from benchmarks.peers.launch import NS3_SKIP_MESSAGE, build_ideal_channel_peer

ROUND_COUNT = 2_000


def generate_rows():
    with tempfile.TemporaryDirectory() as directory:
        peers = {"SimPy, ratio": in_simpy.average_by_ratio, "SimPy, plain": in_simpy.average_with_lists}
        if ns3 := build_ideal_channel_peer(directory):
            peers["ns-3, plain"] = ns3
        else:
            yield NS3_SKIP_MESSAGE
        for sensor_count in SENSOR_COUNTS:
            setup, job = prepare_run(build_scenario(sensor_count, ROUND_COUNT, LOSS, "ratio"))
            complete_run = wrap_wsnsim_job(build_workload(setup, ROUND_COUNT), job)
            round_loop = wrap_wsnsim_job(complete_run.workload, job, measure_round_loop_s)
            workload = complete_run.workload._replace(round_count=choose_round_count(sensor_count) // 2)
            repeats = choose_repeat_count(sensor_count)
            for name, peer in peers.items():
                Implementation(workload._replace(round_count=2, loss=0), peer).measure_round_s()
                label, baseline = f"{name}, {describe_workload(workload)}", Implementation(workload, peer)
                yield compare_round_times(f"{label}, rounds", baseline, round_loop, 100, repeats)
                yield compare_round_times(f"{label}, complete", baseline, complete_run, None, repeats)

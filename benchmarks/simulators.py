"""a round of each Python simulator / of a user-defined protocol with `exchange`, in one run each"""

from itertools import product

from benchmarks.averaging import LOSS
from benchmarks.comparison import SENSOR_COUNTS, Implementation, compare_round_times, describe_workload
from benchmarks.exchange import average_by_exchange, choose_round_count, prepare_user_protocol
from benchmarks.peers.launch import find_python_peer

PACKAGES = "wsnsimpy", "pydistsim", "gradysim"


def generate_rows():
    peers = {name: peer for name in PACKAGES if (peer := find_python_peer(name))}
    for name in PACKAGES:
        if name not in peers:
            yield f"{name} skipped: it is not installed; `make bench` installs it"
    for sensor_count, loss in product(SENSOR_COUNTS if peers else (), (0, LOSS)):
        candidate = prepare_user_protocol(average_by_exchange, sensor_count, choose_round_count(sensor_count), loss)
        workload = candidate.workload._replace(round_count=max(2_000 // sensor_count, 1))
        for name, peer in peers.items():
            yield compare_round_times(
                f"{name}, {describe_workload(workload)}", Implementation(workload, peer), candidate, 10, repeats=1
            )

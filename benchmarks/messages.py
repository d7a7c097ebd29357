"""a round of SimPy with a Store per inbox / of a user-defined protocol with `send` and `receive`"""

from itertools import product

from benchmarks.averaging import LOSS
from benchmarks.comparison import SENSOR_COUNTS, Implementation, compare_round_times, describe_workload
from benchmarks.exchange import prepare_user_protocol
from benchmarks.peers import in_simpy


def average_by_messages(sensor, weight, round_count):
    """Return the value after `round_count` rounds of one second, which is long enough for all sensors to send."""
    x = float(sensor.reading[0])
    for deadline_s in range(1, round_count + 1):
        yield from sensor.send(x)
        change = 0.0
        while message := (yield from sensor.receive(deadline_s - sensor.now)):
            sender, value = message
            change += weight[sender] * (value - x)
        x += change
    return x


def generate_rows():
    for sensor_count, loss in product(SENSOR_COUNTS, (0, LOSS)):
        candidate = prepare_user_protocol(average_by_messages, sensor_count, max(5_000 // sensor_count, 2), loss)
        baseline = Implementation(candidate.workload, in_simpy.average_with_stores)
        yield compare_round_times(
            describe_workload(candidate.workload), baseline, candidate, 2, repeats=1 if sensor_count > 1_000 else 3
        )

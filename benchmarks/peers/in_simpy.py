"""Hand-written SimPy, with a process for each sensor, and no radio model, accounting or recording.

With lists, odd and even rounds have separate inboxes, so a sensor wakes once in a round.
"""

from itertools import cycle, islice
from random import Random

import numpy as np
import simpy

from benchmarks.peers.workload import PeerResult, measure_time_s


def _run_processes(workload, run_sensor):
    """Return the result of a `run_sensor` process per sensor, which iterates over (inbox, neighbors' inboxes)."""
    env = simpy.Environment()
    inboxes = [[[] for _ in workload.values] for _ in range(2)]
    processes = []
    for index, weight in enumerate(map(dict, workload.weights)):
        buffers = [(buffer[index], [buffer[neighbor] for neighbor in weight]) for buffer in inboxes]
        processes.append(env.process(run_sensor(env, index, weight, islice(cycle(buffers), workload.round_count))))
    return PeerResult(measure_time_s(env.run), [process.value for process in processes])


def average_with_lists(workload):
    random, loss = Random(0).random, workload.loss

    def run_sensor(env, index, weight, rounds):
        x = workload.values[index]
        for inbox, neighbor_inboxes in rounds:
            message = index, x
            if loss:
                for neighbor_inbox in neighbor_inboxes:
                    if random() >= loss:
                        neighbor_inbox.append(message)
            else:
                for neighbor_inbox in neighbor_inboxes:
                    neighbor_inbox.append(message)
            yield env.timeout(1)
            change = 0.0
            for sender, value in inbox:
                change += weight[sender] * (value - x)
            inbox.clear()
            x += change
        return x

    return _run_processes(workload, run_sensor)


def average_by_ratio(workload):
    """Ratio consensus: a sensor adds the increase of each neighbour's two running totals."""
    random, loss = Random(0).random, workload.loss

    def run_sensor(env, index, weight, rounds):
        y, z, total_y, total_z = workload.values[index], 1.0, 0.0, 0.0
        self_weight, previous = 1 - sum(weight.values()), dict.fromkeys(weight, (index, 0.0, 0.0))
        for inbox, neighbor_inboxes in rounds:
            total_y, total_z = total_y + y, total_z + z
            message = index, total_y, total_z
            for neighbor_inbox in neighbor_inboxes:
                if random() >= loss:
                    neighbor_inbox.append(message)
            yield env.timeout(1)
            y, z = self_weight * y, self_weight * z
            for message in inbox:
                sender, new_y, new_z = message
                _, old_y, old_z = previous[sender]
                link_weight, previous[sender] = weight[sender], message
                y += link_weight * (new_y - old_y)
                z += link_weight * (new_z - old_z)
            inbox.clear()
        return y / z

    return _run_processes(workload, run_sensor)


def average_with_arrays(workload):
    """Lossless, with a NumPy vector for each value. An inbox fills in order of sender."""

    def run_sensor(env, index, weight, rounds):
        x, row = workload.values[index], np.array([*weight.values(), 1 - sum(weight.values())])
        for inbox, neighbor_inboxes in rounds:
            for neighbor_inbox in neighbor_inboxes:
                neighbor_inbox.append(x)
            yield env.timeout(1)
            inbox.append(x)
            x = row @ np.array(inbox)
            inbox.clear()
        return x

    return _run_processes(workload, run_sensor)


def average_with_stores(workload):
    """A sensor sends at the start of a round, and receives messages until its end."""
    env, values, loss = simpy.Environment(), list(workload.values), workload.loss
    inboxes = [simpy.Store(env) for _ in values]
    random = Random(0).random

    def end_rounds():
        """A None in each inbox ends a round, which is cheaper than a timeout on each `get`."""
        for _ in range(workload.round_count):
            yield env.timeout(1)
            for inbox in inboxes:
                inbox.put(None)

    def run_sensor(index, weight):
        x, inbox, neighbor_inboxes = values[index], inboxes[index], [inboxes[neighbor] for neighbor in weight]
        for _ in range(workload.round_count):
            for neighbor_inbox in neighbor_inboxes:
                if not loss or random() >= loss:
                    neighbor_inbox.put((index, x))
            change = 0.0
            while message := (yield inbox.get()):
                sender, value = message
                change += weight[sender] * (value - x)
            x += change
        values[index] = x

    env.process(end_rounds())
    for index, weights in enumerate(workload.weights):
        env.process(run_sensor(index, dict(weights)))
    return PeerResult(measure_time_s(env.run), values)

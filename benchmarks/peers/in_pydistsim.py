"""PyDistSim, without logging or checks of restrictions.

A node takes one message in a step, so an alarm ends the round after the node of the highest degree has received all.
"""

import random

from pydistsim import Simulation
from pydistsim.algorithm import NodeAlgorithm, StatusValues
from pydistsim.network import BidirectionalNetwork
from pydistsim.network.behavior import NetworkBehaviorModel, random_loss

from benchmarks.peers.workload import PeerResult, measure_time_s, serve_stdio


class Averaging(NodeAlgorithm):
    required_params = ("rounds", "period")

    class Status(StatusValues):
        AVERAGING = "AVERAGING"

    def initializer(self):
        for node in self.nwm.nodes():
            node.status = self.Status.AVERAGING
            node.memory.update(change=0.0, round=0, neighbors=list(node.neighbors()))
            self.set_alarm(node, 1)

    @Status.AVERAGING
    def receiving(self, node, message):
        memory, (sender, value) = node.memory, message.data
        memory["change"] += memory["weight"][sender] * (value - memory["x"])

    @Status.AVERAGING
    def alarm(self, node, message):
        memory = node.memory
        memory["x"] += memory["change"]
        memory["change"] = 0.0
        if memory["round"] < self.rounds:
            memory["round"] += 1
            self.send(node, (memory["id"], memory["x"]), memory["neighbors"])
            self.set_alarm(node, self.period)


def run_averaging(workload):
    random.seed(0)
    network = BidirectionalNetwork()
    network.behavioral_properties = NetworkBehaviorModel(
        message_ordering=True, message_loss_indicator=random_loss(workload.loss) if workload.loss else None
    )
    nodes = [network.add_node(pos=(1, 1), ori=0) for _ in workload.values]
    for node, weights in zip(nodes, workload.weights, strict=True):
        network.add_edges_from((node, nodes[neighbor]) for neighbor, _ in weights)
    settings = {"rounds": workload.round_count, "period": max(map(len, workload.weights)) + 2}
    simulation = Simulation(network, ((Averaging, settings),), check_restrictions=False)
    for index, node in enumerate(nodes):
        node.memory.update(id=index, x=workload.values[index], weight=dict(workload.weights[index]))
    simulation.run_step()
    return PeerResult(measure_time_s(simulation.run), [node.memory["x"] for node in nodes])


if __name__ == "__main__":
    serve_stdio(run_averaging)

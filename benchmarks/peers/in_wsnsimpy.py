"""wsnsimpy's plain `Node`, which has no PHY or MAC, without real time or drawing."""

from wsnsimpy.wsnsimpy import BROADCAST_ADDR, Node, Simulator

from benchmarks.peers.workload import PeerResult, measure_time_s, serve_stdio


class FixedLinkSimulator(Simulator):
    def update_neighbor_list(self, id):
        """Do nothing. The base class lists all nodes at every node, which takes quadratic time."""


class Averager(Node):
    tx_range = 1
    change = 0.0

    def run(self):
        for _ in range(self.round_count):
            self.send(BROADCAST_ADDR, self.x)
            yield self.timeout(1)
            self.x += self.change
            self.change = 0.0

    def on_receive(self, sender, value):
        if not self.loss or self.sim.random.random() >= self.loss:
            self.change += self.weight[sender] * (value - self.x)


def run_averaging(workload):
    simulator = FixedLinkSimulator(until=None, timescale=0)
    nodes = [simulator.add_node(Averager, (0, 0)) for _ in workload.values]
    for node, x, weights in zip(nodes, workload.values, workload.weights, strict=True):
        node.x, node.weight, node.round_count, node.loss = x, dict(weights), workload.round_count, workload.loss
        node.neighbor_distance_list = [(1, nodes[neighbor]) for neighbor in node.weight]
    return PeerResult(measure_time_s(simulator.run), [node.x for node in nodes])


if __name__ == "__main__":
    serve_stdio(run_averaging)

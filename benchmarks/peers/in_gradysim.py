"""gradysim, without logging, mobility or visualisation.

A sensor unicasts to each neighbour, since a broadcast measures the distance to every other node.
"""

import logging
import random

from gradysim.protocol.interface import IProtocol
from gradysim.protocol.messages.communication import SendMessageCommand
from gradysim.simulator.handler.communication import CommunicationHandler, CommunicationMedium
from gradysim.simulator.handler.timer import TimerHandler
from gradysim.simulator.simulation import SimulationBuilder, SimulationConfiguration

from benchmarks.peers.workload import PeerResult, measure_time_s, serve_stdio


def run_averaging(workload):
    values = list(workload.values)
    weights = [dict(pairs) for pairs in workload.weights]

    class Averager(IProtocol):
        def initialize(self):
            self.index = self.provider.get_id()
            self.weight, self.change, self.round_index = weights[self.index], 0.0, 0
            self.provider.schedule_timer("round", 0)

        def handle_timer(self, timer):
            values[self.index] += self.change
            self.change = 0.0
            if self.round_index < workload.round_count:
                self.round_index += 1
                # Messages are declared as text, but any object passes, and saves the parsing.
                message = self.index, values[self.index]
                for neighbor in self.weight:
                    self.provider.send_communication_command(SendMessageCommand(message, neighbor))
                self.provider.schedule_timer("round", self.round_index)

        def handle_packet(self, message):
            sender, value = message
            self.change += self.weight[sender] * (value - values[self.index])

        def handle_telemetry(self, telemetry):
            pass

        def finish(self):
            pass

    random.seed(0)
    logging.disable(logging.INFO)
    builder = SimulationBuilder(SimulationConfiguration(execution_logging=False))
    builder.add_handler(TimerHandler())
    medium = CommunicationMedium(delay=0.5, failure_rate=workload.loss)
    builder.add_handler(CommunicationHandler(medium))
    for _ in values:
        builder.add_node(Averager, (0, 0, 0))
    return PeerResult(measure_time_s(builder.build().start_simulation), values)


if __name__ == "__main__":
    serve_stdio(run_averaging)

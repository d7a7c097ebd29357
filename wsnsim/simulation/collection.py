"""A run of the protocol `collection`, whose evaluation covers relays and failed sensors too."""

from dataclasses import replace

import numpy as np

from wsnsim.clock import NEVER
from wsnsim.engine.scheduler import ProgressCallback
from wsnsim.protocols.collection import Collection
from wsnsim.results.recorder import Recorder
from wsnsim.simulation.evaluation import mask_integers
from wsnsim.simulation.execution import DistributedExecution, Outcome, RadioReport
from wsnsim.simulation.setup import Setup


class CollectionExecution(DistributedExecution):
    def __init__(self, setup: Setup, recorder: Recorder, progress: ProgressCallback | None) -> None:
        super().__init__(setup, recorder, progress)
        # The program ends with its last period, so it needs no default limit.
        self._scheduler.max_rounds = setup.scenario.max_rounds or NEVER

    def run_protocol(self, setup: Setup) -> Outcome:
        protocol, readings = setup.scenario.protocol, setup.readings
        assert isinstance(protocol, Collection)
        program = protocol.build_program(setup.deployment)
        _, has_finished = self._scheduler.run_program(program, readings, setup.seed, includes_relays=True)
        records = [program.records[id_] for id_ in setup.network.ids.tolist()]
        evaluation = protocol.evaluate_outputs(readings, setup.deployment, records)
        columns = {name: mask_integers(values) for name, values in evaluation.columns.items()}
        return Outcome(replace(evaluation, columns=columns), has_finished, [], True)

    def finish_run(self) -> RadioReport:
        """Return the report, with the column `lifetime_s` if there are batteries: their life at the mean power."""
        report = super().finish_run()
        if not (battery_j := self._link_layer.radio.battery_j):
            return report
        columns = report.sensor_columns
        alive_s = np.fmin(columns["died_s"], self._link_layer.clock.now_s)
        with np.errstate(divide="ignore", invalid="ignore"):
            return report._replace(sensor_columns={**columns, "lifetime_s": battery_j * alive_s / columns["energy_j"]})

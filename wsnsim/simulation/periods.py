"""`protocol.period_s`: the protocol runs again in each period, on the readings and links of that time."""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from wsnsim.clock import NS_PER_S, convert_to_ns
from wsnsim.clustering.solution import OUTLIER
from wsnsim.protocols.base import RepeatableProtocol
from wsnsim.results.recorder import Columns
from wsnsim.simulation.execution import Execution, Outcome
from wsnsim.simulation.setup import Setup


class ClusterTracker:
    """Gives the clusters of successive periods stable numbers."""

    def __init__(self, sensor_count: int) -> None:
        self._previous, self._next_number = np.full(sensor_count, OUTLIER), 0

    def renumber_clusters(self, labels: np.ndarray, has_output: np.ndarray) -> np.ndarray:
        """Return `labels` with the number of each previous cluster on the cluster that has most of its members.

        Only the members that `has_output` count. Of merged clusters, the largest part keeps its number.
        """
        previous, current = self._previous[has_output].tolist(), labels[has_output].tolist()
        sizes, numbers = Counter(previous), {OUTLIER: OUTLIER}
        for (number, label), overlap in Counter(zip(previous, current, strict=True)).most_common():
            if number != OUTLIER and 2 * overlap > sizes[number]:
                numbers.setdefault(label, number)
        for label in sorted(set(current) - numbers.keys()):
            numbers[label], self._next_number = self._next_number, self._next_number + 1
        renumbered = np.full(len(labels), OUTLIER)
        self._previous[has_output] = renumbered[has_output] = [numbers[label] for label in current]
        return renumbered


def run_periods(setup: Setup, execution: Execution) -> tuple[Outcome, Setup]:
    """Return the outcome of the last period, with the shortfalls of all and the table `periods`, and its setup."""
    protocol, tracker = setup.scenario.protocol, ClusterTracker(setup.network.sensor_count)
    assert isinstance(protocol, RepeatableProtocol)
    assert protocol.period_s
    replay = setup.create_replay()
    blocks: list[Columns] = []
    shortfalls: dict[int, str] = {}
    for period in range(protocol.period_count):
        start_ns = period * convert_to_ns(protocol.period_s)
        if execution.now_ns > start_ns:
            end_s = execution.now_ns / NS_PER_S
            shortfalls[period] = f"it was skipped, as an earlier one ran until {end_s:.6g} s; raise protocol.period_s"
            continue
        if period:
            execution.sleep_until(start_ns)
        readings = replay(start_ns)
        deployment = replace(setup.deployment, sensor_count=int(readings.has_reading.sum()))
        current = replace(setup, readings=readings, deployment=deployment)
        outcome = execution.run_protocol(current)
        columns, has_output = dict(outcome.evaluation.columns), outcome.has_output
        if "cluster" in columns:
            columns["cluster"] = tracker.renumber_clusters(np.asarray(columns["cluster"]), has_output)
        if causes := [*outcome.call_shortfalls, *outcome.evaluation.shortfalls]:
            shortfalls[period] = "; ".join(causes)
        outputs = {name: values for name, values in columns.items() if name.startswith(("output_", "cluster"))}
        block = {name: np.asarray(values)[has_output] for name, values in ({"id": readings.ids} | outputs).items()}
        blocks.append({"period": period, "time_s": start_ns / NS_PER_S, **block, "shortfall": shortfalls.get(period)})
    counts = {"periods": protocol.period_count, "periods_converged": protocol.period_count - len(shortfalls)}
    messages = [
        f"{len(shortfalls):,} of {protocol.period_count:,} periods missed; period {period}: {message}"
        for period, message in list(shortfalls.items())[:1]
    ]
    evaluation = replace(
        outcome.evaluation,
        columns=columns,
        metrics={**outcome.evaluation.metrics, **counts},
        shortfalls=tuple(messages),
        tables={"periods": partial(_concatenate_blocks, blocks)},
        compute_errors=None,
    )
    return outcome._replace(evaluation=evaluation, call_shortfalls=[]), current


def _concatenate_blocks(blocks: list[Columns]) -> Any:
    import pandas as pd

    # A period without outputs has no output columns, and would turn those of integers into floats.
    filled = [block for block in blocks if len(block["id"])] or blocks
    return pd.concat(map(pd.DataFrame, filled), ignore_index=True).astype({"shortfall": "str"})

"""Run a prepared scenario, and gather its result."""

import math
import time
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from wsnsim.clock import convert_to_ns
from wsnsim.engine.scheduler import ProgressCallback
from wsnsim.jit import refresh_kernels
from wsnsim.protocols.base import RepeatableProtocol, number_columns
from wsnsim.protocols.collection import Collection
from wsnsim.protocols.plugins import Plugin
from wsnsim.results.recorder import Columns, Recorder
from wsnsim.results.result import FORMAT_VERSION, Result
from wsnsim.results.user_metrics import UserMetrics
from wsnsim.simulation.collection import CollectionExecution
from wsnsim.simulation.evaluation import evaluate_convergence, mask_integers
from wsnsim.simulation.execution import CentralizedExecution, DistributedExecution
from wsnsim.simulation.periods import run_periods
from wsnsim.simulation.setup import Setup


def run_simulation(setup: Setup, provenance: Mapping[str, Any], progress: ProgressCallback | None = None) -> Result:
    """Run `setup`, calling `progress` as it goes, and return its result with `provenance`."""
    start_s = time.perf_counter()
    refresh_kernels()
    scenario, network, protocol = setup.scenario, setup.network, setup.scenario.protocol
    user_metrics = _create_user_metrics(setup)
    recorder = Recorder(scenario.record, network.ids, user_metrics)
    radio_class = CollectionExecution if isinstance(protocol, Collection) else DistributedExecution
    execution = radio_class(setup, recorder, progress) if protocol.uses_radio else CentralizedExecution(setup, recorder)
    if isinstance(protocol, RepeatableProtocol) and protocol.period_s:
        outcome, setup = run_periods(setup, execution)
    else:
        outcome = execution.run_protocol(setup)
    report, evaluation = execution.finish_run(), outcome.evaluation
    shortfalls = [*outcome.call_shortfalls, *evaluation.shortfalls]
    metrics = {**evaluation.metrics, **(user_metrics.latest if user_metrics else {})}
    was_checked = outcome.was_checked or "converged" in metrics
    if "converged" in metrics:
        # The user's criterion replaces the checks of single calls.
        shortfalls = [*evaluation.shortfalls, *([] if metrics.pop("converged") else ["the metric converged is false"])]
    totals, phases = recorder.summarize_counters()
    summary = {
        "format_version": FORMAT_VERSION,
        "converged": evaluate_convergence(shortfalls, was_checked),
        "sensors": network.sensor_count,
        "links": network.link_count,
        **setup.readings.summary_counts,
        **totals,
        **report.summary,
        "metrics": {name: value if math.isfinite(value) else None for name, value in metrics.items()},
        "phases": phases,
        "shortfalls": shortfalls,
        "assumptions": sorted({*report.assumptions, *protocol.list_assumptions(setup.readings, setup.deployment)}),
        "inputs": list(setup.readings.names or ()),
        **_summarize_scale(setup),
    }
    tables = {
        "sensors": partial(_build_sensor_columns, setup, evaluation.columns, report.sensor_columns),
        "links": partial(_build_link_columns, setup),
        **recorder.get_table_builders(evaluation.compute_errors),
        **report.tables,
        **evaluation.tables,
    }
    return Result(
        scenario.dump_resolved(), summary, {**provenance, "wall_time_s": time.perf_counter() - start_s}, tables
    )


def _summarize_scale(setup: Setup) -> dict[str, Any]:
    """Return the summary's `scale` if the readings of `setup` change, as `sensors.csv` then does not determine it."""
    scenario, deployment = setup.scenario, setup.deployment
    if getattr(scenario.data, "scale", "none") == "none" or (
        setup.readings.log is None and setup.network.movement is None
    ):
        return {}
    offset, unit = (np.broadcast_to(part, deployment.dimension_count).tolist() for part in deployment.scale[:2])
    return {"scale": {"offset": offset, "unit": unit}}


def _create_user_metrics(setup: Setup) -> UserMetrics | None:
    protocol = setup.scenario.protocol
    if not (isinstance(protocol, Plugin) and (function := type(protocol).metrics_function)):
        return None
    parameters = {name: value for name, value in protocol if name != "kind"}
    ids, readings, is_honest = setup.network.ids, setup.readings, setup.plan.channel.is_honest
    if readings.log is None and readings.source_positions is None:
        return UserMetrics(function, ids, readings.values, parameters, is_honest)
    replay = setup.create_replay()
    return UserMetrics(function, ids, readings.values, parameters, is_honest, lambda t: replay(convert_to_ns(t)).values)


def _build_sensor_columns(setup: Setup, output_columns: Mapping[str, Any], accounting_columns: Columns) -> Columns:
    network, readings = setup.network, setup.readings
    positions = np.full((network.sensor_count, 2), np.nan) if network.positions is None else network.positions
    return {
        "id": network.ids,
        **dict(zip("xyz", positions.T, strict=False)),
        **number_columns("input", readings.values),
        **output_columns,
        **({"byzantine": ~setup.plan.channel.is_honest} if setup.scenario.byzantine else {}),
        **({} if readings.truth is None else {"truth": readings.truth}),
        **{name: mask_integers(column) for name, column in accounting_columns.items()},
    }


def _build_link_columns(setup: Setup) -> Columns:
    network, delivery = setup.network, np.full(setup.network.link_count, setup.plan.channel.link_delivery)
    return {"source": network.ids[network.source], "target": network.ids[network.target], "delivery": delivery}

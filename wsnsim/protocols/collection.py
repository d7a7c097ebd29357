"""`collection`: each sensor sends its reading to the sink in each period, over a routing tree."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import Field

from wsnsim.clock import NS_PER_S, convert_to_ns
from wsnsim.data.source import Readings
from wsnsim.engine.api.routing.collection import CollectionRecord, CollectionSchedule, Collector
from wsnsim.engine.api.sensor import Sensor, SensorId, Steps
from wsnsim.errors import format_list
from wsnsim.protocols.base import PROTOCOLS, DeploymentParameters, Evaluation, PeriodicProtocol, number_columns


@dataclass(frozen=True)
class CollectionProgram:
    """The program of all sensors, relays included, with the observer's `records` of them by id."""

    schedule: CollectionSchedule
    records: dict[SensorId, CollectionRecord] = field(default_factory=lambda: defaultdict(CollectionRecord))

    def __call__(self, sensor: Sensor) -> Steps[None]:
        sensor.phase = "collection"
        return Collector(sensor, self.schedule, self.records).run_periods()


@PROTOCOLS.add
class Collection(PeriodicProtocol):
    """Every sensor sends a reading to the sink in each period, by acknowledged frames over a routing tree."""

    kind: Literal["collection"] = "collection"
    period_s: float = Field(ge=1e-6, le=1e12)
    """The interval between a sensor's readings."""
    duration_s: float = Field(gt=0, le=1e12)
    """The time before which the last period starts."""
    window_s: float | None = Field(None, ge=1e-6, le=1e12)
    """How long the radios are on in each period. Default: the time to build the tree and forward all readings."""

    @property
    def uses_tree(self) -> bool:
        return True

    def list_assumptions(self, readings: Readings, deployment: DeploymentParameters) -> list[str]:
        return ["clock_synchronization", "network_size"]

    def build_program(self, deployment: DeploymentParameters) -> CollectionProgram:
        window_ns = convert_to_ns(self.window_s) if self.window_s else None
        return CollectionProgram(CollectionSchedule(convert_to_ns(self.period_s), self.period_count, window_ns))

    def evaluate_outputs(
        self, readings: Readings, deployment: DeploymentParameters, outputs: list[CollectionRecord]
    ) -> Evaluation:
        """Return the evaluation of `outputs`, which are the records of all sensors, also of relays and failed ones."""
        sample_counts = np.array([len(record.sample_times_ns) for record in outputs])
        delivery_counts = np.array([len(record.deliveries) for record in outputs])
        latency_sums_s = np.array([sum(_list_latencies_s(record)) for record in outputs])
        hop_sums = np.array([sum(delivery.hop_count for delivery in record.deliveries) for record in outputs])
        fractions = {
            "delivery_ratio": (delivery_counts, sample_counts),
            "latency_s": (latency_sums_s, delivery_counts),
            "hop_count": (hop_sums, delivery_counts),
        }
        with np.errstate(invalid="ignore"):
            columns = {name: total / count for name, (total, count) in fractions.items()}
        metrics = {
            name: float(total.sum() / count.sum()) if count.any() else math.nan
            for name, (total, count) in fractions.items()
        }
        columns |= {
            "readings_sent": sample_counts,
            "readings_delivered": delivery_counts,
            "parent": np.array([record.parent for record in outputs], object),
            "depth": np.array([record.depth for record in outputs], object),
        }
        tables = {"deliveries": partial(_build_delivery_columns, readings, outputs)}
        return Evaluation(columns, metrics, _list_shortfalls(readings.ids, outputs), tables)


def _list_latencies_s(record: CollectionRecord) -> list[float]:
    return [(delivery.time_ns - record.sample_times_ns[delivery.period]) / NS_PER_S for delivery in record.deliveries]


def _list_shortfalls(ids: np.ndarray, records: list[CollectionRecord]) -> tuple[str, ...]:
    """Return a shortfall if the sink has failed, or has no reading of a surviving sensor that took some."""
    if not any(record.is_sink and record.has_finished for record in records):
        return ("the sink has failed, and later readings are lost",)
    is_missing = [record.has_finished and bool(record.sample_times_ns) and not record.deliveries for record in records]
    return (f"the sink has received no reading from {format_list(ids[is_missing])}",) if any(is_missing) else ()


def _build_delivery_columns(readings: Readings, records: list[CollectionRecord]) -> dict[str, Any]:
    """Return the columns of `deliveries.parquet`: a row for each reading in `records` that arrived, in that order."""
    deliveries = [delivery for record in records for delivery in record.deliveries]
    values = np.array([delivery.reading for delivery in deliveries]).reshape(-1, readings.values.shape[1])
    columns = {
        "period": np.array([delivery.period for delivery in deliveries], int),
        "time_s": np.array([delivery.time_ns / NS_PER_S for delivery in deliveries]),
        "id": readings.ids.repeat([len(record.deliveries) for record in records]),
        "latency_s": np.array([latency_s for record in records for latency_s in _list_latencies_s(record)]),
        "hop_count": np.array([delivery.hop_count for delivery in deliveries], int),
        **number_columns("value", values),
    }
    order = np.argsort(columns["time_s"], kind="stable")
    return {name: column[order] for name, column in columns.items()}

"""Evaluation of a run's outputs, where relays and failed sensors have none, and the summary's `converged`."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from wsnsim.errors import format_list
from wsnsim.protocols.base import Evaluation
from wsnsim.simulation.byzantine import exclude_byzantine
from wsnsim.simulation.setup import Setup


def evaluate_run(
    setup: Setup, outputs: list[Any], has_finished: np.ndarray, contributors: np.ndarray | None = None
) -> Evaluation:
    """Return the protocol's evaluation of the `outputs` where `has_finished`, with columns for all sensors.

    The outputs are expected from the readings of those sensors, or of the indices `contributors`, by default all.
    """
    setup = replace(setup, readings=exclude_byzantine(setup.readings, setup.plan.channel))
    protocol, readings = setup.scenario.protocol, setup.readings
    if has_finished.all() and readings.relays is None:
        evaluation = protocol.evaluate_outputs(readings, setup.deployment, outputs)
        columns = {name: mask_integers(values) for name, values in evaluation.columns.items()}
        return replace(evaluation, columns=columns)
    indices = np.flatnonzero(has_finished & readings.has_reading)
    if not len(indices):
        return Evaluation({}, shortfalls=("every sensor died before it had an answer",))
    survivors = readings.select_sensors(indices)
    if contributors is not None:
        survivors = replace(survivors, parent=readings.select_sensors(contributors))
    evaluation = protocol.evaluate_outputs(survivors, setup.deployment, [outputs[index] for index in indices])
    metrics = {**evaluation.metrics, **_measure_shift(setup, evaluation, has_finished[readings.has_reading])}
    columns = {
        name: mask_integers(_expand_column(np.asarray(values), indices, len(has_finished), name == "cluster"))
        for name, values in evaluation.columns.items()
    }
    if compute_errors := evaluation.compute_errors:
        evaluation = replace(
            evaluation, compute_errors=lambda states, phases: compute_errors(states[:, indices], phases)
        )
    return replace(evaluation, columns=columns, metrics=metrics)


def _measure_shift(setup: Setup, evaluation: Evaluation, has_survived: np.ndarray) -> dict[str, float]:
    """Return the metric `shift`, if it applies: the survivors' largest deviation from the failure-free outputs."""
    names = [name for name in evaluation.columns if name.startswith("output_")]
    if has_survived.all() or not names:
        return {}
    protocol, readings = setup.scenario.protocol, setup.readings.exclude_relays()
    try:
        exact_outputs = protocol.run_centralized(readings, setup.deployment, lambda states: None)
    except NotImplementedError:
        return {}
    exact_columns = protocol.evaluate_outputs(readings, setup.deployment, exact_outputs).columns
    deviations = [np.asarray(exact_columns[name])[has_survived] - evaluation.columns[name] for name in names]
    return {"shift": float(np.abs(deviations).max())}


def _expand_column(values: np.ndarray, indices: np.ndarray, sensor_count: int, is_label: bool) -> np.ndarray:
    """Return `sensor_count` cells with `values` at `indices`. The others are -1 if `is_label`, and else missing."""
    column = np.full(sensor_count, -1 if is_label else None if values.dtype.kind in "iuO" else np.nan)
    column[indices] = values
    return column


def mask_integers(column: Any) -> Any:
    """Return an object `column` of int64 values and None as a nullable array, and any other unchanged."""
    if not isinstance(column, np.ndarray) or column.dtype != object:
        return column
    values = [value for value in column if value is not None]
    if not values or not all(type(value) is int and -(2**63) <= value < 2**63 for value in values):
        return column
    import pandas as pd

    is_missing = np.array([value is None for value in column])
    return pd.arrays.IntegerArray(np.where(is_missing, 0, column).astype(np.int64), is_missing)


def describe_non_finite(ids: np.ndarray, outputs: list[Any], is_honest: np.ndarray | None = None) -> list[str]:
    """Return a shortfall that names the honest `ids` whose `outputs` hold NaN or infinity, if any do."""
    is_numeric = {type(output) for output in outputs} == {np.ndarray} and {x.dtype.kind for x in outputs} == {"f"}
    if is_numeric and np.isfinite(np.concatenate(outputs, axis=None)).all():
        return []
    indices = [index for index, output in enumerate(outputs) if not _is_finite(output)]
    indices = [index for index in indices if is_honest is None or is_honest[index]]
    return (
        [f"the output is not finite at sensor{'s' * (len(indices) > 1)} {format_list(ids[indices])}"] if indices else []
    )


def evaluate_convergence(shortfalls: list[str], was_checked: bool) -> bool | None:
    """Return False if there are `shortfalls`, True if the run `was_checked`, and else None."""
    return False if shortfalls else was_checked or None


def _is_finite(output: Any) -> bool:
    if isinstance(output, float):
        return math.isfinite(output)
    if isinstance(output, np.ndarray | np.generic):
        if output.dtype.kind == "O":
            return _is_finite(output.tolist())
        return output.dtype.kind not in "fc" or bool(np.isfinite(output).all())
    if isinstance(output, Mapping):
        return all(map(_is_finite, output.values()))
    return not isinstance(output, tuple | list) or all(map(_is_finite, output))

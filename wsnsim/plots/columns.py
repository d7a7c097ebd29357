"""Accessors that convert a result's tables and settings to arrays and axis labels."""

from itertools import count, takewhile

import numpy as np
from pandas import DataFrame, Index

from wsnsim.data.source import Scale
from wsnsim.plots import downsampling, style, tracks
from wsnsim.results.result import Result

STEP_LABELS = {"hk": "HK step", "kmeans": "k-means step"}
"""The label of the step axis, for each protocol that clusters readings."""
_STATE_LABELS = {"hk": "opinion", "kmeans": "centroid", "average": "estimate", "maximum": "estimate"}
MAX_STEP_ELEMENTS = 4_000_000


def stack_columns(table: DataFrame, prefix: str) -> np.ndarray:
    """Return the columns `prefix_0`, `prefix_1`, ... of `table`, up to a non-numeric one."""
    names = takewhile(
        lambda name: name in table and table[name].dtype.kind in "biuf",
        (f"{prefix}_{index}" for index in count()),
    )
    return table[list(names)].to_numpy(float)


def reshape_history(table: DataFrame, time_column: str, sensor_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct times of the state `table`, and its values as [time, sensor, element].

    `table` has `sensor_count` consecutive rows for each value of `time_column`.
    """
    times, values = table[time_column].to_numpy()[::sensor_count], stack_columns(table, "value")
    return times, values.reshape(len(times), sensor_count, values.shape[1])


def tabulate_steps(result: Result) -> DataFrame:
    """Return `result.steps` with a row for every sensor at every step, for `reshape_history`.

    The steps are those of the sensor that reported most often, downsampled to `MAX_STEP_ELEMENTS`.
    A sensor with no row at a step keeps its previous state, or has NaN if it never reported.
    """
    table, ids = result.table("steps"), Index(result.sensors["id"])
    row_steps, sensor_indices = table["step"].to_numpy(), ids.get_indexer(Index(table["id"]))
    steps = row_steps[sensor_indices == sensor_indices[-1]]
    values = table.filter(like="value_")
    max_step_count = max(2, MAX_STEP_ELEMENTS // (len(ids) * values.shape[1]))
    steps = steps[downsampling.sample_evenly(len(steps), max_step_count)]
    # The table is sorted by step, so a sensor's latest row up to a step has the highest index.
    rows = np.full((len(steps), len(ids)), -1)
    np.maximum.at(rows, (np.searchsorted(steps, row_steps), sensor_indices), np.arange(len(table)))
    dense = values.reindex(np.maximum.accumulate(rows).ravel()).reset_index(drop=True)
    return dense.assign(step=steps.repeat(len(ids)))


def get_readings(result: Result) -> np.ndarray:
    """Return the readings of `result` as [sensor, dimension], with NaN for relays."""
    return stack_columns(result.sensors, "input")


def get_positions(result: Result) -> np.ndarray:
    """Return the sensor coordinates of `result` at time 0, which are NaN if the network has no positions."""
    return result.sensors[[name for name in "xyz" if name in result.sensors]].to_numpy(float)


def get_position_labels(result: Result) -> list[str]:
    """Return the axis labels for the x, y and z coordinates of `result`."""
    network = result.scenario["network"]
    if "positions" in network or network["kind"] == "measured" or "path" in (network.get("mobility") or {}):
        unit = "position units"
    else:
        unit = "field widths" if network["kind"] == "geometric" else "schematic"
    return [f"{axis} ({unit})" for axis in "xyz"]


def get_link_endpoints(result: Result) -> tuple[np.ndarray, np.ndarray]:
    """Return the row indices in `result.sensors` of each link's source and target."""
    ids = Index(result.sensors["id"])
    return ids.get_indexer(result.links["source"]), ids.get_indexer(result.links["target"])


def find_linked_pairs(result: Result) -> tuple[np.ndarray, np.ndarray]:
    """Return the unordered pairs of linked sensor indices, and a mask of the bidirectional ones."""
    sensor_count, (source, target) = len(result.sensors), get_link_endpoints(result)
    keys = np.minimum(source, target) * sensor_count + np.maximum(source, target)
    unique_keys, link_counts = np.unique(keys, return_counts=True)
    return np.column_stack(np.divmod(unique_keys, sensor_count)), link_counts > 1


def has_position_readings(result: Result) -> bool:
    """Return whether every reading of `result` equals the final position of its sensor."""
    has_reading = ~get_relay_mask(result)
    return np.array_equal(get_readings(result)[has_reading], tracks.get_final_positions(result)[has_reading])


def get_relay_mask(result: Result) -> np.ndarray:
    """Return a mask of the sensors of `result` that have no reading."""
    return np.isnan(get_readings(result)).any(axis=1)


def get_dead_mask(result: Result) -> np.ndarray:
    """Return a mask of the sensors that are dead at the end of `result`."""
    return ~result.sensors["alive"].to_numpy(bool)


def fit_scale(result: Result) -> Scale:
    """Return the transform from the readings of `result` to the units of epsilon."""
    if scale := result.summary.get("scale"):  # It was fitted to readings that the result does not hold.
        return Scale(np.array(scale["offset"]), np.array(scale["unit"]))
    return Scale.from_values(get_readings(result), result.scenario["data"]["scale"])


def get_protocol_kind(result: Result) -> str:
    return result.scenario["protocol"]["kind"]


def get_epsilon(result: Result) -> float | None:
    """Return the minimum centroid distance of `result`, or None if its protocol has none."""
    if get_protocol_kind(result) not in STEP_LABELS:
        return None
    # The metric holds the value that `epsilon: auto` chose. Format 1 has only the setting.
    epsilon = result.summary["metrics"].get("epsilon") or result.scenario["protocol"].get("epsilon")
    return None if epsilon == "auto" else epsilon


def uses_gossip(result: Result) -> bool:
    """Return whether `result` is of `method: gossip`, whose sensors report only their reading and their output."""
    protocol = result.scenario["protocol"]
    return protocol["kind"] in (*_STATE_LABELS, "size") and protocol.get("method") == "gossip"


def has_clustering_steps(result: Result) -> bool:
    """Return whether `result.steps` holds the iterations of one clustering, which methods that gather readings lack."""
    protocol = result.scenario["protocol"]
    is_single = protocol["kind"] in STEP_LABELS and result.periods is None
    return is_single and protocol["method"] not in ("flood", "tree", "gossip")


def get_reading_label(result: Result, dimension: int) -> str:
    """Return the axis label for `dimension` of the readings of `result`."""
    if names := result.summary["inputs"]:
        return style.literal(names[dimension])
    return f"reading {dimension}" if "input_1" in result.sensors else "reading"


def get_state_label(result: Result, dimension: int, dimension_count: int) -> str:
    """Return the axis label for `dimension` of the states of `result`, which have `dimension_count` elements."""
    if (kind := get_protocol_kind(result)) in _STATE_LABELS:
        return f"{_STATE_LABELS[kind]} ({get_reading_label(result, dimension)})"
    if kind == "size":
        return "network size" if uses_gossip(result) or result.periods is not None else "fraction of the leader's token"
    return f"value {dimension}" if dimension_count > 1 else "value"

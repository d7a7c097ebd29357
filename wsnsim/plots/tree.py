"""The routing tree as a layer of the network figure."""

import numpy as np
from pandas import Index

from wsnsim.plots import downsampling
from wsnsim.plots.spatial import MAX_SENSORS, SpatialPlot
from wsnsim.results.result import Result


def plot_routing_tree(plot: SpatialPlot, result: Result) -> None:
    """Add a line from each sensor of `result` to its `parent`, and a marker for the sink, if it has a tree."""
    sensors = result.sensors
    if not {"parent", "depth"} <= set(sensors):
        return
    children = np.flatnonzero(sensors["parent"].notna())
    parents = Index(sensors["id"]).get_indexer(Index(sensors["parent"].iloc[children]))
    indices, note = downsampling.sample_randomly(len(children), MAX_SENSORS, "tree links")
    sinks = np.flatnonzero(sensors["depth"].to_numpy(float, na_value=np.nan) == 0)
    plot.plot_tree(np.column_stack([children, parents])[indices], sinks)
    plot.notes.append(note)

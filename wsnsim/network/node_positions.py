"""Loading of sensor positions, and their assignment to the sensors of a network."""

import numpy as np

from wsnsim.errors import InputError, format_list
from wsnsim.network.geodesy import project_to_plane
from wsnsim.network.graphs import get_node_positions
from wsnsim.readers.ids import find_ids, index_ids
from wsnsim.readers.position_options import LabeledPoints, NodePositions, Positions
from wsnsim.readers.skipped_rows import record_skipped_rows
from wsnsim.readers.text import detect_format

_KEY = "network.positions"


def load_positions(positions: Positions) -> NodePositions:
    """Return the ids and points of `positions`: a file, or a list whose ids count from 0."""
    if isinstance(positions, list):
        return NodePositions(np.arange(len(positions)), np.array(positions))
    if isinstance(positions, LabeledPoints):
        ids, index = index_ids(list(map(str, positions.ids)))
        return NodePositions(ids, np.array(positions.points)[np.argsort(index)], positions.geographic)
    if (file_format := detect_format(positions.path)) in ("GML", "GraphML"):
        from wsnsim.readers.formats.graphs import read_graph

        graph = read_graph(positions.path, file_format, positions.encoding, str(positions.id or "") or None)
        if nodes := get_node_positions(graph):
            return nodes
        raise InputError(f"{positions.path}: not every node has x and y, latitude and longitude, or pos", _KEY)
    from wsnsim.readers.formats.positions import read_positions

    return read_positions(positions)


def to_metric_points(nodes: NodePositions) -> np.ndarray:
    """Return the points of `nodes` in units of length, projected if they are geographic."""
    return project_to_plane(nodes.points) if nodes.is_geographic else nodes.points


def match_positions(positions: Positions, ids: np.ndarray) -> np.ndarray:
    """Return the point in `positions` of each of `ids`, or NaN for an id that the file omits."""
    nodes = load_positions(positions)
    if isinstance(positions, list):
        if len(positions) != len(ids):
            raise InputError(f"has {len(positions):,} points for {len(ids):,} sensors", _KEY)
        return nodes.points
    sensor_indices = find_ids(nodes.ids, ids)
    is_known = sensor_indices >= 0
    if isinstance(positions, LabeledPoints):
        if not is_known.all():
            message = f"ids not in the network: {format_list(nodes.ids[~is_known])}; the network has {format_list(ids)}"
            raise InputError(message, _KEY)
    elif is_known.any() and (is_known.all() or positions.unknown):
        record_skipped_rows(positions.path, "unknown", np.count_nonzero(~is_known))
    else:
        raise InputError(
            f"{positions.path}: ids not in the network: {format_list(nodes.ids[~is_known])}; "
            f"the network has {format_list(ids)}; to leave others out, set unknown: skip",
            _KEY,
        )
    points = np.full((len(ids), nodes.points.shape[1]), np.nan)
    points[sensor_indices[is_known]] = to_metric_points(nodes._replace(points=nodes.points[is_known]))
    return points


def require_positions(points: np.ndarray, ids: np.ndarray, hint: str = "") -> None:
    """Raise an `InputError` that ends with `hint` if any of `ids` has NaN in `points`."""
    if (is_missing := np.isnan(points[:, 0])).any():
        raise InputError(f"no position for the sensors {format_list(ids[is_missing])}{hint}", _KEY)

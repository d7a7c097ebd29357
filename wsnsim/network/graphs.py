"""Conversion from NetworkX graphs."""

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from wsnsim.errors import InputError, format_list
from wsnsim.network.geodesy import project_to_plane
from wsnsim.readers.ids import index_ids
from wsnsim.readers.position_options import NodePositions, find_coordinate_keys

if TYPE_CHECKING:
    import networkx as nx


def from_networkx(graph: nx.Graph, delivery: str | None = None) -> dict[str, Any]:
    """Return `graph` as an `edges` section. The id of a non-integer node is its `str`.

    `delivery` names the edge attribute with the delivery ratio: by default "delivery". An edge without it has 1.
    """
    ids, index = _index_nodes(graph)
    id_by_node = dict(zip(graph, ids[index].tolist(), strict=True))
    edges = [[id_by_node[source], id_by_node[target]] for source, target in graph.edges()]
    section: dict[str, Any] = {"kind": "edges", "edges": edges, "ids": ids.tolist()}
    if graph.name:
        section["name"] = str(graph.name)
    if graph.is_directed():
        section["directed"] = True
    if ratios := _get_delivery_ratios(graph, delivery):
        section["delivery"] = ratios
    if nodes := get_node_positions(graph):
        section["positions"] = (project_to_plane(nodes.points) if nodes.is_geographic else nodes.points).tolist()
    return section


def get_node_positions(graph: nx.Graph) -> NodePositions | None:
    """Return the positions in the node attributes of `graph`, or None unless all nodes have the same kind."""
    coordinates = [_get_coordinates(attributes) for _, attributes in graph.nodes(data=True)]
    try:
        (is_geographic,) = {flag for _, flag in coordinates}
        points = np.array([point for point, _ in coordinates], float)
    except TypeError, ValueError, OverflowError:
        return None
    if points.shape[1:] not in ((2,), (3,)) or not np.isfinite(points).all():
        return None
    if is_geographic and (abs(points) > (90, 360)).any():
        raise InputError("a node's latitude is not within ±90 degrees, or its longitude not within ±360", "network")
    ids, index = _index_nodes(graph)
    return NodePositions(ids, points[np.argsort(index)], is_geographic)


def _index_nodes(graph: nx.Graph) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted ids, and the index into them of each node of `graph`."""
    labels = [str(node) for node in graph]
    ids, index = index_ids(labels)
    if len(ids) < len(labels):
        duplicates = [label for label, count in Counter(labels).items() if count > 1]
        raise InputError(f"different nodes have the same id as text: {format_list(duplicates)}", "network")
    return ids, index


def _get_coordinates(attributes: Mapping[Any, Any]) -> tuple[Any, bool]:
    """Return the coordinates in a node's `attributes`, and whether they are latitude and longitude."""
    if (point := attributes.get("pos")) is not None:
        return point.strip("()[]! ").replace(",", " ").split() if isinstance(point, str) else point, False
    keys, is_geographic = find_coordinate_keys(attributes)
    if not keys and isinstance(graphics := attributes.get("graphics"), Mapping):  # The drawing of a GML node.
        return _get_coordinates(graphics)
    return [attributes[key] for key in keys], is_geographic


def _get_delivery_ratios(graph: nx.Graph, attribute: str | None) -> list[float] | None:
    """Return the `attribute` of each edge of `graph` as a delivery ratio, or None if all are 1."""
    edges, ratios = graph.edges(data=attribute or "delivery"), []
    if attribute and all(value is None for *_, value in edges):
        names = {name for *_, attributes in graph.edges(data=True) for name in attributes}
        hint = f"with kind: edges, set delivery to one of {format_list(sorted(names))}" if names else "use kind: edges"
        raise InputError(f"no edge has the attribute {attribute}; {hint}", "network")
    for source, target, value in edges:
        try:
            ratios.append(1.0 if value is None else float(value))
        except TypeError, ValueError, OverflowError:
            ratios.append(np.nan)
        if not 0 <= ratios[-1] <= 1:
            raise InputError(f"the edge from {source} to {target} has {value!r}, not a delivery from 0 to 1", "network")
    return ratios if min(ratios, default=1) < 1 else None

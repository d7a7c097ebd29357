"""GML and GraphML files, which NetworkX parses."""

import re
import warnings
from pathlib import Path

import networkx as nx

from wsnsim.errors import InputError
from wsnsim.readers.ids import is_plain_integer
from wsnsim.readers.text import convert_errors, read_document


def read_graph(path: Path, file_format: str, encoding: str | None, id_attribute: str | None = None) -> nx.Graph:
    """Return the graph in `path`, whose `file_format` is "GML" or "GraphML".

    The nodes are the values of `id_attribute`. The default is `id`, or `label` if GML labels are distinct integers.
    """
    with convert_errors(path, f"not valid {file_format}"), warnings.catch_warnings(action="ignore"):
        text = read_document(path, encoding)
        graph = _parse_gml(text) if file_format == "GML" else nx.parse_graphml(text.lstrip())
    if not len(graph):
        raise InputError(f"{path}: the graph has no nodes")
    for key, value in graph.graph.get("edge_default", {}).items():
        nx.set_edge_attributes(graph, {edge: data.get(key, value) for edge, data in graph.edges.items()}, key)
    labels = {node: str(label) for node, label in graph.nodes(data=id_attribute or "label") if label is not None}
    is_unique = len(set(labels.values())) == len(graph)
    if id_attribute not in (None, "id") and not is_unique:
        raise InputError(f"{path}: not every node has a different {id_attribute}, so it cannot be the id")
    has_integer_labels = file_format == "GML" and all(map(is_plain_integer, labels.values()))
    return nx.relabel_nodes(graph, labels) if is_unique and (id_attribute or has_integer_labels) else graph


def _parse_gml(text: str) -> nx.Graph:
    """Return the graph in `text`. NetworkX rejects undeclared parallel edges, and reads 1e-5 as 1 and a key e."""
    text = re.sub(r"(?<=\s)([-+]?[0-9]+)(?=[eE][-+]?[0-9]+\s)", r"\1.0", text)
    text = re.sub(r"\bmultigraph\s+\d", "", text)
    return nx.parse_gml(re.sub(r"(?m)^\s*graph\s*\[", r"\g<0> multigraph 1 ", text, count=1), label=None)

"""Networks from an edge list, a graph file or an adjacency matrix."""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import model_validator
from scipy import sparse

from wsnsim.errors import InputError
from wsnsim.network.graph import LinkQuality, Network
from wsnsim.network.graphs import from_networkx
from wsnsim.network.limits import check_network_size
from wsnsim.network.node_positions import match_positions, require_positions
from wsnsim.network.topology import TOPOLOGIES, Topology
from wsnsim.readers.cells import is_number, parse_number
from wsnsim.readers.ids import index_ids
from wsnsim.readers.inline import IdPair, NameOrNumber
from wsnsim.readers.position_options import PositionsOption
from wsnsim.readers.table_options import TableFile, TableOptions
from wsnsim.readers.text import detect_format
from wsnsim.scenario import InputFile, make_validation_error

if TYPE_CHECKING:  # The module imports PyArrow, which is slow to load.
    from wsnsim.readers.tables.table import Table


class Links(NamedTuple):
    """The pairs of a file or a list, with their duplicates and self-loops."""

    ids: np.ndarray
    pairs: np.ndarray
    """Indices into the sorted `ids`."""
    delivery: np.ndarray | None
    is_directed: bool
    positions: Any = None


@TOPOLOGIES.add
class Edges(TableOptions, Topology):
    """A link for each pair. Duplicate pairs and self-loops are ignored."""

    alternative_keys = (("edges", "path"),)

    kind: Literal["edges"] = "edges"
    edges: list[IdPair] | None = None
    """The pairs of ids that are linked."""
    path: InputFile | None = None
    """A table with a row per pair, an adjacency matrix, or a GML or GraphML file, instead of `edges`."""
    layout: Literal["pairs", "matrix"] | None = None
    """Whether a table has a row per pair, or is an adjacency matrix: by default detected."""
    directed: bool | None = None
    """Whether a pair is a one-way link. Default: false, unless the file is a directed graph or an asymmetric matrix."""
    delivery: list[float] | str | None = None
    """A delivery ratio for each of `edges`, or the column or edge attribute with it. A matrix's entry is `weight`."""
    id: str | None = None
    """The node attribute of a GML or GraphML file that holds the sensors' ids."""
    ids: list[NameOrNumber] | None = None
    """Further sensors, which need not be in any pair."""
    positions: PositionsOption | None = None
    """A point per sensor by ascending id, or a file of them."""
    name: str | None = None
    """The network's label in a sweep's tables and plots. A NetworkX graph gives its own."""

    @model_validator(mode="after")
    def _check_edges(self) -> Self:
        if not (self.edges or self.path or self.ids):
            raise make_validation_error("is empty, and a network needs at least one sensor", "edges")
        if self.id and not self.path:
            raise make_validation_error("needs the path of a GML or GraphML file", "id")
        if self.path and isinstance(self.delivery, list):
            raise make_validation_error("should name a column or an edge attribute of the file", "delivery")
        ratios = self.delivery
        if not (self.path or ratios is None) and (
            isinstance(ratios, str) or len(ratios) != len(self.edges or ()) or not all(0 <= x <= 1 for x in ratios)
        ):
            raise make_validation_error("should be a list with a ratio from 0 to 1 for each of the edges", "delivery")
        return self

    def draw(self, rng: np.random.Generator) -> Network:
        links = self.read_links() if self.path else _index_edges(self.edges or [], self.delivery, bool(self.directed))
        return self.build_from_links(links)

    def build_from_links(self, links: Links) -> Network:
        """Return the network of `links`, with the further `ids` and the `positions` of this section."""
        ids, pairs, delivery, is_directed, positions = links
        if self.ids:
            ids, index = index_ids([str(name) for name in (*ids.tolist(), *self.ids)])
            pairs = index[pairs]
        check_network_size(len(ids), len(pairs) * (1 if is_directed else 2))
        is_link, points = pairs[:, 0] != pairs[:, 1], None
        if (positions := self.positions or positions) is not None:
            require_positions(points := match_positions(positions, ids), ids)
        if delivery is None and not is_directed:
            return Network.from_pairs(ids, pairs[is_link], points)
        ratios = np.ones(len(pairs)) if delivery is None else delivery
        pairs, ratios = pairs[is_link & (ratios > 0)], ratios[is_link & (ratios > 0)]
        if not is_directed:
            pairs, ratios = np.r_[pairs, pairs[:, ::-1]], np.tile(ratios, 2)
        _, first_rows, groups = np.unique(pairs @ [len(ids), 1], return_index=True, return_inverse=True)
        for source, target in ids[pairs[ratios != ratios[first_rows][groups]][:1]]:
            hint = "" if is_directed else "; for one in each direction, set directed: true"
            raise InputError(f"the link from {source} to {target} has several delivery ratios{hint}", "network")
        quality = None if delivery is None else LinkQuality(ratios[first_rows])
        return Network.from_links(ids, pairs[first_rows, 0], pairs[first_rows, 1], points, quality)

    def read_links(self) -> Links:
        """Return the links in the file at `path`."""
        from wsnsim.readers.formats.edges import parse_edges, read_link_table
        from wsnsim.readers.formats.links import read_delivery
        from wsnsim.readers.tables.binary import load_matlab_variable

        assert self.path
        assert not isinstance(self.delivery, list)
        file = TableFile.from_options(self.path, self)
        if (file_format := detect_format(file.path)) in ("GML", "GraphML"):
            return self._read_graph_links(file, file_format, self.delivery)
        if self.id:
            raise InputError(f"is for GML and GraphML files, and {self.path} is neither", "network.id")
        if file_format == "MATLAB" and self.layout != "pairs":
            matrix = load_matlab_variable(file, prefer_square=True)
            if matrix.shape == (matrix.shape[0],) * 2 and matrix.dtype.kind in "biuf":
                check_network_size(matrix.shape[0])
                matrix = sparse.coo_array(matrix, dtype=float)
                matrix.data[np.isnan(matrix.data) | np.isin(matrix.data, _parse_codes(self.missing))] = 0
                return self._convert_matrix(np.arange(matrix.shape[0]), matrix)
        if links := self.parse_matrix(table := read_link_table(file)):
            return links
        table, ids, pairs = parse_edges(table, [self.delivery] if self.delivery else [])
        return Links(ids, pairs, read_delivery(table, self.delivery) if self.delivery else None, bool(self.directed))

    def _read_graph_links(self, file: TableFile, file_format: str, delivery: str | None) -> Links:
        from wsnsim.readers.formats.graphs import read_graph

        section = from_networkx(read_graph(file.path, file_format, file.encoding, self.id), delivery)
        is_directed = "directed" in section and self.directed is not False
        links = _index_edges(section["edges"], section.get("delivery"), is_directed, section["ids"])
        return links._replace(positions=section.get("positions"))

    def parse_matrix(self, table: Table) -> Links | None:
        """Return the links of `table` if it is an adjacency matrix, or else None."""
        from wsnsim.readers.formats.adjacency import read_adjacency
        from wsnsim.readers.formats.edges import find_named_endpoints

        is_declared = self.layout == "matrix"
        if self.layout == "pairs" or (find_named_endpoints(table) and not is_declared):
            return None
        return (adjacency := read_adjacency(table, is_declared)) and self._convert_matrix(*adjacency)

    def _convert_matrix(self, ids: np.ndarray, matrix: sparse.coo_array) -> Links:
        """Return a link for each nonzero entry of `matrix`. By default, one triangle gives two-way links."""
        is_link = (matrix.row != matrix.col) & (matrix.data != 0)
        pairs, weights = np.c_[matrix.row, matrix.col][is_link].astype(np.int64), matrix.data[is_link]
        if self.delivery not in (None, "weight"):
            raise InputError("should be weight, for the entries of a matrix", "network.delivery")
        is_valid = (weights > 0) & (weights <= (1 if self.delivery else np.finfo(float).max))
        for (source, target), weight in zip(ids[pairs[~is_valid][:1]], weights[~is_valid], strict=False):
            expected = (
                "a delivery from 0 to 1" if self.delivery else "a positive weight; if it marks no link, set missing"
            )
            raise InputError(f"{self.path}: the entry from {source} to {target} is {weight:g}, not {expected}")
        is_triangle = np.count_nonzero(pairs[:, 0] < pairs[:, 1]) in (0, len(pairs))
        is_directed = not is_triangle if self.directed is None else self.directed
        return Links(ids, pairs, weights.astype(float) if self.delivery else None, is_directed)


def _parse_codes(codes: list[str] | None) -> list[float]:
    return [
        np.inf if code.lower() == "inf" else parse_number(code)
        for code in codes or ()
        if is_number(code) or code.lower() == "inf"
    ]


def _index_edges(edges: list[Any], delivery: Any, is_directed: bool, other_ids: Any = ()) -> Links:
    ids, index = index_ids([str(name) for names in (*edges, other_ids) for name in names])
    pairs = index[: 2 * len(edges)].reshape(-1, 2)
    return Links(ids, pairs, None if delivery is None else np.array(delivery, float), is_directed)

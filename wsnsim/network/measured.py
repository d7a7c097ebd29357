"""Networks from a file of measured links, or from another simulator's topology."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from wsnsim.errors import InputError
from wsnsim.network.edges import Edges
from wsnsim.network.graph import LinkQuality, Network
from wsnsim.network.limits import check_network_size
from wsnsim.network.node_positions import match_positions, require_positions
from wsnsim.network.proximity import ProximityIndex
from wsnsim.network.topology import TOPOLOGIES, Topology
from wsnsim.readers.formats.cooja import CoojaSimulation, read_cooja
from wsnsim.readers.position_options import PositionsOption
from wsnsim.readers.table_options import ScalarAsList, TableFile, TableOptions
from wsnsim.readers.text import detect_format
from wsnsim.scenario import InputFile, make_validation_error

if TYPE_CHECKING:  # The module imports PyArrow, which is slow to load.
    from wsnsim.readers.formats.links import LinkMeasurements


@TOPOLOGIES.add
class MeasuredLinks(TableOptions, Topology):
    """One-way links, each with its own delivery or gain. The format is detected from the content."""

    kind: Literal["measured"] = "measured"
    path: InputFile
    """A K7 trace, a table or a matrix of delivery ratios, TOSSIM gains, a Cooja simulation, GML or GraphML."""
    layout: Literal["pairs", "matrix"] | None = None
    """Whether a table has a row per link, or is a matrix by [sender, receiver]: by default detected."""
    positions: PositionsOption | None = None
    """A point per sensor by ascending id, or a file of them."""
    channels: Annotated[list[Annotated[int, Field(ge=0, le=9999)]], ScalarAsList] | None = None
    """The channels of a K7 trace that the radios hop over: by default all."""
    replay: bool = False
    """Let each link's delivery follow a K7 trace over time, instead of its mean."""
    start_s: float | None = Field(None, ge=0)
    """The time in the trace at which the replay starts."""

    @model_validator(mode="after")
    def _check_start_has_replay(self) -> Self:
        if self.start_s is not None and not self.replay:
            raise make_validation_error("needs replay: true", "start_s")
        return self

    def suggest_connectivity_fix(self, network: Network) -> str:
        return "give links that lead both to and from each component"

    def draw(self, rng: np.random.Generator) -> Network:
        network = self._read_network()
        if self.positions is None:
            return network
        network = replace(network, positions=(points := match_positions(self.positions, network.ids)))
        if (participants := self.select_participants(network)) is not None:
            # A sensor that does not run needs no position.
            network = network.select_sensors(np.union1d(participants, np.flatnonzero(~np.isnan(points[:, 0]))))
        hint = "" if network.is_connected else "; disconnected: largest drops those outside that component"
        assert network.positions is not None
        require_positions(network.positions, network.ids, hint)
        return network

    def _read_network(self) -> Network:
        from wsnsim.readers.formats import edges, k7, links

        file, file_format = TableFile.from_options(self.path, self), detect_format(self.path)
        if file_format == "K7":
            return _build_from_measurements(
                k7.read_k7(file, self.channels, (self.start_s or 0) if self.replay else None)
            )
        for key in "replay", "channels":
            if getattr(self, key):
                raise InputError(f"is for K7 traces, and {self.path} is not one", f"network.{key}")
        if file_format == "Cooja":
            cooja = read_cooja(self.path, self.encoding)
            is_directed_graph = cooja.medium == "DirectedGraphMedium"
            return (
                self._build_directed_graph_network(cooja) if is_directed_graph else self._build_unit_disk_network(cooja)
            )
        if file_format == "TOSSIM":
            return _build_from_measurements(links.read_tossim(file))
        is_graph = file_format in ("GML", "GraphML")
        section = Edges.model_construct(**dict(file), layout=self.layout, delivery="delivery" if is_graph else "weight")
        if is_graph or file_format == "MATLAB":
            return section.build_from_links(section.read_links())
        if matrix := section.parse_matrix(table := edges.read_link_table(file)):
            return section.build_from_links(matrix)
        return _build_from_measurements(links.parse_connectivity(table))

    def _build_directed_graph_network(self, cooja: CoojaSimulation) -> Network:
        if not cooja.links:
            raise InputError(
                f"{self.path}: its DirectedGraphMedium has no <edge>; links that a script adds are not read"
            )
        (ids, points, _), (source, target) = cooja.positions, np.array(list(cooja.links)).T
        quality = LinkQuality(np.array(list(cooja.links.values())))
        return _drop_zero_delivery_links(Network.from_links(ids, source, target, points, quality))

    def _build_unit_disk_network(self, cooja: CoojaSimulation) -> Network:
        """Return the network of `cooja`. In UDGM, delivery falls with the squared distance, to `success_rx`."""
        if cooja.medium not in ("UDGM", "UDGMConstantLoss") or cooja.range_m is None:
            raise InputError(
                f"{self.path}: its radio medium, {cooja.medium or 'none'}, is no UDGM with a "
                "transmitting_range, nor a DirectedGraphMedium; give the file as the positions of a geometric network"
            )
        ids, points, _ = cooja.positions
        pairs = ProximityIndex(points).find_pairs_within(cooja.range_m)
        source, target = np.r_[pairs, pairs[:, ::-1]].T
        distance = np.linalg.norm(points[source] - points[target], axis=1)
        range_fraction = np.minimum(distance, cooja.range_m) / (cooja.range_m or 1)
        attenuation = range_fraction**2 if cooja.medium == "UDGM" else np.ones(len(range_fraction))
        delivery = cooja.success_tx * (1 - attenuation * (1 - cooja.success_rx))
        return _drop_zero_delivery_links(Network.from_links(ids, source, target, points, LinkQuality(delivery)))


def _build_from_measurements(links: LinkMeasurements) -> Network:
    check_network_size(len(links.ids), len(links.source))
    quality = LinkQuality(
        links.delivery, links.times_s, links.replayed_delivery, links.gain_db, links.floor_dbm, links.is_tossim
    )
    return _drop_zero_delivery_links(Network.from_links(links.ids, links.source, links.target, None, quality))


def _drop_zero_delivery_links(network: Network) -> Network:
    """Return `network` without the links whose delivery is 0. The radio model decides that for gains."""
    if network.measurements is None or network.measurements.delivery is None:
        return network
    return network.select_links(np.flatnonzero(network.measurements.delivery > 0))

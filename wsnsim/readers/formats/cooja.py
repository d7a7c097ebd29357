"""The motes and the radio medium of a Cooja simulation (.csc)."""

from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from wsnsim.errors import InputError, format_list
from wsnsim.readers.cells import parse_bounded_number
from wsnsim.readers.ids import index_ids
from wsnsim.readers.position_options import NodePositions
from wsnsim.readers.text import read_document


class CoojaSimulation(NamedTuple):
    positions: NodePositions
    medium: str
    """The class of the radio medium, without its package."""
    range_m: float | None
    success_tx: float
    success_rx: float
    links: dict[tuple[int, int], float]
    """The delivery ratios of a DirectedGraphMedium, by the indices of sender and receiver."""


def read_cooja(path: Path, encoding: str | None = None) -> CoojaSimulation:
    """Return the simulation in the file at `path`. By default, `encoding` is detected."""
    text = read_document(path, encoding)
    try:
        return _parse_simulation(ElementTree.fromstring(text.lstrip()))
    except ElementTree.ParseError as error:
        raise InputError(f"{path}:{error.position[0]}: not well-formed XML: {error}") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _parse_simulation(root: ElementTree.Element) -> CoojaSimulation:
    if (simulation := next(root.iter("simulation"), None)) is None:
        raise ValueError("not a Cooja file, as it has no <simulation>")
    motes = [*simulation.iterfind("mote"), *simulation.iterfind("motetype/mote")]
    if not motes:
        raise ValueError("the simulation has no motes")
    raw_ids = [mote.findtext("interface_config/id", "").strip() for mote in motes]
    if "" in raw_ids:
        raise ValueError(f"mote {raw_ids.index('') + 1} of the simulation has no id")
    ids, indices = index_ids(raw_ids)
    if len(ids) < len(raw_ids):
        raise ValueError(f"repeated mote ids: {format_list(ids[np.bincount(indices) > 1])}")
    points = np.array(list(map(_parse_position, motes, raw_ids, strict=True)))
    points = points[np.argsort(indices), : 3 if points[:, 2].any() else 2]
    medium = simulation.findtext("radiomedium", "").strip().rpartition(".")[2]
    text = simulation.findtext("radiomedium/transmitting_range")
    range_m = None if text is None else parse_bounded_number("transmitting_range", text, low=0)
    older_ratio = simulation.findtext("radiomedium/success_ratio", "1")
    success_tx, success_rx = (
        parse_bounded_number(key, simulation.findtext(f"radiomedium/{key}", default), low=0, high=1)
        for key, default in (("success_ratio_tx", older_ratio), ("success_ratio_rx", "1"))
    )
    return CoojaSimulation(
        NodePositions(ids, points), medium, range_m, success_tx, success_rx, _parse_links(simulation, ids)
    )


def _parse_links(simulation: ElementTree.Element, ids: np.ndarray) -> dict[tuple[int, int], float]:
    index_by_id, links = {str(mote_id): index for index, mote_id in enumerate(ids)}, dict[tuple[int, int], float]()
    for edge in simulation.iterfind("radiomedium/edge"):
        source, target = (edge.findtext(tag, "").strip() for tag in ("source", "dest/radio"))
        name = f"the edge from '{source}' to '{target}'"
        if source not in index_by_id or target not in index_by_id:
            raise ValueError(f"{name} needs the ids of motes in <source> and <dest><radio>")
        ratio = parse_bounded_number(f"the ratio of {name}", edge.findtext(".//ratio", "1"), low=0, high=1)
        if source != target and links.setdefault((index_by_id[source], index_by_id[target]), ratio) != ratio:
            raise ValueError(f"{name} has several ratios; keep the edges of one channel")
    return links


def _parse_position(mote: ElementTree.Element, mote_id: str) -> list[float]:
    """Return x, y and z of `mote`: from <pos x= y=>, or in older files from an element per axis."""
    texts = {axis: mote.findtext(f"interface_config/{axis}") for axis in "xyz"}
    if (position := mote.find("interface_config/pos")) is not None:
        texts = {axis: position.get(axis) for axis in "xyz"}
    texts["z"] = texts["z"] or "0"
    return [parse_bounded_number(f"{axis} of mote {mote_id}", text) for axis, text in texts.items()]
